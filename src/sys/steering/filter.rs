//! A rule as a flower filter, and what tells ours from those of others.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Direction, Rule, Traffic};

/// Where filters hang: one direction of the interface with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hook {
    pub index: u32,
    pub direction: Direction,
}

/// What sits in an interface's ingress slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qdisc {
    pub kind: String,
    /// The directions whose filters are shared with other interfaces.
    pub shared: Vec<Direction>,
}

impl Qdisc {
    /// The kernel takes a tx filter for an `ingress` qdisc too, and hangs it on rx.
    pub fn has(&self, direction: Direction) -> bool {
        self.kind == "clsact" || (self.kind == "ingress" && direction == Direction::Rx)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Offload {
    /// In the kernel, and in hardware too if all the rules fit there and mean the same.
    #[default]
    Auto,
    /// Only in hardware.
    Required,
    /// Only in the kernel.
    Never,
}

/// Stands for one flow in cookies and handles. Filters outlive an upgrade, so neither the hash
/// nor the layouts may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark(u64);

const COOKIE_PREFIX: &[u8; 8] = b"rdmactl:";
const SERIAL_BITS: u32 = 20;

impl Mark {
    /// How many handles a flow has in each priority.
    pub const HANDLES: u32 = 1 << SERIAL_BITS;

    /// FNV-1a, cut to what every JSON reader holds exactly.
    pub fn of(flow: &str) -> Self {
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = flow.bytes().fold(0xcbf2_9ce4_8422_2325, step);
        Self((hash ^ hash >> 48) & 0xffff_ffff_ffff)
    }

    pub(super) fn cookie(self) -> Vec<u8> {
        [*COOKIE_PREFIX, self.0.to_be_bytes()].concat()
    }

    pub(super) fn from_cookie(cookie: &[u8]) -> Option<Self> {
        Some(Self(u64::from_be_bytes(cookie.strip_prefix(COOKIE_PREFIX)?.try_into().ok()?)))
    }

    /// `tc filter replace` loses the cookie and keeps the handle, so each flow has a range of these.
    pub fn handle(self, serial: u32) -> u32 {
        (0x400 | self.0 as u32 & 0x3ff) << SERIAL_BITS | serial_of(serial)
    }

    pub(super) fn any_has_handle(handle: u32) -> bool {
        handle >> 30 == 1
    }

    pub fn owns(self, installed: &Installed) -> bool {
        let handle = installed.filter.handle;
        installed.mark.map_or(self.handle(handle) == handle, |mark| mark == self)
    }
}

impl Display for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:012x}", self.0)
    }
}

pub(super) fn serial_of(handle: u32) -> u32 {
    handle % Mark::HANDLES
}

/// All that it takes to write a filter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub rule: Rule,
    /// Zero until one is chosen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handle: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub offload: Offload,
    /// Someone's edit took its cookie away.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmarked: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How much of a filter a rule can express.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Representable {
    #[default]
    Whole,
    OtherActions,
    OtherKeys,
}

/// A filter in the kernel that may be of some flow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed {
    pub filter: Filter,
    pub mark: Option<Mark>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub legibility: Representable,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_hardware: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traffic: Traffic,
}

impl Installed {
    /// Its rule, if the match is all there is to its key.
    pub fn keyed(&self) -> Option<&Rule> {
        (self.legibility != Representable::OtherKeys).then_some(&self.filter.rule)
    }

    pub fn is_whole(&self) -> bool {
        self.legibility == Representable::Whole
    }

    /// Whether it does all that `wanted` does, under whatever handle.
    pub fn serves_as(&self, wanted: &Filter) -> bool {
        let Filter { rule, offload, unmarked, handle: _ } = &self.filter;
        self.is_whole()
            && (rule, offload, unmarked) == (&wanted.rule, &wanted.offload, &wanted.unmarked)
    }
}

/// A priority that holds foreign filters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Occupant {
    pub chain: u32,
    pub priority: u16,
    /// Such as `flower`, `u32` or `bpf`.
    pub kind: String,
}

/// All that hangs on a hook.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub installed: Vec<Installed>,
    pub foreign: BTreeSet<Occupant>,
}

impl Listing {
    pub fn of(&self, mark: Mark) -> impl Iterator<Item = &Installed> {
        self.installed.iter().filter(move |installed| mark.owns(installed))
    }

    pub fn is_empty(&self) -> bool {
        self.installed.is_empty() && self.foreign.is_empty()
    }
}

/// One request to the kernel, which takes effect atomically.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Add(Filter),
    Replace(Filter),
    Remove(Filter),
}

impl Edit {
    pub fn filter(&self) -> &Filter {
        let (Self::Add(filter) | Self::Replace(filter) | Self::Remove(filter)) = self;
        filter
    }
}
