//! Reading and writing a match value: `V`, `V/MASK` or a CIDR.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, Ipv6Addr};

use super::field::{Field, IPV4, IPV6, SCTP, TCP, UDP};
use crate::model::text;

/// The value has no bit outside the mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Masked {
    pub value: u128,
    pub mask: u128,
}

type Names = &'static [(&'static str, u128)];

const VERSIONS: Names = &[("4", IPV4), ("6", IPV6), ("ipv4", IPV4), ("ipv6", IPV6)];
const ETHERTYPES: Names =
    &[("ipv4", IPV4), ("ipv6", IPV6), ("arp", 0x0806), ("lldp", 0x88cc), ("roce-v1", 0x8915)];
const PROTOCOLS: Names = &[
    ("tcp", TCP),
    ("udp", UDP),
    ("sctp", SCTP),
    ("icmp", 1),
    ("icmpv6", 58),
    ("gre", 47),
    ("esp", 50),
];
const TCP_FLAGS: Names = &[
    ("fin", 0x01),
    ("syn", 0x02),
    ("rst", 0x04),
    ("psh", 0x08),
    ("ack", 0x10),
    ("urg", 0x20),
    ("ece", 0x40),
    ("cwr", 0x80),
    ("ns", 0x100),
];

/// Also gives the field that the value belongs to: an address picks its family, and an IP version
/// is an ethertype. An error reads "cause; hint".
pub fn parse(field: Field, written: &str) -> Result<(Field, Masked), String> {
    let field = match field {
        Field::SrcIpv4 if written.contains(':') => Field::SrcIpv6,
        Field::DstIpv4 if written.contains(':') => Field::DstIpv6,
        field => field,
    };
    let refusal = || {
        format!(
            "{:?} is not a value of `{}`; {}",
            text::shorten(written),
            field.name(),
            hint(field)
        )
    };
    if field == Field::IpVersion {
        let value = lookup(VERSIONS, written.trim()).ok_or_else(refusal)?;
        return Ok((Field::Ethertype, Masked { value, mask: Field::Ethertype.full_mask() }));
    }
    let (value, mask) = match written.split_once('/') {
        Some((value, mask)) => (value, parse_mask(field, mask.trim())),
        None => (written, Some(field.full_mask())),
    };
    let (value, mask) = parse_plain(field, value.trim()).zip(mask).ok_or_else(refusal)?;
    if value & !mask != 0 {
        let meant = Shown(field, Masked { value: value & mask, mask });
        return Err(format!(
            "{:?} has bits outside its mask; write {meant}, or widen the mask",
            text::shorten(written)
        ));
    }
    Ok((field, Masked { value, mask }))
}

fn hint(field: Field) -> String {
    let names = |names: Names| text::list(names.iter().map(|(name, _)| name));
    match field {
        Field::SrcMac | Field::DstMac => "write it like 02:00:5e:10:00:01, or ADDRESS/MASK".into(),
        Field::SrcIpv4 | Field::DstIpv4 | Field::SrcIpv6 | Field::DstIpv6 => {
            "write an address, a network like 192.0.2.0/24, or ADDRESS/MASK".into()
        }
        Field::IpVersion => "write 4 or 6".into(),
        Field::Ethertype => format!("write a number like 0x0806, or one of {}", names(ETHERTYPES)),
        Field::Protocol => format!("write a number up to 255, or one of {}", names(PROTOCOLS)),
        Field::TcpFlags => "write VALUE/MASK like syn/syn+ack or 0x02/0x12".into(),
        _ => format!("write a number up to {}, or VALUE/MASK", field.full_mask()),
    }
}

fn is_address(field: Field) -> bool {
    matches!(field, Field::SrcMac | Field::DstMac) || field.implied_ethertype().is_some()
}

fn parse_mask(field: Field, written: &str) -> Option<u128> {
    match digits(written, 10) {
        Some(length) if is_address(field) => prefix_mask(field, length.try_into().ok()?),
        _ => parse_plain(field, written),
    }
}

