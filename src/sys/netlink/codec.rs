//! Netlink's wire format. Reading never fails: what is malformed or unexpected is not there.

use std::net::IpAddr;

/// Declares constants of linux-raw-sys, by their own names, with the width that they have on the wire.
macro_rules! uapi {
    ($visibility:vis $width:ty: $($name:ident),+ $(,)?) => {
        $($visibility const $name: $width = linux_raw_sys::netlink::$name as $width;)+
    };
}
pub(crate) use uapi;

pub mod flags {
    uapi!(pub u16: NLM_F_REQUEST, NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR);
    uapi!(pub u16: NLM_F_REPLACE, NLM_F_EXCL, NLM_F_CREATE, NLM_F_APPEND);
}

pub(super) const HEADER_LENGTH: usize = 16;
uapi!(u16: NLA_F_NESTED, NLA_F_NET_BYTEORDER);
const NLA_TYPE_MASK: u16 = !(NLA_F_NESTED | NLA_F_NET_BYTEORDER);

/// A request under construction.
#[derive(Clone, Debug)]
pub struct Message {
    pub(super) kind: u16,
    flags: u16,
    pub(super) body: Vec<u8>,
}

impl Message {
    /// `header` is the family's fixed header, such as `struct ifinfomsg`.
    pub fn new(kind: u16, flags: u16, header: &[u8]) -> Self {
        let mut body = Vec::with_capacity(128);
        body.extend_from_slice(header);
        Self { kind, flags, body }
    }

    pub fn bytes(self, kind: u16, value: &[u8]) -> Self {
        self.framed(kind, |mut message| {
            message.body.extend_from_slice(value);
            message
        })
    }

    pub fn u32(self, kind: u16, value: u32) -> Self {
        self.bytes(kind, &value.to_ne_bytes())
    }

    pub fn optional(self, kind: u16, value: Option<&[u8]>) -> Self {
        value.into_iter().fold(self, |message, value| message.bytes(kind, value))
    }

    pub fn optional_u32(self, kind: u16, value: Option<u32>) -> Self {
        value.into_iter().fold(self, |message, value| message.u32(kind, value))
    }

    /// A `u8` of 0 or 1.
    pub fn optional_switch(self, kind: u16, on: Option<bool>) -> Self {
        on.into_iter().fold(self, |message, on| message.bytes(kind, &[on.into()]))
    }

    pub fn all(self, attributes: &[(u16, Vec<u8>)]) -> Self {
        attributes.iter().fold(self, |message, (kind, value)| message.bytes(*kind, value))
    }

    pub fn string(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, &[value.as_bytes(), &[0]].concat())
    }

    pub fn nest(self, kind: u16, fill: impl FnOnce(Self) -> Self) -> Self {
        self.framed(kind | NLA_F_NESTED, fill)
    }

    fn framed(mut self, kind: u16, fill: impl FnOnce(Self) -> Self) -> Self {
        let start = self.body.len();
        self.body.extend_from_slice(&[0, 0]);
        self.body.extend_from_slice(&kind.to_ne_bytes());
        let mut filled = fill(self);
        // The kernel refuses a length of zero, which is what an oversized attribute deserves.
        let length = u16::try_from(filled.body.len() - start).unwrap_or(0);
        filled.body[start..start + 2].copy_from_slice(&length.to_ne_bytes());
        filled.body.resize(filled.body.len().next_multiple_of(4), 0);
        filled
    }

    pub(super) fn encode(&self, sequence: u32, extra_flags: u16, wire: &mut Vec<u8>) {
        wire.extend_from_slice(&((HEADER_LENGTH + self.body.len()) as u32).to_ne_bytes());
        wire.extend_from_slice(&self.kind.to_ne_bytes());
        wire.extend_from_slice(&(self.flags | flags::NLM_F_REQUEST | extra_flags).to_ne_bytes());
        wire.extend_from_slice(&sequence.to_ne_bytes());
        wire.extend_from_slice(&[0; 4]);
        wire.extend_from_slice(&self.body);
    }
}

/// One message of a datagram from the kernel.
pub struct Frame<'a> {
    pub kind: u16,
    pub flags: u16,
    pub sequence: u32,
    pub body: &'a [u8],
}

