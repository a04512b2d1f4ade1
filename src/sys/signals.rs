//! Turning signals into requests: to stop between steps, or to reload.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use signal_hook::consts::{SIGHUP, TERM_SIGNALS};
use signal_hook::{flag, low_level};

static RECEIVED: AtomicUsize = AtomicUsize::new(0);
static HUNG_UP: AtomicBool = AtomicBool::new(false);

/// From now on SIGINT, SIGQUIT, SIGTERM and SIGHUP are only noted.
pub fn defer() {
    static REGISTERED: Once = Once::new();
    outlive_terminal();
    REGISTERED.call_once(|| {
        for &signal in TERM_SIGNALS {
            let _ = flag::register_usize(signal, &RECEIVED, signal as usize);
        }
    });
}

/// From now on a lost terminal goes unnoticed, while Ctrl-C still ends the process.
pub fn outlive_terminal() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = flag::register(SIGHUP, &HUNG_UP));
}

/// The name of the signal that asked to stop, if one has. A lost terminal does not ask that.
pub fn received() -> Option<&'static str> {
    low_level::signal_name(RECEIVED.load(Ordering::SeqCst).try_into().ok()?)
}

/// Whether SIGHUP has come since this was last asked.
pub fn take_hangup() -> bool {
    HUNG_UP.swap(false, Ordering::SeqCst)
}

/// Defers signals, and gives a pipe to which each of them writes a byte. That wakes a `poll` that
/// began just after the signal, or that runs in another thread.
pub fn bell() -> Result<BorrowedFd<'static>, Errno> {
    static READER: OnceLock<Result<OwnedFd, Errno>> = OnceLock::new();
    // Actions run in the order of their registration, so whoever wakes finds the flag set.
    defer();
    READER.get_or_init(self_pipe).as_ref().map(AsFd::as_fd).map_err(|&errno| errno)
}

fn self_pipe() -> Result<OwnedFd, Errno> {
    let errno = |error: io::Error| Errno::try_from(error).unwrap_or(Errno::EINVAL);
    let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    for &signal in TERM_SIGNALS.iter().chain(&[SIGHUP]) {
        low_level::pipe::register(signal, writer.try_clone().map_err(errno)?).map_err(errno)?;
    }
    Ok(reader)
}
