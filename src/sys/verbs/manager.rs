//! Connecting two queue pairs through librdmacm, which is the only way that iWARP has.

use std::ffi::{c_char, c_int, c_void};
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::sockaddr;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{SockaddrLike, SockaddrStorage};

use super::abi::{self, CmChannel, CmEvent, CmId, CmParameters};
use super::device::Handle;
use super::library::{self, created, functions, succeeded, text};
use super::port::Port;
use super::queue_pair::QueuePair;
use crate::model::Failure;

pub const SONAME: &str = "librdmacm.so.1";

functions! {
    rdma_create_event_channel: fn() -> *mut CmChannel;
    rdma_create_id: fn(*mut CmChannel, *mut *mut CmId, *mut c_void, u32) -> c_int;
    rdma_destroy_id: fn(*mut CmId) -> c_int;
    rdma_bind_addr: fn(*mut CmId, *const sockaddr) -> c_int;
    rdma_listen: fn(*mut CmId, c_int) -> c_int;
    rdma_get_src_port: fn(*mut CmId) -> u16;
    rdma_resolve_addr: fn(*mut CmId, *const sockaddr, *const sockaddr, c_int) -> c_int;
    rdma_resolve_route: fn(*mut CmId, c_int) -> c_int;
    rdma_connect: fn(*mut CmId, *mut CmParameters) -> c_int;
    rdma_accept: fn(*mut CmId, *mut CmParameters) -> c_int;
    rdma_get_cm_event: fn(*mut CmChannel, *mut *mut CmEvent) -> c_int;
    rdma_ack_cm_event: fn(*mut CmEvent) -> c_int;
    rdma_event_str: fn(u32) -> *const c_char;
}

/// It lasts until it is dropped. Its channel is left to the end of the process.
pub struct Connection {
    _ends: [Handle<CmId>; 2],
}

pub struct Manager {
    library: &'static Library,
    channel: *mut CmChannel,
    patience: Duration,
}

impl Manager {
    /// Only for a child process.
    pub fn open(patience: Duration) -> Result<Self, Failure> {
        // SAFETY: the soname fixes the ABI.
        let library = unsafe { library::load(SONAME, Library::resolve) }.map_err(|failure| {
            failure.hint("install librdmacm1 (Debian, Ubuntu) or librdmacm (Fedora, RHEL, SUSE)")
        })?;
        // SAFETY: it takes no argument.
        let channel = created(|| unsafe { (library.rdma_create_event_channel)() })?;
        Ok(Self { library, channel, patience })
    }

    /// Listens only on the receiver's address, and only until the sender has connected.
    pub fn connect(&self, sender: &QueuePair, receiver: &QueuePair) -> Result<Connection, Failure> {
        let library = self.library;
        let address = |pair: &QueuePair, port| {
            SockaddrStorage::from(SocketAddr::new(pair.port.end.gid.to_canonical(), port))
        };
        // The kernel misses an ARP reply that comes at once, and looks again only when this has passed.
        let milliseconds = (self.patience / 2).as_millis().try_into().unwrap_or(c_int::MAX);
        let (listener, active) = (self.create_id()?, self.create_id()?);

        // SAFETY: the id exists, and the address outlives the call.
        succeeded(unsafe {
            (library.rdma_bind_addr)(listener.pointer(), address(receiver, 0).as_ptr())
        })?;
        require_device(&listener, receiver.port)?;
        // SAFETY: the id is bound.
        succeeded(unsafe { (library.rdma_listen)(listener.pointer(), 1) })?;
        // SAFETY: as above.
        let port = u16::from_be(unsafe { (library.rdma_get_src_port)(listener.pointer()) });

        let (from, to) = (address(sender, 0), address(receiver, port));
        // SAFETY: the id exists, and both addresses outlive the call.
        succeeded(unsafe {
            (library.rdma_resolve_addr)(active.pointer(), from.as_ptr(), to.as_ptr(), milliseconds)
        })?;
        self.wait_for(abi::RDMA_CM_EVENT_ADDR_RESOLVED)?;
        require_device(&active, sender.port)?;
        // SAFETY: the id has its address.
        succeeded(unsafe { (library.rdma_resolve_route)(active.pointer(), milliseconds) })?;
        self.wait_for(abi::RDMA_CM_EVENT_ROUTE_RESOLVED)?;

        // SAFETY: the id has its route, and the parameters outlive the call.
        succeeded(unsafe {
            (library.rdma_connect)(active.pointer(), &mut parameters(sender, receiver))
        })?;
        let request = self.wait_for(abi::RDMA_CM_EVENT_CONNECT_REQUEST)?;
        // SAFETY: a request's id is ours to destroy.
        let passive = unsafe { Handle::new(|| request, library.rdma_destroy_id) }?;
        // SAFETY: the id exists, and the parameters outlive the call.
        succeeded(unsafe {
            (library.rdma_accept)(passive.pointer(), &mut parameters(receiver, sender))
        })?;
        for _ in [&active, &passive] {
            self.wait_for(abi::RDMA_CM_EVENT_ESTABLISHED)?;
        }
        Ok(Connection { _ends: [active, passive] })
    }

