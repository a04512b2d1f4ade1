//! Requests, acknowledgements and dumps.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use linux_raw_sys::netlink::nlmsgerr_attrs;
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{
    self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, sockopt,
};
use nix::sys::time::TimeVal;

use super::codec::{self, Attributes, Frame, HEADER_LENGTH, Message, flags, uapi};
use super::names;
use crate::model::{Failure, While};

uapi!(u16: NLMSG_ERROR, NLMSG_DONE, NLM_F_ACK_TLVS);
const NLMSGERR_ATTR_MSG: u16 = nlmsgerr_attrs::NLMSGERR_ATTR_MSG as u16;
const DUMP_ATTEMPTS: usize = 20;
const REPLY_SECONDS: i64 = 30;

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Route,
    Rdma,
    Generic,
    Uevent,
}

impl Family {
    /// The kernel sizes the parts of a dump by the reader's buffer, up to 32 KiB. One object can
    /// be longer, such as a link with thousands of VFs. Unused pages cost no memory.
    fn longest_datagram(self) -> usize {
        match self {
            Self::Route | Self::Generic => 2 << 20,
            Self::Rdma | Self::Uevent => 32 << 10,
        }
    }
}

pub struct Socket {
    descriptor: OwnedFd,
    family: Family,
    sequence: u32,
    /// Whether `NETLINK_GET_STRICT_CHK` is on.
    is_strict: bool,
    buffer: Vec<u8>,
}

impl Socket {
    pub fn open(family: Family) -> Result<Self, Failure> {
        Self::listening(family, 0)
    }

    /// Also joins the multicast groups in this bit mask.
    pub fn listening(family: Family, groups: u32) -> Result<Self, Failure> {
        let protocol = match family {
            Family::Route => SockProtocol::NetlinkRoute,
            Family::Rdma => SockProtocol::NetlinkRDMA,
            Family::Generic => SockProtocol::NetlinkGeneric,
            Family::Uevent => SockProtocol::NetlinkKObjectUEvent,
        };
        let open = || {
            let descriptor = socket::socket(
                AddressFamily::Netlink,
                SockType::Raw,
                SockFlag::SOCK_CLOEXEC,
                protocol,
            )?;
            // The first request binds any other.
            if groups != 0 {
                socket::bind(descriptor.as_raw_fd(), &NetlinkAddr::new(0, groups))?;
            }
            socket::setsockopt(
                &descriptor,
                sockopt::ReceiveTimeout,
                &TimeVal::new(REPLY_SECONDS, 0),
            )?;
            Ok::<_, Errno>(descriptor)
        };
        let descriptor = open().cannot(format_args!("open a {family:?} netlink socket"))?;
        let buffer = Vec::with_capacity(family.longest_datagram());
        let socket = Self { descriptor, family, sequence: 0, is_strict: false, buffer };
        socket.switch(libc::NETLINK_EXT_ACK, true);
        socket.switch(libc::NETLINK_CAP_ACK, true);
        Ok(socket)
    }

    /// A kernel without the option only gives plainer errors, or longer dumps.
    fn switch(&self, option: libc::c_int, on: bool) {
        let (descriptor, on) = (self.descriptor.as_raw_fd(), libc::c_int::from(on));
        let length = size_of_val(&on) as libc::socklen_t;
        // SAFETY: the pointer and length describe `on`, which outlives the call.
        unsafe {
            libc::setsockopt(descriptor, libc::SOL_NETLINK, option, (&raw const on).cast(), length)
        };
    }

    fn set_strict(&mut self, on: bool) {
        if std::mem::replace(&mut self.is_strict, on) != on {
            self.switch(libc::NETLINK_GET_STRICT_CHK, on);
        }
    }

    /// A number that no other network namespace of this boot has. None before Linux 5.14.
    pub fn namespace_cookie(&self) -> Option<u64> {
        const SO_NETNS_COOKIE: libc::c_int = 71;
        let (descriptor, mut cookie) = (self.descriptor.as_raw_fd(), 0_u64);
        let mut length = size_of_val(&cookie) as libc::socklen_t;
        let value = (&raw mut cookie).cast();
        // SAFETY: the pointer and length describe `cookie`, which outlives the call.
        let result = unsafe {
            libc::getsockopt(descriptor, libc::SOL_SOCKET, SO_NETNS_COOKIE, value, &mut length)
        };
        (result == 0).then_some(cookie)
    }

    /// Sends a change, and waits for the kernel's verdict.
    pub fn request(&mut self, message: &Message) -> Result<(), Failure> {
        self.set_strict(false);
        self.exchange(message, flags::NLM_F_ACK, |_| {}).map(drop)
    }

    /// Asks for one object. The kernel sends it or an error, so no acknowledgement is needed.
    pub fn get<T>(
        &mut self,
        message: &Message,
        mut parse: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        self.set_strict(false);
        let mut parsed = None;
        self.exchange(message, 0, |body| parsed = parse(body))?;
        parsed.ok_or_else(|| Failure::new("the kernel's reply was not understood"))
    }

    /// Asks for all objects, and again if they changed meanwhile.
    pub fn dump<T>(
        &mut self,
        message: &Message,
        parse: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        self.set_strict(false);
        self.consistent_dump(message, parse)
    }

