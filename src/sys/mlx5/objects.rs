//! The library's objects. Each owns what it was made from, and its first field is dropped first,
//! so rules go before actions and matchers, those before tables, and the domain and device last.

use std::ffi::{CStr, c_int};
use std::rc::Rc;

use nix::errno::Errno;

use super::buffer::{self, Buffers};
use super::library::{ContextAttributes, Destructor, Layout, Library, MatchParameters, Opaque};
use super::{Refusal, Target};
use crate::model::{Failure, While};
use crate::sys::Host;
use crate::sys::steering::{Direction, Traffic};

// infiniband/mlx5dv.h
const MLX5DV_CONTEXT_FLAGS_DEVX: u32 = 1 << 0;
const MLX5DV_DR_DOMAIN_SYNC_FLAGS_SW: u32 = 1 << 0;
const MLX5DV_DR_DOMAIN_SYNC_FLAGS_HW: u32 = 1 << 1;
const MLX5DV_DR_DOMAIN_SYNC_FLAGS_MEM: u32 = 1 << 2;
const MLX5DV_DR_MATCHER_LAYOUT_RESIZABLE: u32 = 1 << 0;
const MLX5DV_DR_MATCHER_LAYOUT_NUM_RULE: u32 = 1 << 1;

struct Handle {
    pointer: Opaque,
    destroy: Destructor,
}

impl Handle {
    /// `create` gives null and sets errno, or an object that `destroy` takes.
    fn new(destroy: Destructor, create: impl FnOnce() -> Opaque) -> Result<Self, Errno> {
        Errno::clear();
        let pointer = create();
        if pointer.is_null() { Err(Errno::last()) } else { Ok(Self { pointer, destroy }) }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: `destroy` takes this object, and all that was made from it is gone. If it fails,
        // the kernel cleans up when the process ends.
        unsafe { (self.destroy)(self.pointer) };
    }
}

/// The result of a call that only helps, and that a device may lack.
fn if_supported(status: c_int) -> Result<(), Errno> {
    match Errno::from_raw(status.saturating_abs()) {
        errno if status != 0 && errno != Errno::EOPNOTSUPP => Err(errno),
        _ => Ok(()),
    }
}

fn parameters(bytes: &[u8; buffer::BYTES], length: usize) -> MatchParameters {
    MatchParameters { length, aligned: [], bytes: *bytes }
}

pub struct Domain {
    handle: Handle,
    context: Handle,
    pub library: &'static Library,
}

impl Domain {
    pub fn open(library: &'static Library, target: &Target) -> Result<Rc<Self>, Refusal> {
        // Listing the devices would load the module.
        if !Host::live().exists("/sys/class/infiniband_verbs") {
            return Err(Refusal::NoVerbs);
        }
        let device = find_device(library, &target.device).ok_or_else(|| {
            Failure::new(format!("libibverbs does not list {}", target.device))
                .hint("`rdmactl doctor` looks for the cause")
        })?;
        // SAFETY: the device is a listed one.
        if !unsafe { (library.mlx5dv_is_supported)(device) } {
            return Err(Refusal::NotMlx5);
        }
        let mut attributes = ContextAttributes { flags: MLX5DV_CONTEXT_FLAGS_DEVX, rest: [0; 2] };
        // SAFETY: the device is a listed one, and the attributes outlive the call.
        let open = || unsafe { (library.mlx5dv_open_device)(device, &mut attributes) };
        let context = Handle::new(library.ibv_close_device, open)
            .cannot(format_args!("open {} with DEVX", target.device))?;
        let kind = match target.direction {
            Direction::Rx => 0,
            Direction::Tx => 1,
            Direction::Fdb => 2,
        };
        // SAFETY: the context is open.
        let create = || unsafe { (library.mlx5dv_dr_domain_create)(context.pointer, kind) };
        let handle = Handle::new(library.mlx5dv_dr_domain_destroy, create)
            .cannot(format_args!("create the {} domain of {}", target.direction, target.device))
            .map_err(|failure| {
                failure.hint("direct rules need an Ethernet port, and `fdb` needs switchdev mode")
            })?;
        Ok(Rc::new(Self { handle, context, library }))
    }

