//! Nexthop objects, which the kernel deletes when their link goes down or loses its carrier.

use super::{Attributes, Message, Socket, uapi};
use crate::model::Failure;

uapi!(u16: RTM_GETNEXTHOP);
const NHA_ID: u16 = 1;
const NHA_OIF: u16 = 5;
const NHMSG_LENGTH: usize = 8;

/// The index of each one's interface, and its id. A group has no interface.
pub fn list(socket: &mut Socket) -> Result<Vec<(u32, u32)>, Failure> {
    socket.dump(&Message::new(RTM_GETNEXTHOP, 0, &[0; NHMSG_LENGTH]), parse)
}

pub fn parse(body: &[u8]) -> Option<(u32, u32)> {
    let attributes = Attributes::after(body, NHMSG_LENGTH);
    attributes.u32(NHA_OIF).zip(attributes.u32(NHA_ID))
}