fn prefix_mask(field: Field, length: u32) -> Option<u128> {
    let full = field.full_mask();
    (length <= field.width()).then(|| full & !full.checked_shr(length).unwrap_or(0))
}

fn parse_plain(field: Field, written: &str) -> Option<u128> {
    let value = match field {
        Field::SrcMac | Field::DstMac => parse_mac(written)?,
        Field::SrcIpv4 | Field::DstIpv4 => written.parse::<Ipv4Addr>().ok()?.to_bits().into(),
        Field::SrcIpv6 | Field::DstIpv6 => written.parse::<Ipv6Addr>().ok()?.to_bits(),
        Field::Ethertype => number(written).or_else(|| lookup(ETHERTYPES, written))?,
        Field::Protocol => number(written).or_else(|| lookup(PROTOCOLS, written))?,
        Field::TcpFlags => number(written).or_else(|| {
            let mut names = written.split(['+', '|']);
            names.try_fold(0, |flags, name| Some(flags | lookup(TCP_FLAGS, name.trim())?))
        })?,
        _ => number(written)?,
    };
    (value <= field.full_mask()).then_some(value)
}

fn parse_mac(written: &str) -> Option<u128> {
    let mut octets = written.split([':', '-']);
    let mut address = 0;
    for _ in 0..6 {
        address = address << 8 | digits(octets.next().filter(|octet| octet.len() <= 2)?, 16)?;
    }
    octets.next().is_none().then_some(address)
}

/// Decimal, also with leading zeros, or hexadecimal after `0x`.
pub fn number(written: &str) -> Option<u128> {
    match written.strip_prefix("0x").or_else(|| written.strip_prefix("0X")) {
        Some(hexadecimal) => digits(hexadecimal, 16),
        None => digits(written, 10),
    }
}

fn digits(written: &str, radix: u32) -> Option<u128> {
    if written.starts_with('+') { None } else { u128::from_str_radix(written, radix).ok() }
}

fn lookup(names: Names, written: &str) -> Option<u128> {
    names.iter().find(|(name, _)| name.eq_ignore_ascii_case(written)).map(|&(_, value)| value)
}

/// Bytes as pairs of hexadecimal digits, which `0x` may precede and spaces, `:` or `_` may part.
pub fn parse_bytes(written: &str) -> Option<Vec<u8>> {
    let written = written.trim();
    let written = written.strip_prefix("0x").unwrap_or(written);
    let kept = written.chars().filter(|&c| !c.is_whitespace() && !matches!(c, ':' | '_'));
    let nibbles: Vec<u32> = kept.map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, odd) = nibbles.as_chunks::<2>();
    odd.is_empty().then(|| pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
}

/// A value as `parse` reads it.
pub struct Shown(pub Field, pub Masked);

impl Display for Shown {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(field, Masked { value, mask }) = *self;
        let exact = mask == field.full_mask();
        write_plain(formatter, field, value, exact)?;
        if exact {
            return Ok(());
        }
        formatter.write_str("/")?;
        let length = mask.count_ones();
        if field.implied_ethertype().is_some() && prefix_mask(field, length) == Some(mask) {
            return write!(formatter, "{length}");
        }
        write_plain(formatter, field, mask, false)
    }
}

