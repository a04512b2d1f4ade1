//! Turning signals into a request to stop between steps.

use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static RECEIVED: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: nix::libc::c_int) {
    RECEIVED.store(signal, Ordering::Relaxed);
}

extern "C" fn pass_over(_: nix::libc::c_int) {}

/// From now on SIGINT, SIGQUIT and SIGTERM are only noted, and a lost terminal goes unnoticed.
pub fn defer() {
    let handlers: [(Signal, extern "C" fn(_)); 4] = [
        (Signal::SIGINT, note),
        (Signal::SIGQUIT, note),
        (Signal::SIGTERM, note),
        (Signal::SIGHUP, pass_over),
    ];
    for (signal, handler) in handlers {
        let action =
            SigAction::new(SigHandler::Handler(handler), SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handlers do no more than store to an atomic, which is async-signal-safe.
        let _ = unsafe { sigaction(signal, &action) };
    }
}

/// The name of the signal that asked to stop, if one has.
pub fn received() -> Option<&'static str> {
    Signal::try_from(RECEIVED.load(Ordering::Relaxed)).ok().map(Signal::as_str)
}
