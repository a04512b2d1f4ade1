//! The system log, for a process that has no terminal.

use std::ffi::CString;

use nix::libc;

use crate::model::text;

pub fn warn(message: &str) {
    let Ok(line) = CString::new(text::printable(message).as_bytes()) else { return };
    // SAFETY: the name is a C string that lives for ever, as syslog keeps it.
    unsafe { libc::openlog(c"rdmactl".as_ptr(), libc::LOG_PID, libc::LOG_DAEMON) };
    // SAFETY: both are C strings that outlive the call, and the format takes exactly one.
    unsafe { libc::syslog(libc::LOG_WARNING, c"%s".as_ptr(), line.as_ptr()) }
}
