//! Turning signals into requests: to stop between steps, or to reload.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static HUNG_UP: AtomicBool = AtomicBool::new(false);
/// Wakes a `poll` that began just after the signal, or that runs in another thread.
static BELL: OnceLock<EventFd> = OnceLock::new();

extern "C" fn note(signal: libc::c_int) {
    match signal {
        libc::SIGHUP => HUNG_UP.store(true, Ordering::SeqCst),
        _ => RECEIVED.store(signal, Ordering::SeqCst),
    }
    if let Some(bell) = BELL.get() {
        let (errno, one) = (Errno::last_raw(), 1u64);
        // SAFETY: the pointer and length describe `one`, and the descriptor is never closed.
        unsafe { libc::write(bell.as_raw_fd(), (&raw const one).cast(), size_of_val(&one)) };
        Errno::set_raw(errno);
    }
}

/// From now on SIGINT, SIGQUIT, SIGTERM and SIGHUP are only noted.
pub fn defer() {
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP].into_iter().for_each(catch);
}

/// From now on a lost terminal goes unnoticed, while Ctrl-C still ends the process.
pub fn outlive_terminal() {
    catch(Signal::SIGHUP);
}

fn catch(signal: Signal) {
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler only uses atomics and calls write, which are async-signal-safe.
    let _ = unsafe { sigaction(signal, &action) };
}

/// The name of the signal that asked to stop, if one has. A lost terminal does not ask that.
pub fn received() -> Option<&'static str> {
    Signal::try_from(RECEIVED.load(Ordering::SeqCst)).ok().map(Signal::as_str)
}

/// Whether SIGHUP has come since this was last asked.
pub fn take_hangup() -> bool {
    HUNG_UP.swap(false, Ordering::SeqCst)
}

/// Defers signals, and gives a descriptor that each of them makes readable.
pub fn bell() -> Result<BorrowedFd<'static>, Errno> {
    let new = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    let bell = BELL.get_or_init(|| new);
    defer();
    Ok(bell.as_fd())
}
