//! The device's match buffer: seven big-endian sections of 64 bytes. The offsets are those of
//! `dr_match_param` in rdma-core's mlx5_ifc.h.

use crate::sys::steering::{Field, IPV4, Key, Masked, Match, RAW_CHUNK, TCP, Term};

/// In the order of the buffer, and of the criteria bits that select them.
pub const SECTIONS: [&str; 7] = ["outer", "misc", "inner", "misc2", "misc3", "misc4", "misc5"];
pub const SECTION_BYTES: usize = 64;
pub const BYTES: usize = SECTIONS.len() * SECTION_BYTES;

const MISC: usize = 512;
const INNER: usize = 1024;
const MISC2: usize = 1536;
const HAS_VLAN: usize = 144;
const IP_VERSION: usize = 147;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffers {
    pub mask: [u8; BYTES],
    pub value: [u8; BYTES],
    /// Two terms gave the same bit.
    pub overlaps: bool,
}

impl Buffers {
    pub fn new(matching: &Match, in_root_table: bool) -> Self {
        let mut buffers = Self { mask: [0; BYTES], value: [0; BYTES], overlaps: false };
        for &term in matching.terms() {
            buffers.add(term, matching, in_root_table);
        }
        buffers
    }

    /// Only the raw terms of a match.
    pub fn raw(matching: &Match) -> Self {
        let mut buffers = Self::new(&Match::default(), false);
        for &term in matching.terms().iter().filter(|term| term.key.field().is_none()) {
            buffers.add(term, matching, false);
        }
        buffers
    }

    /// A bit for each section that the mask uses. The library ignores the others.
    pub fn criteria(&self) -> u8 {
        criteria(&self.mask)
    }

    /// As the kernel's `raw_fs_is_multicast` judges it: by the value and by the mask alike.
    pub fn is_multicast(&self) -> bool {
        const DST_MAC: usize = 8;
        const DST_IPV4: usize = 60;
        let both = |test: fn(&[u8; BYTES]) -> bool| test(&self.value) && test(&self.mask);
        both(|bytes| bytes[DST_MAC] & 1 == 1) || both(|bytes| bytes[DST_IPV4] >> 4 == 0b1110)
    }

    /// Up to the last section in use, as older kernels and libraries refuse the later ones.
    pub fn length(&self) -> usize {
        (self.criteria().max(1).ilog2() as usize + 1) * SECTION_BYTES
    }

    fn add(&mut self, term: Term, matching: &Match, in_root_table: bool) {
        let (base, field) = match term.key {
            Key::Outer(field) => (0, field),
            Key::Inner(field) => (INNER, field),
            Key::Raw(offset) => return self.put(usize::from(offset) * 8, 128, term.bits),
        };
        if term.is_ip_version() {
            let value = if term.bits.value == IPV4 { 4 } else { 6 };
            // Software steering reads the version from the mask.
            let mask = if in_root_table { 0xf } else { value };
            return self.put(base + IP_VERSION, 4, Masked { value, mask });
        }
        let has = |field| matching.term(term.key.beside(field)).is_some();
        if field == Field::VlanId || (field == Field::VlanPriority && !has(Field::VlanId)) {
            self.put(base + HAS_VLAN, 1, Masked { value: 1, mask: 1 });
        }
        let is_tcp = matching.exact(term.key.beside(Field::Protocol)) == Some(TCP);
        self.put(base + offset(field, is_tcp), field.width(), term.bits);
    }

    /// Bit 0 is the top bit of byte 0.
    fn put(&mut self, offset: usize, width: u32, bits: Masked) {
        for (position, shift) in (offset..).zip((0..width).rev()) {
            let bit = |number: u128| ((number >> shift & 1) as u8) << (7 - position % 8);
            if let (Some(mask), Some(value)) =
                (self.mask.get_mut(position / 8), self.value.get_mut(position / 8))
            {
                self.overlaps |= *mask & bit(bits.mask) != 0;
                *mask |= bit(bits.mask);
                *value |= bit(bits.value);
            }
        }
    }
}

fn offset(field: Field, is_tcp: bool) -> usize {
    match field {
        Field::SrcMac => 0,
        Field::Ethertype => 48,
        Field::DstMac => 64,
        Field::VlanPriority => 112,
        Field::VlanId => 116,
        Field::Protocol => 128,
        Field::Dscp => 136,
        Field::Ecn => 142,
        Field::IpVersion => IP_VERSION,
        Field::TcpFlags => 151,
        Field::SrcPort if is_tcp => 160,
        Field::DstPort if is_tcp => 176,
        Field::Ttl => 216,
        Field::SrcPort => 224,
        Field::DstPort => 240,
        Field::SrcIpv6 => 256,
        Field::SrcIpv4 => 352,
        Field::DstIpv6 => 384,
        Field::DstIpv4 => 480,
        Field::SourceVport => MISC + 48,
        Field::VxlanVni => MISC + 160,
        Field::BthOpcode => MISC + 184,
        Field::BthDstQp => MISC + 328,
        Field::RegC0 => MISC2 + 352,
        Field::RegC1 => MISC2 + 320,
        Field::RegC2 => MISC2 + 288,
        Field::RegC3 => MISC2 + 256,
        Field::RegC4 => MISC2 + 224,
        Field::RegC5 => MISC2 + 192,
        Field::RegC6 => MISC2 + 160,
        Field::RegC7 => MISC2 + 128,
    }
}

fn criteria(mask: &[u8; BYTES]) -> u8 {
    let used = mask.chunks(SECTION_BYTES).map(|section| section != [0; SECTION_BYTES]);
    used.rev().fold(0, |criteria, used| criteria << 1 | u8::from(used))
}