    fn create_id(&self) -> Result<Handle<CmId>, Failure> {
        let create = || {
            let mut id = null_mut();
            // SAFETY: the channel is open, and `id` outlives the call, which leaves it null on failure.
            unsafe {
                (self.library.rdma_create_id)(self.channel, &mut id, null_mut(), abi::RDMA_PS_TCP)
            };
            id
        };
        // SAFETY: that is an id's destructor, and the channel is never destroyed.
        unsafe { Handle::new(create, self.library.rdma_destroy_id) }
    }

    /// Gives the id that the next event is about.
    fn wait_for(&self, wanted: u32) -> Result<*mut CmId, Failure> {
        // SAFETY: the channel keeps its descriptor open.
        let descriptor = unsafe { BorrowedFd::borrow_raw((*self.channel).fd) };
        let limit = PollTimeout::try_from(self.patience).unwrap_or(PollTimeout::MAX);
        if poll(&mut [PollFd::new(descriptor, PollFlags::POLLIN)], limit)? == 0 {
            return Err(Errno::ETIMEDOUT.into());
        }
        let mut pointer = null_mut();
        // SAFETY: the channel is open, and `pointer` outlives the call.
        succeeded(unsafe { (self.library.rdma_get_cm_event)(self.channel, &mut pointer) })?;
        // SAFETY: the event is valid until it is acknowledged, and is copied before that.
        let CmEvent { id, event, status, .. } = unsafe {
            let event = *pointer;
            (self.library.rdma_ack_cm_event)(pointer);
            event
        };
        if event == wanted {
            return Ok(id);
        }
        // SAFETY: it gives a static C string for any number.
        let name = unsafe { text((self.library.rdma_event_str)(event)) };
        let cause = Failure::from(Errno::from_raw(status.saturating_abs()));
        Err(Failure { message: format!("{name} ({cause})"), ..cause })
    }
}

/// The kernel picks the device by the address alone.
fn require_device(id: &Handle<CmId>, port: &Port) -> Result<(), Failure> {
    // SAFETY: the id exists. Once it has a device, that is an open context of libibverbs.
    let name = unsafe {
        (*id.pointer())
            .verbs
            .as_ref()
            .map(|context| text((port.device.library.ibv_get_device_name)(context.device)))
    };
    match name.filter(|name| *name != *port.end.device) {
        Some(other) => Err(Failure::new(format!(
            "rdma_cm gives {} to {other}, on the same interface",
            port.end.gid.to_canonical()
        ))),
        None => Ok(()),
    }
}

fn parameters(own: &QueuePair, other: &QueuePair) -> CmParameters {
    CmParameters {
        initiator_depth: own.port.reads_from(other.port),
        responder_resources: other.port.reads_from(own.port),
        qp_num: own.number(),
        ..Default::default()
    }
}
