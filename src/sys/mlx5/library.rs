//! Loading libmlx5. The declarations are from infiniband/mlx5dv.h and verbs.h.

use std::error::Error;
use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use super::buffer;
use crate::model::Failure;
use crate::sys::{Host, libraries};

const SONAME: &str = "libmlx5.so.1";

pub type Opaque = *mut c_void;
pub type Destructor = unsafe extern "C" fn(Opaque) -> c_int;

/// `struct mlx5dv_context_attr`, with room for the member that rdma-core 57 added.
#[repr(C)]
pub struct ContextAttributes {
    pub flags: u32,
    pub rest: [u64; 2],
}

/// `struct mlx5dv_flow_match_parameters`.
#[repr(C, align(8))]
pub struct MatchParameters {
    pub length: usize,
    pub aligned: [u64; 0],
    pub bytes: [u8; buffer::BYTES],
}

/// `struct mlx5dv_dr_matcher_layout`.
#[repr(C)]
pub struct Layout {
    pub flags: u32,
    pub logarithm_of_rules: u32,
}

/// A function, or why it cannot be called.
pub type Recent<Function> = Result<Function, Failure>;

macro_rules! functions {
    (
        needed { $($needed:ident: fn($($argument:ty),*) -> $result:ty;)* }
        recent { $($recent:ident: fn($($recent_argument:ty),*) -> $recent_result:ty;)* }
    ) => {
        /// It stays loaded until the process ends. The `ibv_` functions are those of the
        /// libibverbs that it is linked with.
        pub struct Library {
            $(pub $needed: unsafe extern "C" fn($($argument),*) -> $result,)*
            $(pub $recent: Recent<unsafe extern "C" fn($($recent_argument),*) -> $recent_result>,)*
        }

        impl Library {
            /// # Safety
            /// `library` must be a libmlx5.
            unsafe fn resolve(library: &'static libloading::Library, path: &Path) -> Result<Self, Failure> {
                // SAFETY: each type is that of the function in the headers.
                unsafe {
                    Ok(Self {
                        $($needed: symbol(library, path, stringify!($needed))?,)*
                        $($recent: symbol(library, path, stringify!($recent)),)*
                    })
                }
            }
        }
    };
}

functions! {
    needed {
        ibv_get_device_list: fn(*mut c_int) -> *mut Opaque;
        ibv_get_device_name: fn(Opaque) -> *const c_char;
        ibv_close_device: fn(Opaque) -> c_int;
        mlx5dv_is_supported: fn(Opaque) -> bool;
        mlx5dv_open_device: fn(Opaque, *mut ContextAttributes) -> Opaque;
        mlx5dv_devx_obj_create: fn(Opaque, *const u8, usize, *mut u8, usize) -> Opaque;
        mlx5dv_devx_obj_query: fn(Opaque, *const u8, usize, *mut u8, usize) -> c_int;
        mlx5dv_devx_obj_destroy: fn(Opaque) -> c_int;
        mlx5dv_dr_domain_create: fn(Opaque, c_int) -> Opaque;
        mlx5dv_dr_domain_sync: fn(Opaque, u32) -> c_int;
        mlx5dv_dr_domain_destroy: fn(Opaque) -> c_int;
        mlx5dv_dr_table_create: fn(Opaque, u32) -> Opaque;
        mlx5dv_dr_table_destroy: fn(Opaque) -> c_int;
        mlx5dv_dr_matcher_create: fn(Opaque, u16, u8, *mut MatchParameters) -> Opaque;
        mlx5dv_dr_matcher_destroy: fn(Opaque) -> c_int;
        mlx5dv_dr_action_create_drop: fn() -> Opaque;
        mlx5dv_dr_action_create_default_miss: fn() -> Opaque;
        mlx5dv_dr_action_create_tag: fn(u32) -> Opaque;
        mlx5dv_dr_action_create_flow_counter: fn(Opaque, u32) -> Opaque;
        mlx5dv_dr_action_create_dest_table: fn(Opaque) -> Opaque;
        mlx5dv_dr_action_create_dest_vport: fn(Opaque, u32) -> Opaque;
        mlx5dv_dr_action_destroy: fn(Opaque) -> c_int;
        mlx5dv_dr_rule_create: fn(Opaque, *mut MatchParameters, usize, *mut Opaque) -> Opaque;
        mlx5dv_dr_rule_destroy: fn(Opaque) -> c_int;
    }
    recent {
        mlx5dv_dr_matcher_set_layout: fn(Opaque, *mut Layout) -> c_int;
        mlx5dv_dr_action_create_dest_root_table: fn(Opaque, u16) -> Opaque;
    }
}

/// # Safety
/// `Function` must be the type of the symbol.
unsafe fn symbol<Function: Copy>(
    library: &libloading::Library,
    path: &Path,
    name: &str,
) -> Result<Function, Failure> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<Function>(name) }.map(|symbol| *symbol).map_err(|_| {
        Failure::new(format!("{} is too old: it lacks {name}", path.display()))
            .hint("install the libmlx5 of rdma-core 44 or later")
    })
}

impl Library {
    /// Only for a child process.
    pub fn load() -> Result<&'static Self, Failure> {
        let path = locate()?;
        // SAFETY: the soname fixes the ABI, and whatever its initialisers do ends with this child.
        let loaded = unsafe { libloading::Library::new(&path) }.map_err(|error| {
            unloadable(error.source().map_or_else(|| error.to_string(), ToString::to_string))
        })?;
        // SAFETY: it has libmlx5's soname.
        let library = unsafe { Self::resolve(Box::leak(Box::new(loaded)), &path) }?;
        Ok(Box::leak(Box::new(library)))
    }
}

/// The copy that the loader picks, unless another user could replace it or what it links.
fn locate() -> Result<PathBuf, Failure> {
    let found = libraries::Library::find(&Host::live(), Path::new(SONAME));
    let library = found.answer().map_err(unloadable)?;
    library.exposure().map_or_else(|| Ok(library.path.clone()), Err)
}

fn unloadable(cause: String) -> Failure {
    Failure::new(format!("cannot load {SONAME}: {cause}"))
        .hint("install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL)")
}

#[test]
fn matches_the_real_header() {
    use crate::sys::headers::{offsets, require};
    let claims = [
        offsets!(ContextAttributes = "struct mlx5dv_context_attr" { flags: flags, rest: comp_mask }),
        offsets!(MatchParameters = "struct mlx5dv_flow_match_parameters" { length: match_sz, bytes: match_buf }),
        offsets!(Layout = "struct mlx5dv_dr_matcher_layout" { flags: flags, logarithm_of_rules: log_num_of_rules_hint }),
        vec![
            format!("sizeof(struct mlx5dv_context_attr) <= {}", size_of::<ContextAttributes>()),
            format!("sizeof(struct mlx5dv_dr_matcher_layout) == {}", size_of::<Layout>()),
        ],
    ];
    require("infiniband/mlx5dv.h", &claims.concat());
}