    /// Returns once the hardware has all changes. Without software steering it has them anyway.
    pub fn sync(&self) -> Result<(), Failure> {
        let flags = MLX5DV_DR_DOMAIN_SYNC_FLAGS_SW
            | MLX5DV_DR_DOMAIN_SYNC_FLAGS_HW
            | MLX5DV_DR_DOMAIN_SYNC_FLAGS_MEM;
        let sync = self.library.mlx5dv_dr_domain_sync;
        // SAFETY: the domain is alive.
        if_supported(unsafe { sync(self.handle.pointer, flags) }).cannot("sync the domain")
    }
}

/// The list is never freed, so the device stays valid.
fn find_device(library: &Library, name: &str) -> Option<Opaque> {
    let mut count = 0;
    // SAFETY: the list is null or holds `count` devices, whose names are null or C strings.
    unsafe {
        let list = std::ptr::NonNull::new((library.ibv_get_device_list)(&mut count))?;
        let devices = std::slice::from_raw_parts(list.as_ptr(), count.try_into().ok()?);
        devices.iter().copied().find(|&device| {
            let listed = (library.ibv_get_device_name)(device);
            !listed.is_null() && CStr::from_ptr(listed).to_bytes() == name.as_bytes()
        })
    }
}

pub struct Table {
    handle: Handle,
    domain: Rc<Domain>,
}

impl Table {
    pub fn new(domain: &Rc<Domain>, level: u32) -> Result<Rc<Self>, Errno> {
        let library = domain.library;
        // SAFETY: the domain is alive.
        let create = || unsafe { (library.mlx5dv_dr_table_create)(domain.handle.pointer, level) };
        let handle = Handle::new(library.mlx5dv_dr_table_destroy, create)?;
        Ok(Rc::new(Self { handle, domain: domain.clone() }))
    }
}

pub struct Matcher {
    handle: Handle,
    table: Rc<Table>,
}

impl Matcher {
    pub fn new(table: &Rc<Table>, priority: u16, buffers: &Buffers) -> Result<Rc<Self>, Errno> {
        let library = table.domain.library;
        let mut mask = parameters(&buffers.mask, buffers.length());
        // SAFETY: the table is alive, and the mask holds as many bytes as it says.
        let handle = Handle::new(library.mlx5dv_dr_matcher_destroy, || unsafe {
            let create = library.mlx5dv_dr_matcher_create;
            create(table.handle.pointer, priority, buffers.criteria(), &mut mask)
        })?;
        Ok(Rc::new(Self { handle, table: table.clone() }))
    }

    /// Sizes it for so many rules, where its mask allows that. It can still grow.
    pub fn expect(&self, rules: u32) -> Result<(), Failure> {
        let flags = MLX5DV_DR_MATCHER_LAYOUT_RESIZABLE | MLX5DV_DR_MATCHER_LAYOUT_NUM_RULE;
        let set_layout = self.table.domain.library.mlx5dv_dr_matcher_set_layout.clone()?;
        let logarithm_of_rules = u64::from(rules).next_power_of_two().ilog2();
        let mut layout = Layout { flags, logarithm_of_rules };
        // SAFETY: the matcher is alive, and the layout outlives the call.
        if_supported(unsafe { set_layout(self.handle.pointer, &mut layout) })
            .cannot(format_args!("size a matcher for {rules} rules"))
    }
}

/// The commands are the firmware's, in big-endian words.
pub struct Counter {
    handle: Handle,
    number: [u8; 4],
    domain: Rc<Domain>,
}

impl Counter {
    pub fn new(domain: &Rc<Domain>) -> Result<Rc<Self>, Errno> {
        const MLX5_CMD_OP_ALLOC_FLOW_COUNTER: [u8; 4] = [0x09, 0x39, 0, 0];
        let library = domain.library;
        let (command, mut reply) =
            ([MLX5_CMD_OP_ALLOC_FLOW_COUNTER, [0; 4], [0; 4], [0; 4]], [[0; 4]; 4]);
        // SAFETY: the context is open, and both buffers hold 16 bytes.
        let handle = Handle::new(library.mlx5dv_devx_obj_destroy, || unsafe {
            let create = library.mlx5dv_devx_obj_create;
            create(
                domain.context.pointer,
                command.as_ptr().cast(),
                16,
                reply.as_mut_ptr().cast(),
                16,
            )
        })?;
        let [_status, _syndrome, number, _] = reply;
        Ok(Rc::new(Self { handle, number, domain: domain.clone() }))
    }

