//! Data center bridging: which priority a packet has, and how each priority is treated.

mod consequences;
mod ets;
mod mapping;
mod review;
mod write;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::ets::{Scheduling, Share};
pub use self::mapping::Mapping;
pub use self::review::{LLDPAD, warn_of_lldpad};
use crate::model::{Failure, InterfaceName, Seen};
use crate::settings::{
    AtMost, Consequences, Driver, Dscp, Priorities, Priority, Reading, Review, Setting, Subject,
};
use crate::sys::netlink::dcb::{self, DCB_CAP_DCBX_HOST, DCB_CAP_DCBX_VER_IEEE};
use crate::sys::{Host, bus};

pub type Class = AtMost<7>;

/// IEEE data center bridging, as `dcb` sets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Dcb {
    /// Who decides the other fields.
    pub dcbx: Option<Dcbx>,
    /// Exactly the priorities that have priority flow control.
    pub pfc: Option<Priorities>,
    /// The priority of each code point, or `none`. Other code points stay.
    pub dscp: BTreeMap<Dscp, Mapping>,
    /// Each priority's percent of the bandwidth, or `strict`. With `classes`, each class's.
    pub ets: BTreeMap<Class, Share>,
    /// The traffic class of each priority.
    pub classes: BTreeMap<Priority, Class>,
    /// Whether DCBX may replace this ETS with the switch's.
    pub willing: Option<bool>,
    /// How many traffic classes can have PFC. It is only read.
    pub pfc_cap: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dcbx {
    /// This host, by the IEEE standard.
    Host,
    /// This host, by the older CEE standard.
    Cee,
    /// The adapter's firmware, which asks the switch.
    Firmware,
}

impl Dcb {
    pub fn has_pfc(&self) -> bool {
        self.pfc.as_ref().is_some_and(|own| !own.0.is_empty())
    }

    fn has_ets(&self) -> bool {
        !self.ets.is_empty() || !self.classes.is_empty() || self.willing.is_some()
    }

    /// How many code points have an entry. With none, a driver does not look at DSCP.
    pub fn entries(&self) -> usize {
        self.dscp.values().filter(|own| !own.0.is_empty()).count()
    }

    /// Whether `lossless` must set ETS, as the driver would else pause or starve the wrong traffic.
    pub fn needs_classes(&self, pfc: &Priorities, driver: Driver) -> bool {
        let is_starved = |own| {
            self.classes.get(own).and_then(|class| self.ets.get(class)) == Some(&Share::Number(0))
        };
        match driver {
            Driver::Bnxt => !self.isolates(pfc),
            Driver::Ice => self.entries() == 0 || pfc.0.iter().any(is_starved),
            _ => false,
        }
    }

    /// The classes of these priorities hold no other priority.
    fn isolates(&self, priorities: &Priorities) -> bool {
        let classes = Vec::from_iter(priorities.0.iter().map(|own| self.classes.get(own)));
        self.classes
            .iter()
            .all(|(own, class)| priorities.0.contains(own) || !classes.contains(&Some(class)))
    }
}

impl Setting for Dcb {
    type Target = InterfaceName;
    const KEY: &str = "dcb";
    const AFTER: &[&str] = &["private-flags"];
    const CONSULTS: &[&str] = &["pause"];

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        // bnxt_en answers for one too, and not with what its physical function has.
        if bus::is_virtual_function(host, at) {
            return Seen::Absent;
        }
        dcb::get(host, at).map(|ieee| {
            let has = |mask: u8, bit: u8| mask & bit != 0;
            let dcbx = ieee.dcbx.map(|mode| {
                match (has(mode, DCB_CAP_DCBX_HOST), has(mode, DCB_CAP_DCBX_VER_IEEE)) {
                    (true, true) => Dcbx::Host,
                    (true, false) => Dcbx::Cee,
                    (false, _) => Dcbx::Firmware,
                }
            });
            let pfc = ieee.pfc.map(|own| {
                Priorities(Priority::all().filter(|at| has(own.pfc_en, 1 << at.0)).collect())
            });
            let dscp = Dscp::all().map(|own| (own, Mapping::among(&ieee.dscp, own))).collect();
            let (ets, classes) =
                ieee.ets.map(|own| (ets::shares(&own), ets::classes(&own))).unwrap_or_default();
            let last_class =
                ieee.ets.and_then(|own| own.ets_cap.checked_sub(1)).filter(|&own| own < 7);
            let max = last_class.map(|last| Self {
                classes: Priority::all().map(|own| (own, AtMost(last))).collect(),
                ..Self::default()
            });
            let willing = ieee.ets.map(|own| own.willing);
            let fixed = Self { pfc_cap: ieee.pfc.map(|own| own.pfc_cap), ..Self::default() };
            Reading {
                value: Self { dcbx, pfc, dscp, ets, classes, willing, pfc_cap: None },
                max,
                fixed: Some(fixed),
            }
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        write::write(self, host, at)
    }

    fn review(self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        review::review(self, live, review)
    }

    fn consequences(&self, before: Option<&Self>, driver: Driver) -> Consequences {
        consequences::of(self, before, driver)
    }

    fn is_chosen(&self, _subject: Subject<'_>) -> Option<bool> {
        Some(true)
    }

    fn exported(mut self, subject: Subject<'_>) -> Self {
        if self.dcbx.take().is_some_and(|own| own != Dcbx::Host) {
            // The switch chose these. Only mlx5 leaves the code points to the host even then.
            let dscp = if subject.driver() == Driver::Mlx5 { self.dscp } else { BTreeMap::new() };
            self = Self { dscp, ..Self::default() };
        }
        // `mlnx_qos` lists all code points, most with the priority that they have anyway.
        let lists_all = self.entries() == Dscp::all().count() && subject.driver() == Driver::Mlx5;
        let is_idle = |dscp: u8, priority: Priority| {
            lists_all && priority.0 == dscp / 8 && ![26, 48].contains(&dscp)
        };
        self.dscp.retain(|dscp, own| own.only().is_some_and(|priority| !is_idle(dscp.0, priority)));
        self.pfc.take_if(|own| own.0.is_empty());
        self.willing = None;
        if ets::is_as_new(&self) {
            (self.ets, self.classes) = Default::default();
        }
        self
    }
}
