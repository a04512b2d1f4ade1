//! Telling systemd how a service is doing, as sd_notify(3) describes.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use crate::model::text::printable;

pub fn ready() {
    send("READY=1");
}

pub fn reloading() {
    let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC);
    let now = now.map_or(Duration::ZERO, Duration::from);
    send(&format!("RELOADING=1\nMONOTONIC_USEC={}", now.as_micros()));
}

pub fn stopping() {
    send("STOPPING=1");
}

/// The line that `systemctl status` shows.
pub fn status(text: &str) {
    send(&format!("STATUS={}", printable(text)));
}

/// A manager that does not listen is no reason to stop.
fn send(message: &str) {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET") else { return };
    let send = || -> io::Result<usize> {
        let address = match name.as_bytes().strip_prefix(b"@") {
            Some(abstract_name) => SocketAddr::from_abstract_name(abstract_name)?,
            None => SocketAddr::from_pathname(&name)?,
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(Duration::from_secs(5)))?;
        socket.send_to_addr(message.as_bytes(), &address)
    };
    let _ = send();
}
