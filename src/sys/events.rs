//! Sleeping until a signal comes, the kernel or udev announces a change, or a file is closed.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::socket::{MsgFlags, recv};

use crate::model::{Failure, OWN_PROTOCOL, While};
use crate::sys::netlink::{Family, Socket, field, uapi};

uapi!(u32: RTMGRP_LINK, RTMGRP_TC, RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR);
uapi!(u32: RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_ROUTE, RTMGRP_IPV4_RULE);

/// The later groups have only a number, and no `RTMGRP_` mask.
const ROUTE_GROUPS: u32 = RTMGRP_LINK
    | RTMGRP_TC
    | RTMGRP_IPV4_IFADDR
    | RTMGRP_IPV6_IFADDR
    | RTMGRP_IPV4_ROUTE
    | RTMGRP_IPV6_ROUTE
    | RTMGRP_IPV4_RULE
    | 1 << (libc::RTNLGRP_IPV6_RULE - 1)
    | 1 << (libc::RTNLGRP_DCB - 1)
    | 1 << (libc::RTNLGRP_IPV4_NETCONF - 1)
    | 1 << (libc::RTNLGRP_IPV6_NETCONF - 1);
/// The kernel's own events, and udev's once it has run its rules.
const UEVENT_GROUPS: u32 = 0b11;
const SUBSYSTEMS: [&[u8]; 5] = [b"net", b"infiniband", b"infiniband_verbs", b"module", b"pci"];
/// Of one socket in one go, so that a storm cannot keep a signal waiting.
const MESSAGE_LIMIT: usize = 4096;

/// RDMA netlink is not among them: an open socket would pin `ib_core`, and uevents tell the same.
pub struct Events {
    bell: BorrowedFd<'static>,
    route: Socket,
    uevents: Socket,
    folder: Inotify,
}

impl Events {
    /// Also defers signals. A writer that closes a file in `folder` ends a wait too.
    pub fn listen(folder: &Path) -> Result<Self, Failure> {
        let watch_folder = || {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
            inotify.add_watch(folder, AddWatchFlags::IN_CLOSE_WRITE).map(|_| inotify)
        };
        Ok(Self {
            bell: super::signals::bell().cannot("listen for signals")?,
            route: Socket::listening(Family::Route, ROUTE_GROUPS)?,
            uevents: Socket::listening(Family::Uevent, UEVENT_GROUPS)?,
            folder: watch_folder().cannot(format_args!("watch {}", folder.display()))?,
        })
    }

    /// Waits for any event, at most for `limit`. Says whether the kernel's state has changed.
    pub fn wait(&self, limit: Duration) -> Result<bool, Failure> {
        let sources = [self.bell, self.route.as_fd(), self.uevents.as_fd(), self.folder.as_fd()];
        // Rounded down, the last millisecond would be spent spinning.
        let limit = limit.saturating_add(Duration::from_micros(999));
        let timeout = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
        match poll(&mut sources.map(|source| PollFd::new(source, PollFlags::POLLIN)), timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno).cannot("wait for events"),
        }
        let _ = nix::unistd::read(self.bell, &mut [0; 256]);
        let _ = self.folder.read_events();
        Ok(drain(&self.route, is_configuration) | drain(&self.uevents, concerns_rdma))
    }
}

/// Whether udev has events left, and so may be about to rename an interface.
pub fn udev_is_busy() -> bool {
    Path::new("/run/udev/queue").exists()
}

/// An event is only a reason to look at the host, so its content need not be trusted or whole.
fn drain(socket: &Socket, matters: fn(&[u8]) -> bool) -> bool {
    let mut buffer = [0; 8 << 10];
    let mut changed = false;
    for _ in 0..MESSAGE_LIMIT {
        match recv(socket.as_fd().as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT) {
            Ok(length) => changed |= buffer.get(..length).is_none_or(matters),
            // Events were lost.
            Err(Errno::ENOBUFS) => changed = true,
            Err(_) => break,
        }
    }
    changed
}

/// A routing daemon may change routes all day, and the kernel's own come with other events.
fn is_configuration(message: &[u8]) -> bool {
    const RTM_PROTOCOL: usize = size_of::<libc::nlmsghdr>() + 5;
    let kind = field(message, 4).map(u16::from_ne_bytes);
    !matches!(kind, Some(libc::RTM_NEWROUTE | libc::RTM_DELROUTE))
        || matches!(
            message.get(RTM_PROTOCOL),
            Some(&(libc::RTPROT_BOOT | libc::RTPROT_STATIC | OWN_PROTOCOL))
        )
}

fn concerns_rdma(uevent: &[u8]) -> bool {
    let properties = uevent.split(|&byte| byte == 0);
    properties
        .filter_map(|property| property.strip_prefix(b"SUBSYSTEM="))
        .any(|subsystem| SUBSYSTEMS.contains(&subsystem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skips_uevents_of_other_subsystems() {
        assert!(concerns_rdma(b"add@/devices/virtual/net/va\0ACTION=add\0SUBSYSTEM=net\0"));
        assert!(!concerns_rdma(b"add@/devices/virtual/block/net\0ACTION=add\0SUBSYSTEM=block\0"));
    }
}
