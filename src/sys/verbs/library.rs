//! Loading libibverbs, and listing its devices.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_void};

use nix::errno::Errno;

use super::abi::{Address, Channel, Context, Cq, Opaque, Qp, Region};
use super::abi::{DeviceAttributes, PortAttributes, QpAttributes, QpCreation};
use crate::model::{Failure, While};

pub const SONAME: &str = "libibverbs.so.1";

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions that the library exports. It stays loaded until the process ends.
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?),*
        }

        impl Library {
            /// # Safety
            /// `library` must be the one that has these functions.
            unsafe fn resolve(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is that of the function in its header.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?),* }) }
            }
        }
    };
}

pub(super) use functions;

functions! {
    ibv_get_device_list: fn(*mut c_int) -> *mut Opaque;
    ibv_get_device_name: fn(Opaque) -> *const c_char;
    ibv_open_device: fn(Opaque) -> *mut Context;
    ibv_close_device: fn(*mut Context) -> c_int;
    ibv_query_device: fn(*mut Context, *mut DeviceAttributes) -> c_int;
    ibv_query_port: fn(*mut Context, u8, *mut PortAttributes) -> c_int;
    ibv_alloc_pd: fn(*mut Context) -> Opaque;
    ibv_dealloc_pd: fn(Opaque) -> c_int;
    ibv_reg_mr: fn(Opaque, *mut c_void, usize, c_int) -> *mut Region;
    ibv_dereg_mr: fn(*mut Region) -> c_int;
    ibv_create_comp_channel: fn(*mut Context) -> *mut Channel;
    ibv_destroy_comp_channel: fn(*mut Channel) -> c_int;
    ibv_create_cq: fn(*mut Context, c_int, Opaque, *mut Channel, c_int) -> *mut Cq;
    ibv_destroy_cq: fn(*mut Cq) -> c_int;
    ibv_get_cq_event: fn(*mut Channel, *mut *mut Cq, *mut Opaque) -> c_int;
    ibv_ack_cq_events: fn(*mut Cq, u32);
    ibv_create_qp: fn(Opaque, *mut QpCreation) -> *mut Qp;
    ibv_modify_qp: fn(*mut Qp, *mut QpAttributes, c_int) -> c_int;
    ibv_destroy_qp: fn(*mut Qp) -> c_int;
    ibv_create_ah: fn(Opaque, *mut Address) -> Opaque;
    ibv_destroy_ah: fn(Opaque) -> c_int;
    ibv_wc_status_str: fn(u32) -> *const c_char;
}

/// A device that libibverbs lists. The list is never freed, so this stays valid.
#[derive(Clone, Copy)]
pub struct Listed(Opaque);

impl Listed {
    pub fn pointer(self) -> Opaque {
        self.0
    }
}

impl Library {
    /// Only for a child process.
    pub fn load() -> Result<&'static Self, Failure> {
        // SAFETY: the soname fixes the ABI.
        unsafe { load(SONAME, Self::resolve) }.map_err(|failure| {
            failure.hint(
                "install libibverbs1 and ibverbs-providers (Debian, \
                 Ubuntu) or libibverbs (Fedora, RHEL, SUSE)",
            )
        })
    }

    pub fn devices(&self) -> Result<BTreeMap<String, Listed>, Failure> {
        let mut count = 0;
        // SAFETY: `count` outlives the call.
        let list = created(|| unsafe { (self.ibv_get_device_list)(&mut count) })
            .cannot("list the devices of libibverbs")?;
        // SAFETY: the list holds `count` devices, and is never freed.
        let devices = unsafe { std::slice::from_raw_parts(list, count.try_into().unwrap_or(0)) };
        // SAFETY: each is a listed device, whose name is a C string or null.
        let name = |device| unsafe { text((self.ibv_get_device_name)(device)) };
        Ok(devices.iter().map(|&device| (name(device), Listed(device))).collect())
    }

    pub fn describe_status(&self, status: u32) -> String {
        // SAFETY: it gives a static C string for any number.
        unsafe { text((self.ibv_wc_status_str)(status)) }
    }
}

/// # Safety
/// `resolve` must suit the library of that name.
pub unsafe fn load<T>(
    soname: &str,
    resolve: unsafe fn(&'static libloading::Library) -> Result<T, libloading::Error>,
) -> Result<&'static T, Failure> {
    // SAFETY: the caller's promise, and whatever its initialisers do ends with this child.
    let loaded = unsafe {
        libloading::Library::new(soname).and_then(|library| resolve(Box::leak(Box::new(library))))
    };
    loaded.map(|library| &*Box::leak(Box::new(library))).map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        Failure::new(format!("cannot load {soname}: {cause}"))
    })
}

/// # Safety
/// `pointer` must be null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// The result of a call that gives null and sets errno.
pub fn created<T>(call: impl FnOnce() -> *mut T) -> Result<*mut T, Failure> {
    Errno::clear();
    match call() {
        pointer if pointer.is_null() => Err(error(Errno::last_raw())),
        pointer => Ok(pointer),
    }
}

/// The result of a call that gives an error number. Some providers negate it, or give -1 and set
/// errno.
pub fn succeeded(status: c_int) -> Result<(), Failure> {
    match status {
        0 => Ok(()),
        -1 => Err(error(Errno::last_raw())),
        number => Err(error(number.saturating_abs())),
    }
}

fn error(number: c_int) -> Failure {
    match number {
        0 => Failure::new("libibverbs gave no reason"),
        number => Errno::from_raw(number).into(),
    }
}
