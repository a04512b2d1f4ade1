//! Where a function is in the PCIe hierarchy, and how its links run. Snapshots store these, so
//! fields may only be added.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Seen;

/// From a root complex down to a function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PciPath {
    /// Its domain and bus, such as `0000:16`.
    pub root: Option<String>,
    /// The root port, and then the upstream and the downstream port of each switch.
    pub bridges: Vec<PciFunction>,
    pub function: PciFunction,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PciFunction {
    pub address: String,
    /// Of the link above it.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub current: Seen<PcieRate>,
    pub max: Seen<PcieRate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aer: Option<Aer>,
    /// Whether ACS sends its peers' traffic up to the root complex. Only root can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirects: Option<bool>,
    /// Its configuration space reads as all ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcieRate {
    /// GT/s.
    pub speed: f64,
    /// Lanes.
    pub width: u8,
}

/// The totals of Advanced Error Reporting since the boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aer {
    pub correctable: u64,
    pub nonfatal: u64,
    pub fatal: u64,
}

/// The two ends of a link. The upper one is not seen on a root bus.
#[derive(Clone, Copy)]
pub struct PcieLink<'a> {
    pub upper: Option<&'a PciFunction>,
    pub lower: &'a PciFunction,
}

/// What two functions share, the nearest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Distance {
    /// A PCIe switch, or a tree of them.
    Switch,
    /// A root complex.
    RootComplex,
    /// A NUMA node.
    Numa,
}

impl PciPath {
    pub fn functions(&self) -> impl Iterator<Item = &PciFunction> {
        self.bridges.iter().chain([&self.function])
    }

    /// The link that carries least.
    pub fn slowest(&self) -> Option<PcieRate> {
        let rates = self.functions().filter_map(|own| own.current.get().copied());
        rates.min_by(|one, other| one.bandwidth().total_cmp(&other.bandwidth()))
    }

    /// From the root down. What joins the ports of one switch is no link.
    pub fn links(&self) -> Vec<PcieLink<'_>> {
        let (mut functions, mut links) = (self.functions(), Vec::new());
        while let Some(first) = functions.next() {
            links.push(match functions.next() {
                Some(lower) => PcieLink { upper: Some(first), lower },
                None => PcieLink { upper: None, lower: first },
            });
        }
        links
    }

    /// The bridges that traffic between the two enters from below, if they share a switch.
    pub fn ports_towards<'a>(&'a self, other: &'a Self) -> Option<Vec<&'a PciFunction>> {
        let pairs = self.bridges.iter().zip(&other.bridges);
        let shared = pairs.take_while(|(own, other)| own.address == other.address).count();
        let below = |path: &'a Self| path.bridges.iter().skip(shared).step_by(2);
        (shared > 1).then(|| below(self).chain(below(other)).collect())
    }
}

impl PcieLink<'_> {
    /// The best that both ends support.
    pub fn best(&self) -> Option<PcieRate> {
        let (upper, lower) = (self.upper?.max.get()?, self.lower.max.get()?);
        Some(PcieRate { speed: upper.speed.min(lower.speed), width: upper.width.min(lower.width) })
    }

    /// How it runs and how it could, if that is less. The error says why that cannot be told.
    pub fn shortfall(&self) -> Result<Option<(PcieRate, PcieRate)>, &str> {
        let (&current, &max) = (self.lower.current.known()?, self.lower.max.known()?);
        match self.best() {
            Some(best) => Ok(current.is_below(best).then_some((current, best))),
            None if current.is_below(max) => Err("the link's other end does not report its limits"),
            None => Ok(None),
        }
    }

    /// None unless it is known to fall short. `path` is the one that it is on.
    pub fn describe_shortfall(&self, path: &PciPath) -> Option<String> {
        let (current, best) = self.shortfall().ok()??;
        let which = match self.lower.address == path.function.address {
            true => "its PCIe link".to_owned(),
            false => format!("the PCIe link of the switch {} above it", self.lower.address),
        };
        Some(format!("{which} runs at {current}, and both ends support {best}"))
    }
}

impl PcieRate {
    pub fn is_below(self, other: Self) -> bool {
        self.speed < other.speed || self.width < other.width
    }

    /// Gb/s in each direction, after the line code.
    pub fn bandwidth(self) -> f64 {
        let code = if self.speed <= 5.0 { 8.0 / 10.0 } else { 128.0 / 130.0 };
        self.speed * f64::from(self.width) * code
    }
}

impl Display for PcieRate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} GT/s x{}", self.speed, self.width)
    }
}

impl Aer {
    pub fn by_severity(self) -> [(&'static str, u64); 3] {
        [("fatal", self.fatal), ("nonfatal", self.nonfatal), ("correctable", self.correctable)]
    }

    /// A count that fell began again, as it does when a function is removed and found again.
    pub fn since(self, earlier: Self) -> Self {
        let rise = |now: u64, before: u64| now.checked_sub(before).unwrap_or(now);
        Self {
            correctable: rise(self.correctable, earlier.correctable),
            nonfatal: rise(self.nonfatal, earlier.nonfatal),
            fatal: rise(self.fatal, earlier.fatal),
        }
    }
}
