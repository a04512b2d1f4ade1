//! The child's side of loading a library. Nothing here may run in the main process.

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::mem::{ManuallyDrop, offset_of};
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};

use super::LoadError;

/// These start our own lines among what the library prints. They reach the parent even if the
/// child then crashes.
pub const STAGE_MARK: &str = "\u{1}stage ";
pub const LOG_MARK: &str = "\u{1}log ";

/// Never closed: libraries leave signal handlers and threads behind that point into them.
pub struct Loaded(ManuallyDrop<Library>);

impl Loaded {
    pub fn open(request: &Path, required: &[&str]) -> Result<Self, LoadError> {
        stage(&format!("dlopen of {}", request.file_name().unwrap_or_default().display()));
        // Rust's handler for stack overflows would swallow one of these that the library raises.
        for fault in [Signal::SIGSEGV, Signal::SIGBUS] {
            // SAFETY: the default action runs no code of ours.
            let _ = unsafe { signal(fault, SigHandler::SigDfl) };
        }
        // SAFETY: this runs foreign initialisers, which is what this disposable process is for.
        let opened = unsafe { Library::open(Some(request.as_os_str()), RTLD_NOW | RTLD_LOCAL) };
        let library = Self(ManuallyDrop::new(opened.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            LoadError::Unloadable(cause.to_string())
        })?));
        let missing = required.iter().filter(|name| library.address(name).is_err());
        let missing: Vec<String> = missing.map(|&name| name.to_owned()).collect();
        if missing.is_empty() { Ok(library) } else { Err(LoadError::MissingSymbols(missing)) }
    }

    pub fn address(&self, name: &str) -> Result<*mut c_void, LoadError> {
        // SAFETY: any symbol is an address.
        unsafe { self.symbol(name) }
    }

    /// Gives a function, and notes that it is the one about to run.
    ///
    /// # Safety
    /// `T` must be the function's type.
    pub unsafe fn function<T: Copy>(&self, name: &str) -> Result<T, LoadError> {
        stage(name);
        // SAFETY: the caller vouches for the type.
        unsafe { self.symbol(name) }
    }

    /// # Safety
    /// `T` must be the type of a pointer to the symbol.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T, LoadError> {
        // SAFETY: the caller vouches for the type, and the library stays mapped for ever.
        let symbol = unsafe { self.0.get::<T>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| LoadError::MissingSymbols(vec![name.to_owned()]))
    }

    /// The file that the loader took `symbol` from.
    pub fn origin(&self, symbol: &str) -> Result<PathBuf, LoadError> {
        let address = self.address(symbol)?;
        // SAFETY: Dl_info is plain data. dladdr fills it with null or the loader's own strings.
        let name = unsafe {
            let mut details: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address, &raw mut details);
            string(details.dli_fname)
        };
        Ok(name.unwrap_or_default().into())
    }
}

/// # Safety
/// `pointer` must be null or lead to a string that ends in NUL.
pub unsafe fn string(pointer: *const c_char) -> Option<String> {
    // SAFETY: as the caller vouches.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

pub fn stage(name: &str) {
    tell(STAGE_MARK, name);
}

pub fn log(message: &str) {
    tell(LOG_MARK, &message.trim().replace('\n', " "));
}

fn tell(mark: &str, line: &str) {
    // The library may have left a line unfinished.
    let _ = std::io::stderr().write_all(format!("\n{mark}{line}\n").as_bytes());
}

/// Observing must load no module, and libibverbs and librdmacm make the kernel load these three
/// through RDMA netlink. So while one is missing, that socket is denied; they then read sysfs.
pub fn forbid_loading_modules() {
    let marks = ["/sys/class/infiniband", "/sys/class/infiniband_verbs", "/sys/class/misc/rdma_cm"];
    if marks.iter().all(|mark| Path::new(mark).exists()) {
        return;
    }
    let instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load =
        |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
    let unless =
        |value, skip| instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, skip);
    let answer = |verdict| instruction(libc::BPF_RET | libc::BPF_K, verdict, 0);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let argument = |index: usize| offset_of!(libc::seccomp_data, args) + 8 * index + low_half;
    let mut filter = [
        load(offset_of!(libc::seccomp_data, nr)),
        unless(libc::SYS_socket as u32, 5),
        load(argument(0)),
        unless(libc::AF_NETLINK as u32, 3),
        load(argument(2)),
        unless(libc::NETLINK_RDMA as u32, 1),
        answer(libc::SECCOMP_RET_ERRNO | libc::EPROTONOSUPPORT as u32),
        answer(libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let _ = nix::sys::prctl::set_no_new_privs();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies the program, which lives until the call returns.
    unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) };
}
