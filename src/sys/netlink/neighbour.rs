//! Permanent and proxy neighbours, through route netlink.

use linux_raw_sys::netlink as raw;

use super::flags::{NLM_F_CREATE, NLM_F_REPLACE};
use super::{Attributes, Message, Socket, family, field, ip_address, octets, uapi};
use crate::model::{Failure, Neighbour};

uapi!(u16: RTM_NEWNEIGH, RTM_GETNEIGH, NDA_DST, NDA_LLADDR, NDA_IFINDEX, NUD_PERMANENT);
uapi!(u8: NTF_PROXY, NTF_ROUTER);
const NDMSG_LENGTH: usize = size_of::<raw::ndmsg>();

pub fn of_interface(socket: &mut Socket, index: u32) -> Result<Vec<Neighbour>, Failure> {
    let mut found = Vec::new();
    // Proxies have a table of their own.
    for flags in [0, NTF_PROXY] {
        let query = Message::new(RTM_GETNEIGH, 0, &header(0, 0, 0, flags)).u32(NDA_IFINDEX, index);
        let own = |body: &[u8]| parse(body).filter(|own| own.0 == index).map(|own| own.1);
        found.extend(socket.dump_filtered(&query, own)?);
    }
    Ok(found)
}

pub fn add(socket: &mut Socket, index: u32, neighbour: &Neighbour) -> Result<(), Failure> {
    let header = header(family(neighbour.address), index, NUD_PERMANENT, neighbour.flags);
    let message = Message::new(RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, &header)
        .bytes(NDA_DST, &octets(neighbour.address))
        .optional(NDA_LLADDR, neighbour.link_address.as_deref());
    socket.request(&message)
}

fn header(family: u8, index: u32, state: u16, flags: u8) -> Vec<u8> {
    [&[family, 0, 0, 0][..], &index.to_ne_bytes(), &state.to_ne_bytes(), &[flags, 0]].concat()
}

pub fn parse(body: &[u8]) -> Option<(u32, Neighbour)> {
    let (state, flags) = (u16::from_ne_bytes(field(body, 8)?), *body.get(10)?);
    if state & NUD_PERMANENT == 0 && flags & NTF_PROXY == 0 {
        return None;
    }
    let attributes = Attributes::after(body, NDMSG_LENGTH);
    let neighbour = Neighbour {
        address: ip_address(attributes.get(NDA_DST)?)?,
        link_address: attributes.get(NDA_LLADDR).map(<[u8]>::to_vec),
        flags: flags & (NTF_PROXY | NTF_ROUTER),
    };
    Some((u32::from_ne_bytes(field(body, 4)?), neighbour))
}