    /// Like `dump`, but the kernel leaves out what does not match the message.
    pub fn dump_filtered<T>(
        &mut self,
        message: &Message,
        parse: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        self.set_strict(true);
        self.consistent_dump(message, parse)
    }

    fn consistent_dump<T>(
        &mut self,
        message: &Message,
        mut parse: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        for _ in 0..DUMP_ATTEMPTS {
            let mut objects = Vec::new();
            if self.exchange(message, flags::NLM_F_DUMP, |body| objects.extend(parse(body)))? {
                return Ok(objects);
            }
        }
        Err(Failure::new("the kernel's list kept changing while it was read"))
    }

    /// Sends changes many to a datagram, and gives the index of the first that failed. The kernel
    /// carries on with the rest of that datagram.
    pub fn request_all(&mut self, messages: &[Message]) -> Result<(), (usize, Failure)> {
        // Few enough that an error for each still fits the default receive buffer.
        const BATCH: usize = 64;
        self.set_strict(false);
        for (number, batch) in messages.chunks(BATCH).enumerate() {
            let first = self.sequence.wrapping_add(1);
            let mut wire = Vec::new();
            for (index, message) in batch.iter().enumerate() {
                self.sequence = self.sequence.wrapping_add(1);
                log::debug!("send {}", names::describe(self.family, message));
                // Errors are sent unasked, so only the last needs an acknowledgement.
                message.encode(
                    self.sequence,
                    if index + 1 == batch.len() { flags::NLM_F_ACK } else { 0 },
                    &mut wire,
                );
            }
            let at_start = |failure| (number * BATCH, failure);
            self.send(&wire).map_err(at_start)?;
            let mut outcome = Ok(());
            let mut finished = false;
            while !finished {
                for frame in codec::frames(self.receive().map_err(at_start)?) {
                    let index = frame.sequence.wrapping_sub(first) as usize;
                    if frame.kind == NLMSG_ERROR && index < batch.len() {
                        outcome = outcome.and(
                            verdict(&frame).map_err(|failure| (number * BATCH + index, failure)),
                        );
                        finished |= index + 1 == batch.len();
                    }
                }
            }
            outcome?;
        }
        Ok(())
    }

    pub fn receive(&mut self) -> Result<&[u8], Failure> {
        let descriptor = self.descriptor.as_raw_fd();
        self.buffer.clear();
        let (start, room) = (self.buffer.as_mut_ptr(), self.buffer.capacity());
        let length = retry(|| {
            // SAFETY: the pointer and length describe the buffer's allocation, which outlives the call.
            let result = unsafe { libc::recv(descriptor, start.cast(), room, libc::MSG_TRUNC) };
            Errno::result(result).map(isize::unsigned_abs)
        })?;
        if length > room {
            return Err(Failure::new(format!("a reply of {length} bytes did not fit")));
        }
        // SAFETY: the kernel has just written this many bytes, and they fit.
        unsafe { self.buffer.set_len(length) };
        Ok(&self.buffer)
    }

    fn send(&self, wire: &[u8]) -> Result<(), Failure> {
        retry(|| socket::send(self.descriptor.as_raw_fd(), wire, MsgFlags::empty())).map(drop)
    }

    /// Says whether the replies were consistent.
    fn exchange(
        &mut self,
        message: &Message,
        extra_flags: u16,
        mut take: impl FnMut(&[u8]),
    ) -> Result<bool, Failure> {
        self.sequence = self.sequence.wrapping_add(1);
        let sequence = self.sequence;
        log::debug!("send {}", names::describe(self.family, message));
        let mut wire = Vec::new();
        message.encode(sequence, extra_flags, &mut wire);
        self.send(&wire)?;
        let mut consistent = true;
        loop {
            for frame in codec::frames(self.receive()?).filter(|frame| frame.sequence == sequence) {
                consistent &= frame.flags & flags::NLM_F_DUMP_INTR == 0;
                match frame.kind {
                    NLMSG_ERROR | NLMSG_DONE => return verdict(&frame).map(|()| consistent),
                    _ => take(frame.body),
                }
                // Only an acknowledgement or the end of a dump could follow.
                if extra_flags == 0 {
                    return Ok(consistent);
                }
            }
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

fn retry(mut call: impl FnMut() -> nix::Result<usize>) -> Result<usize, Failure> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => {
                return Err(Failure::new(format!("the kernel was silent for {REPLY_SECONDS} s")));
            }
            result => return Ok(result?),
        }
    }
}

/// Prefers the kernel's own explanation to the error number's.
fn verdict(frame: &Frame<'_>) -> Result<(), Failure> {
    let code = codec::field(frame.body, 0).map_or(0, i32::from_ne_bytes);
    if code >= 0 {
        return Ok(());
    }
    let mut failure = Failure::from(Errno::from_raw(code.saturating_neg()));
    let skipped = if frame.kind == NLMSG_ERROR { 4 + HEADER_LENGTH } else { 4 };
    if frame.flags & NLM_F_ACK_TLVS != 0
        && let Some(explanation) = Attributes::after(frame.body, skipped).string(NLMSGERR_ATTR_MSG)
    {
        failure.message = explanation.to_owned();
    }
    Err(failure)
}