fn write_plain(
    out: &mut fmt::Formatter<'_>,
    field: Field,
    value: u128,
    exact: bool,
) -> fmt::Result {
    let names = match field {
        Field::IpVersion => VERSIONS,
        Field::Ethertype if exact => ETHERTYPES,
        Field::Protocol if exact => PROTOCOLS,
        _ => &[],
    };
    if let Some((name, _)) = names.iter().find(|(_, named)| *named == value) {
        return out.write_str(name);
    }
    match field {
        Field::SrcMac | Field::DstMac => {
            let [.., a, b, c, d, e, f] = value.to_be_bytes();
            write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
        }
        Field::SrcIpv4 | Field::DstIpv4 => write!(out, "{}", Ipv4Addr::from_bits(value as u32)),
        Field::SrcIpv6 | Field::DstIpv6 => write!(out, "{}", Ipv6Addr::from_bits(value)),
        Field::Ethertype => write!(out, "{value:#06x}"),
        Field::TcpFlags if value != 0 => {
            let set = TCP_FLAGS.iter().filter(|(_, flag)| value & flag != 0);
            out.write_str(&set.map(|&(name, _)| name).collect::<Vec<_>>().join("+"))
        }
        _ if exact || value == 0 => write!(out, "{value}"),
        _ => write!(out, "{value:#x}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_values_as_people_type_them() {
        for (field, written, value, mask) in [
            (Field::SrcMac, "2-0-5E-10-0-1", 0x0200_5e10_0001, 0xffff_ffff_ffff),
            (Field::DstMac, "01:00:5e:00:00:00/24", 0x0100_5e00_0000, 0xffff_ff00_0000),
            (Field::SrcIpv4, "192.0.2.0/24", 0xc000_0200, 0xffff_ff00),
            (Field::SrcIpv4, "0.0.2.0 / 0.0.255.0", 0x0200, 0xff00),
            (Field::DstIpv4, "2001:db8::/32", 0x2001_0db8 << 96, 0xffff_ffff << 96),
            (Field::DstIpv4, "::/0", 0, 0),
            (Field::IpVersion, "IPv6", IPV6, 0xffff),
            (Field::Protocol, "UDP", 17, 0xff),
            (Field::DstPort, "010", 10, 0xffff),
            (Field::SrcPort, "0xc000/0xC000", 0xc000, 0xc000),
            (Field::TcpFlags, "syn/SYN|ack", 0x02, 0x12),
        ] {
            assert_eq!(parse(field, written).unwrap().1, Masked { value, mask }, "{written}");
        }
    }

    #[test]
    fn refuses_what_does_not_fit_its_field() {
        for (field, written) in [
            (Field::VlanId, "4096"),
            (Field::Dscp, "1/64"),
            (Field::Ttl, "+1"),
            (Field::Ttl, ""),
            (Field::DstPort, "1-5"),
            (Field::SrcIpv4, "192.0.2.0/33"),
            (Field::SrcMac, "02:00:00:00:00"),
            (Field::SrcMac, "02:00:00:00:00:00:00"),
            (Field::IpVersion, "5"),
        ] {
            assert!(parse(field, written).unwrap_err().contains("is not a value"), "{written}");
        }
    }

    #[test]
    fn says_what_a_value_outside_its_mask_would_match() {
        assert_eq!(
            parse(Field::SrcIpv4, "192.0.2.1/24").unwrap_err(),
            "\"192.0.2.1/24\" has bits outside its mask; write 192.0.2.0/24, or widen the mask"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn reads_back_what_it_shows(value: u128, mask: u128, length in 0..=128u32) {
            for &field in Field::ALL.iter().filter(|&&field| field != Field::IpVersion) {
                let prefix = prefix_mask(field, length.min(field.width())).unwrap();
                for mask in [mask & field.full_mask(), prefix] {
                    let masked = Masked { value: value & mask, mask };
                    let named = Field::named(field.name()).unwrap();
                    prop_assert_eq!(parse(named, &Shown(field, masked).to_string()), Ok((field, masked)));
                }
            }
        }

        #[test]
        fn whatever_it_accepts_lies_within_the_field(written in "[0-9a-fx:./+ é-]{0,12}") {
            for (field, Masked { value, mask }) in Field::ALL.iter().filter_map(|&field| parse(field, &written).ok()) {
                prop_assert!(value & !mask == 0 && mask <= field.full_mask());
            }
        }
    }
}