/// The terms for bytes that begin at section `first`, and may use the sections in `allowed`. An
/// error reads "cause; hint".
pub fn raw_terms(
    first: usize,
    allowed: u8,
    mask: &[u8],
    value: &[u8],
) -> Result<Vec<Term>, String> {
    let place = |bytes: &[u8]| {
        let mut buffer = [0; BYTES];
        buffer.get_mut(first * SECTION_BYTES..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(buffer)
    };
    let (mask, value) = place(mask).zip(place(value)).ok_or_else(|| {
        format!("the bytes run past the match buffer; it ends after {BYTES} bytes")
    })?;
    if let Some(section) = SECTIONS.get((criteria(&mask) & !allowed).trailing_zeros() as usize) {
        return Err(format!(
            "the mask has bits in section {section}, which the device would ignore; \
             make `criteria` select it, or clear them"
        ));
    }
    if value.iter().zip(mask).any(|(value, mask)| value & !mask != 0) {
        return Err("the value has bits outside the mask; clear them, or widen the mask".into());
    }
    let chunks = mask.as_chunks::<RAW_CHUNK>().0.iter().zip(value.as_chunks().0);
    let terms = (0..).step_by(RAW_CHUNK).zip(chunks).map(|(offset, (&mask, &value))| Term {
        key: Key::Raw(offset),
        bits: Masked { value: u128::from_be_bytes(value), mask: u128::from_be_bytes(mask) },
    });
    Ok(terms.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::steering::value::parse_bytes;

    fn matching(shown: &str, raw: Option<(usize, String, String)>) -> Match {
        let mut terms = shown.parse::<Match>().unwrap().terms().to_vec();
        if let Some((section, mask, value)) = raw {
            let [mask, value] = [mask, value].map(|bytes| parse_bytes(&bytes).unwrap());
            terms.extend(raw_terms(section, 1 << section, &mask, &value).unwrap());
        }
        Match::new(terms).unwrap()
    }

    #[test]
    fn equals_what_the_headers_of_rdma_core_produce() {
        let register_a = |bytes| format!("{}{bytes}", "00".repeat(48));
        let cases = [
            matching(
                "{src-mac: 02:11:22:33:44:55, dst-mac: 0a:bb:cc:dd:ee:f1, ethertype: 0x8915, \
                 vlan-priority: 3, vlan-id: 291}",
                None,
            ),
            matching(
                "{protocol: tcp, src-ip: 192.0.2.0/24, dst-ip: 198.51.100.7, src-port: 12345, \
                 dst-port: 443, tcp-flags: 2/18, ttl: 64}",
                None,
            ),
            matching(
                "{protocol: udp, dscp: 26, ecn: 2, src-ip: 2001:db8:1:2::/64, \
                 dst-ip: 2001:db8:a1a2:b1b2:c1c2:d1d2:e1e2:f1f2, src-port: 49153, dst-port: 4791}",
                None,
            ),
            matching(
                "{ip-version: 4, protocol: udp, dst-port: 4791, bth-opcode: 129, bth-dst-qp: 0xabcdef}",
                Some((1, "40".into(), "40".into())),
            ),
            matching(
                "{ip-version: 4, protocol: udp, dst-port: 4789, vxlan-vni: 0x123456, \
                 inner.dst-mac: 02:00:00:00:00:09, inner.dst-ip: 10.1.0.0/16}",
                None,
            ),
            matching(
                "{source-vport: 3, reg-c0: 0x11220000/0xffff0000, reg-c7: 0x55667788}",
                Some((3, register_a("ffffffff"), register_a("deadbeef"))),
            ),
        ];
        let known: serde_json::Value =
            serde_json::from_str(include_str!("../../../testdata/mlx5-match-vectors.json"))
                .unwrap();
        let vectors = known["vectors"].as_array().unwrap();
        assert_eq!(vectors.len(), cases.len());
        for (vector, case) in vectors.iter().zip(cases) {
            let bytes = |key: &str| parse_bytes(vector[key].as_str().unwrap()).unwrap();
            let buffers = Buffers::new(&case, false);
            assert_eq!(buffers.mask[..], bytes("mask_hex"), "{case}");
            assert_eq!(buffers.value[..], bytes("value_hex"), "{case}");
            assert_eq!(vector["match_criteria_enable"], buffers.criteria(), "{case}");
            assert!(!buffers.overlaps, "{case}");
        }
    }

    #[test]
    fn the_root_table_masks_the_whole_ip_version() {
        assert_eq!(Buffers::new(&matching("{ip-version: 4}", None), true).mask[18], 0xf << 1);
    }

    #[test]
    fn raw_bytes_reach_every_section() {
        for section in 0..SECTIONS.len() {
            let raw = matching("{}", Some((section, "00ff".into(), "0007".into())));
            let buffers = Buffers::new(&raw, false);
            assert_eq!((buffers.criteria(), buffers.length()), (1 << section, section * 64 + 64));
            assert_eq!(buffers.value[section * 64 + 1], 7);
        }
    }

    #[test]
    fn refuses_raw_bytes_that_the_device_would_ignore_or_refuse() {
        assert!(raw_terms(4, 1 << 4, &[1; 65], &[]).unwrap_err().contains("section misc4"));
        assert!(raw_terms(6, 1 << 6, &[1; 65], &[]).unwrap_err().contains("run past"));
        assert!(raw_terms(0, 1, &[1], &[2]).unwrap_err().contains("outside the mask"));
    }
}
