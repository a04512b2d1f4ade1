//! What a rule matches, in one canonical form, so that equal meanings compare equal.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::field::{Field, IPV4, IPV6};
use super::value::{self, Masked, Shown};
use crate::model::text;

/// The bytes of the mlx5 match buffer that one raw term covers.
pub const RAW_CHUNK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Outer(Field),
    /// In a tunnel.
    Inner(Field),
    /// Holds an offset in the mlx5 match buffer, in bytes.
    Raw(u16),
}

impl Key {
    pub fn field(self) -> Option<Field> {
        match self {
            Self::Outer(field) | Self::Inner(field) => Some(field),
            Self::Raw(_) => None,
        }
    }

    /// Another field of the same headers.
    pub fn beside(self, field: Field) -> Self {
        if matches!(self, Self::Inner(_)) { Self::Inner(field) } else { Self::Outer(field) }
    }
}

impl Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outer(field) => formatter.write_str(field.name()),
            Self::Inner(field) => write!(formatter, "inner.{}", field.name()),
            Self::Raw(offset) => write!(formatter, "raw.{offset}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub key: Key,
    pub bits: Masked,
}

impl Term {
    pub fn exact(key: Key, value: u128) -> Self {
        Self { key, bits: Masked { value, mask: key.field().map_or(u128::MAX, Field::full_mask) } }
    }

    pub fn is_exact(self) -> bool {
        self == Self::exact(self.key, self.bits.value)
    }

    /// Whether it is the ethertype of IPv4 or of IPv6.
    pub fn is_ip_version(self) -> bool {
        self.key.field() == Some(Field::Ethertype)
            && self.is_exact()
            && matches!(self.bits.value, IPV4 | IPV6)
    }
}

/// Terms in the order of their keys, each key once, none with an empty mask.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Match(Arc<[Term]>);

impl Match {
    /// An error reads "cause; hint".
    pub fn new(mut terms: Vec<Term>) -> Result<Self, String> {
        let implied = |term: &Term| {
            let ethertype = term.key.field()?.implied_ethertype()?;
            Some(Term::exact(term.key.beside(Field::Ethertype), ethertype))
        };
        for index in 0..terms.len() {
            terms.extend(terms.get(index).and_then(implied));
        }
        terms.retain(|term| term.bits.mask != 0);
        terms.sort_unstable();
        terms.dedup();
        if !terms.is_sorted_by(|first, second| first.key < second.key) {
            return Err("`ethertype`, `ip-version` and the addresses disagree; \
                        give each IP version a rule of its own"
                .into());
        }
        Ok(Self(terms.into()))
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn term(&self, key: Key) -> Option<Term> {
        self.0.iter().copied().find(|term| term.key == key)
    }

    /// The value of a field that is matched exactly.
    pub fn exact(&self, key: Key) -> Option<u128> {
        self.term(key).filter(|term| term.is_exact()).map(|term| term.bits.value)
    }

    pub fn mask(&self) -> impl Iterator<Item = (Key, u128)> {
        self.0.iter().map(|term| (term.key, term.bits.mask))
    }

    /// What is left of this match under another's mask, if that mask lies within this one's.
    pub fn under_mask_of(&self, wider: &Self) -> Option<Self> {
        let narrow = |(key, mask): (Key, u128)| {
            let bits = self.term(key).filter(|term| mask & !term.bits.mask == 0)?.bits;
            Some(Term { key, bits: Masked { value: bits.value & mask, mask } })
        };
        wider.mask().map(narrow).collect::<Option<_>>().map(Self)
    }

    /// The terms as a config gives them: an IP version as such, and only if no address implies it.
    pub fn written(&self) -> impl Iterator<Item = Term> {
        self.0.iter().filter_map(|&term| {
            if !term.is_ip_version() {
                return Some(term);
            }
            let implies = |other: &Term| {
                other.key.field().and_then(Field::implied_ethertype).is_some()
                    && other.key.beside(Field::Ethertype) == term.key
            };
            let bits = Masked { mask: Field::IpVersion.full_mask(), ..term.bits };
            let version = Term { key: term.key.beside(Field::IpVersion), bits };
            (!self.0.iter().any(implies)).then_some(version)
        })
    }
}

impl Hash for Match {
    /// Keys and masks seldom tell rules apart, and leaving them out is much faster.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|term| state.write_u128(term.bits.value));
    }
}

impl Display for Match {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("{")?;
        for (index, Term { key, bits }) in self.written().enumerate() {
            write!(formatter, "{}{key}: ", if index == 0 { "" } else { ", " })?;
            match key.field() {
                Some(field) => Shown(field, bits).fmt(formatter)?,
                None => write!(formatter, "{:#034x}/{:#034x}", bits.value, bits.mask)?,
            }
        }
        formatter.write_str("}")
    }
}

/// Reads what `Display` writes, which is how journals and snapshots hold a match.
impl FromStr for Match {
    type Err = String;

    fn from_str(shown: &str) -> Result<Self, String> {
        let inside = shown.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let terms =
            inside.and_then(|inside| inside.split_terminator(", ").map(parse_term).collect());
        Self::new(terms.ok_or_else(|| format!("{:?} is not a match", text::shorten(shown)))?)
    }
}

fn parse_term(shown: &str) -> Option<Term> {
    let (name, written) = shown.split_once(": ")?;
    if let Some(offset) = name.strip_prefix("raw.") {
        let (value, mask) = written.split_once('/')?;
        let (value, mask) = (value::number(value)?, value::number(mask)?);
        let bits = Masked { value: value & mask, mask };
        return Some(Term { key: Key::Raw(offset.parse().ok()?), bits });
    }
    let inner = name.strip_prefix("inner.");
    let (field, bits) = value::parse(Field::named(inner.unwrap_or(name))?, written).ok()?;
    Some(Term { key: if inner.is_some() { Key::Inner(field) } else { Key::Outer(field) }, bits })
}

impl TryFrom<String> for Match {
    type Error = String;

    fn try_from(shown: String) -> Result<Self, String> {
        shown.parse()
    }
}

impl Serialize for Match {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(shown: &str) -> Match {
        shown.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_meaning_are_equal() {
        for shown in ["{ethertype: 0x800}", "{src-ip: 0.0.0.0/0}", "{ip-version: 4, ttl: 0/0}"] {
            assert_eq!(matching(shown).to_string(), "{ip-version: 4}");
        }
    }

    #[test]
    fn reads_back_what_it_shows() {
        for shown in [
            "{}",
            "{vlan-id: 7, src-ip: 2001:db8::/32, protocol: tcp, tcp-flags: syn/syn+ack}",
            "{ip-version: 6, vxlan-vni: 9, inner.dst-ip: 10.0.0.0/8}",
            "{raw.256: 0x00000000000000000000000000000001/0x000000000000000000000000000000ff}",
        ] {
            assert_eq!(matching(shown).to_string(), shown);
        }
    }

    #[test]
    fn refuses_two_ip_versions() {
        for shown in ["{src-ip: ::1, dst-ip: 10.0.0.1}", "{ethertype: arp, ip-version: 4}"] {
            assert!(shown.parse::<Match>().unwrap_err().contains("disagree"));
        }
    }

    #[test]
    fn narrows_only_to_a_mask_within_its_own() {
        let host = matching("{src-ip: 10.1.2.3, protocol: udp}");
        let network = matching("{src-ip: 192.0.0.0/8}");
        assert_eq!(host.under_mask_of(&network), Some(matching("{src-ip: 10.0.0.0/8}")));
        assert_eq!(network.under_mask_of(&host), None);
    }
}
