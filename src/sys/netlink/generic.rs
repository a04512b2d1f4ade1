//! Generic netlink, whose families are found by name.

use nix::errno::Errno;
use nix::libc::{CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME, CTRL_CMD_GETFAMILY, GENL_ID_CTRL};

use super::{Attributes, Message, Socket, field};
use crate::model::Failure;

const GENL_HDRLEN: usize = 4;

pub fn message(family: u16, command: u8) -> Message {
    Message::new(family, 0, &[command, 1, 0, 0])
}

pub fn attributes(body: &[u8]) -> Attributes<'_> {
    Attributes::after(body, GENL_HDRLEN)
}

/// None if the kernel lacks it.
pub fn family(socket: &mut Socket, name: &str) -> Result<Option<u16>, Failure> {
    let query = message(GENL_ID_CTRL as u16, CTRL_CMD_GETFAMILY as u8)
        .string(CTRL_ATTR_FAMILY_NAME as u16, name);
    let id = |body: &[u8]| field(attributes(body).get(CTRL_ATTR_FAMILY_ID as u16)?, 0);
    match socket.get(&query, id) {
        Err(failure) if failure.is(Errno::ENOENT) => Ok(None),
        id => Ok(Some(u16::from_ne_bytes(id?))),
    }
}