pub fn frames(mut datagram: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let length = u32::from_ne_bytes(field(datagram, 0)?) as usize;
        let frame = Frame {
            kind: u16::from_ne_bytes(field(datagram, 4)?),
            flags: u16::from_ne_bytes(field(datagram, 6)?),
            sequence: u32::from_ne_bytes(field(datagram, 8)?),
            body: datagram.get(HEADER_LENGTH..length)?,
        };
        datagram = datagram.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(frame)
    })
}

/// `N` bytes at an offset of a fixed header.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// A run of attributes; iterates over each one's kind and value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    /// Those that follow a fixed header of this length.
    pub fn after(body: &'a [u8], header_length: usize) -> Self {
        Self(body.get(header_length..).unwrap_or_default())
    }

    pub fn get(self, wanted: u16) -> Option<&'a [u8]> {
        self.into_iter().find_map(|(kind, value)| (kind == wanted).then_some(value))
    }

    pub fn u32(self, kind: u16) -> Option<u32> {
        number(self.get(kind)?)
    }

    pub fn switch(self, kind: u16) -> Option<bool> {
        Some(*self.get(kind)?.first()? != 0)
    }

    pub fn string(self, kind: u16) -> Option<&'a str> {
        string(self.get(kind)?)
    }

    /// Empty when there is no such attribute.
    pub fn nest(self, kind: u16) -> Self {
        Self(self.get(kind).unwrap_or_default())
    }
}

pub fn number(value: &[u8]) -> Option<u32> {
    field(value, 0).map(u32::from_ne_bytes)
}

pub fn string(value: &[u8]) -> Option<&str> {
    std::str::from_utf8(value.split(|&byte| byte == 0).next()?).ok()
}

pub fn ip_address(value: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(value).map(Into::into).or(<[u8; 16]>::try_from(value).map(Into::into)).ok()
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

/// `AF_INET` or `AF_INET6`.
pub fn family(address: IpAddr) -> u8 {
    (if address.is_ipv6() { nix::libc::AF_INET6 } else { nix::libc::AF_INET }) as u8
}

pub struct AttributeIterator<'a>(&'a [u8]);

impl<'a> IntoIterator for Attributes<'a> {
    type Item = (u16, &'a [u8]);
    type IntoIter = AttributeIterator<'a>;

    fn into_iter(self) -> Self::IntoIter {
        AttributeIterator(self.0)
    }
}

impl<'a> Iterator for AttributeIterator<'a> {
    type Item = (u16, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let length = usize::from(u16::from_ne_bytes(field(self.0, 0)?));
        let kind = u16::from_ne_bytes(field(self.0, 2)?) & NLA_TYPE_MASK;
        let value = self.0.get(4..length)?;
        self.0 = self.0.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((kind, value))
    }
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[rustfmt::skip]
    const WIRE: [u8; 40] = [
        40, 0, 0, 0, 0x03, 0x14, 0x05, 0, // length; RDMA NEWLINK; REQUEST | ACK
        7, 0, 0, 0, 0, 0, 0, 0,           // sequence; port
        9, 0, 2, 0, b'r', b'x', b'e', b'0', 0, 0, 0, 0, // a string, padded
        12, 0, 19, 0x80, 8, 0, 1, 0, 5, 0, 0, 0,        // a nest that holds a number
    ];

    #[test]
    fn writes_and_reads_the_wire_format() {
        let mut wire = Vec::new();
        let message =
            Message::new(0x1403, 0, &[]).string(2, "rxe0").nest(19, |nest| nest.u32(1, 5));
        message.encode(7, flags::NLM_F_ACK, &mut wire);
        assert_eq!(wire, WIRE);

        let attributes = Attributes(frames(&WIRE).next().unwrap().body);
        assert_eq!(attributes.string(2), Some("rxe0"));
        assert_eq!(attributes.nest(19).u32(1), Some(5));
    }

    #[test]
    fn a_malformed_attribute_hides_only_those_after_it() {
        let mut wire = WIRE;
        wire[28] = 200;
        let attributes = Attributes(&wire[16..]);
        assert_eq!(attributes.string(2), Some("rxe0"));
        assert_eq!(attributes.get(19), None);
    }
}