    pub fn read(&self) -> Option<Traffic> {
        const MLX5_CMD_OP_QUERY_FLOW_COUNTER: [u8; 4] = [0x09, 0x3b, 0, 0];
        let command = [
            MLX5_CMD_OP_QUERY_FLOW_COUNTER,
            [0; 4],
            [0; 4],
            [0; 4],
            [0; 4],
            [0; 4],
            [0; 4],
            self.number,
        ];
        let mut reply = [[0; 8]; 4];
        // SAFETY: the counter is alive, and both buffers hold 32 bytes.
        let status = unsafe {
            let query = self.domain.library.mlx5dv_devx_obj_query;
            query(self.handle.pointer, command.as_ptr().cast(), 32, reply.as_mut_ptr().cast(), 32)
        };
        let [_, _, packets, bytes] = reply.map(u64::from_be_bytes);
        (status == 0).then_some(Traffic { packets, bytes })
    }
}

/// What an action does.
pub enum ActionKind {
    Drop,
    DefaultMiss,
    Tag(u32),
    Count(Rc<Counter>),
    Goto(Rc<Table>),
    /// Holds the root table, and the priority at which the packet enters it again.
    Return(Rc<Table>, u16),
    Vport(u16),
}

pub struct Action {
    handle: Handle,
    _kind: ActionKind,
    _domain: Rc<Domain>,
}

impl Action {
    pub fn new(domain: &Rc<Domain>, kind: ActionKind) -> Result<Rc<Self>, Failure> {
        let library = domain.library;
        let to_root = &library.mlx5dv_dr_action_create_dest_root_table;
        // SAFETY: the domain, and the table or counter in the kind, are alive.
        let handle = Handle::new(library.mlx5dv_dr_action_destroy, || unsafe {
            match &kind {
                ActionKind::Drop => (library.mlx5dv_dr_action_create_drop)(),
                ActionKind::DefaultMiss => (library.mlx5dv_dr_action_create_default_miss)(),
                ActionKind::Tag(tag) => (library.mlx5dv_dr_action_create_tag)(*tag),
                ActionKind::Count(counter) => {
                    (library.mlx5dv_dr_action_create_flow_counter)(counter.handle.pointer, 0)
                }
                ActionKind::Goto(table) => {
                    (library.mlx5dv_dr_action_create_dest_table)(table.handle.pointer)
                }
                ActionKind::Return(root, priority) => to_root
                    .as_ref()
                    .map_or(std::ptr::null_mut(), |create| create(root.handle.pointer, *priority)),
                ActionKind::Vport(vport) => {
                    let create = library.mlx5dv_dr_action_create_dest_vport;
                    create(domain.handle.pointer, (*vport).into())
                }
            }
        })?;
        Ok(Rc::new(Self { handle, _kind: kind, _domain: domain.clone() }))
    }
}

pub struct DirectRule {
    _handle: Handle,
    _actions: Vec<Rc<Action>>,
    _matcher: Rc<Matcher>,
}

impl DirectRule {
    /// The action that ends the search comes last.
    pub fn new(
        matcher: Rc<Matcher>,
        buffers: &Buffers,
        actions: Vec<Rc<Action>>,
    ) -> Result<Self, Errno> {
        let library = matcher.table.domain.library;
        let mut value = parameters(&buffers.value, buffers.length());
        let mut pointers: Vec<_> = actions.iter().map(|action| action.handle.pointer).collect();
        // SAFETY: the matcher and actions are alive, and both lengths are those of their buffers.
        let handle = Handle::new(library.mlx5dv_dr_rule_destroy, || unsafe {
            let create = library.mlx5dv_dr_rule_create;
            create(matcher.handle.pointer, &mut value, pointers.len(), pointers.as_mut_ptr())
        })?;
        Ok(Self { _handle: handle, _actions: actions, _matcher: matcher })
    }
}
