//! A rule's `match` as it is written. Only its canonical form is kept, as rules come in thousands.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::model::text;
use crate::sys::mlx5::buffer::{self, SECTIONS};
use crate::sys::steering::{Field, Key, Masked, Match, Term, value};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Fields")]
#[schemars(with = "Fields", inline)]
pub struct WrittenMatch(pub Match);

impl TryFrom<Fields> for WrittenMatch {
    type Error = String;

    fn try_from(fields: Fields) -> Result<Self, String> {
        let mut terms = Vec::with_capacity(8);
        fields.collect(Key::Outer, &mut terms);
        if let Some(inner) = fields.inner {
            inner.collect(Key::Inner, &mut terms);
        }
        terms.extend(fields.raw.map(|raw| raw.terms()).transpose()?.into_iter().flatten());
        Match::new(terms).map(Self)
    }
}

/// A value of the field with this place in `Field::ALL`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Value<const FIELD: usize>(Field, Masked);

impl<const FIELD: usize> TryFrom<String> for Value<FIELD> {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        value::parse(const { Field::ALL[FIELD] }, &written).map(|(field, bits)| Self(field, bits))
    }
}

impl<const FIELD: usize> JsonSchema for Value<FIELD> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "MatchValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}

macro_rules! match_fields {
    (headers { $($headers:tt)* } device { $($device:tt)* } $($more:tt)*) => {
        match_fields!(@struct InnerFields "InnerMatch" { $($headers)* });
        match_fields!(@struct Fields "FlowMatch" { $($headers)* $($device)* } $($more)*);
    };
    (
        @struct $name:ident $schema:literal
        { $(#[$documentation:meta] $member:ident: $field:ident,)* }
        $($more:tt)*
    ) => {
        /// Each value is `V`, `V/MASK` or a CIDR.
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        #[schemars(rename = $schema)]
        struct $name {
            $(#[$documentation] $member: Option<Value<{ Field::$field as usize }>>,)*
            $($more)*
        }

        impl $name {
            fn collect(&self, key: fn(Field) -> Key, terms: &mut Vec<Term>) {
                $(if let Some(Value(field, bits)) = self.$member {
                    terms.push(Term { key: key(field), bits });
                })*
            }
        }
    };
}

match_fields! {
    headers {
        /// The source MAC address.
        src_mac: SrcMac,
        /// The destination MAC address.
        dst_mac: DstMac,
        /// The ethertype after any VLAN tag: a number, `ipv4`, `ipv6`, `arp`, `lldp` or `roce-v1`.
        ethertype: Ethertype,
        /// The id in the first 802.1Q tag.
        vlan_id: VlanId,
        /// The priority in the first 802.1Q tag.
        vlan_priority: VlanPriority,
        /// 4 or 6. An address implies it.
        ip_version: IpVersion,
        /// The source address or network.
        src_ip: SrcIpv4,
        /// The destination address or network.
        dst_ip: DstIpv4,
        /// A number, `tcp`, `udp`, `sctp`, `icmp`, `icmpv6`, `gre` or `esp`.
        protocol: Protocol,
        /// The upper six bits of the traffic class.
        dscp: Dscp,
        /// The lower two bits of the traffic class.
        ecn: Ecn,
        /// The time to live, or hop limit.
        ttl: Ttl,
        /// The source port.
        src_port: SrcPort,
        /// The destination port.
        dst_port: DstPort,
        /// Numbers, or names joined by `+`, as in `syn/syn+ack`.
        tcp_flags: TcpFlags,
    }
    device {
        /// For `mlx5-dr`: the VXLAN network identifier.
        vxlan_vni: VxlanVni,
        /// For `mlx5-dr`: the opcode in the base transport header.
        bth_opcode: BthOpcode,
        /// For `mlx5-dr`: the destination queue pair in the base transport header.
        bth_dst_qp: BthDstQp,
        /// For `mlx5-dr`: the port of the embedded switch that the packet came from.
        source_vport: SourceVport,
        /// For `mlx5-dr`: metadata register C0.
        reg_c0: RegC0,
        /// For `mlx5-dr`: metadata register C1.
        reg_c1: RegC1,
        /// For `mlx5-dr`: metadata register C2.
        reg_c2: RegC2,
        /// For `mlx5-dr`: metadata register C3.
        reg_c3: RegC3,
        /// For `mlx5-dr`: metadata register C4.
        reg_c4: RegC4,
        /// For `mlx5-dr`: metadata register C5.
        reg_c5: RegC5,
        /// For `mlx5-dr`: metadata register C6.
        reg_c6: RegC6,
        /// For `mlx5-dr`: metadata register C7.
        reg_c7: RegC7,
    }
    /// For `mlx5-dr`: the headers inside a tunnel.
    inner: Option<Box<InnerFields>>,
    /// For `mlx5-dr`: bytes of the device's match buffer, for what has no name here.
    raw: Option<Raw>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RawMatch")]
struct Raw {
    /// A section, at which the bytes begin: `outer`, `misc`, `inner` or `misc2` to `misc5`. Or the
    /// criteria bits as a number; the bytes then begin with the buffer.
    #[schemars(with = "Value<0>")]
    criteria: Criteria,
    /// Hexadecimal bytes. Those left out at the end are zero.
    #[schemars(with = "Value<0>")]
    mask: Bytes,
    /// Hexadecimal bytes. Those left out at the end are zero.
    #[schemars(with = "Value<0>")]
    value: Bytes,
}

impl Raw {
    fn terms(&self) -> Result<Vec<Term>, String> {
        buffer::raw_terms(self.criteria.first, self.criteria.bits, &self.mask.0, &self.value.0)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Criteria {
    first: usize,
    bits: u8,
}

impl TryFrom<String> for Criteria {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let section = SECTIONS.iter().position(|name| name.eq_ignore_ascii_case(&written));
        match (section, value::number(&written)) {
            (Some(first), _) => Ok(Self { first, bits: 1 << first }),
            (_, Some(bits @ ..128)) => Ok(Self { first: 0, bits: bits as u8 }),
            _ => Err(format!(
                "{:?} selects no section; write a number below 128, or one of {}",
                text::shorten(&written),
                text::list(SECTIONS)
            )),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Bytes(Vec<u8>);

impl TryFrom<String> for Bytes {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        value::parse_bytes(&written).map(Self).ok_or_else(|| {
            format!("{:?} is not bytes; write two hexadecimal digits each", text::shorten(&written))
        })
    }
}
