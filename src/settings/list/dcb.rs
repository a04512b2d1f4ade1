//! Data center bridging: which priority a packet has, and how each priority is treated.

mod ets;
mod mapping;
mod review;
mod write;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::ets::{Scheduling, Share};
pub use self::mapping::Mapping;
pub use self::review::{LLDPAD, warn_of_lldpad};
use super::pause::Pause;
use crate::model::{Failure, InterfaceName, Seen, text};
use crate::settings::{
    AtMost, Consequences, Disturbance, Driver, Dscp, Priorities, Priority, Reading, Review,
    Setting, Subject,
};
use crate::sys::Host;
use crate::sys::netlink::dcb::{self, DCB_CAP_DCBX_HOST, DCB_CAP_DCBX_VER_IEEE};

pub type Class = AtMost<7>;

/// IEEE data center bridging, as `dcb` sets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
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
            Reading { value: Self { dcbx, pfc, dscp, ets, classes, willing }, max, fixed: None }
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        write::write(self, host, at)
    }

    fn review(self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        review::review(self, live.map(|own| &own.value), review)
    }

    fn consequences(&self, before: Option<&Self>, driver: Driver) -> Consequences {
        let entries = before.map(|before| {
            let mut after = before.clone();
            after.dscp.extend(self.dscp.clone());
            (before.entries(), after.entries())
        });
        let switches_trust =
            !self.dscp.is_empty() && entries.is_none_or(|(was, is)| (was == 0) != (is == 0));
        let mut all = Consequences::from(match driver {
            Driver::Ice => Disturbance::RestartsLink,
            Driver::Mlx5 if self.pfc.is_none() && !switches_trust && self.dcbx.is_none() => {
                Disturbance::None
            }
            Driver::Bnxt if self.pfc.is_none() && !self.has_ets() => Disturbance::None,
            _ => Disturbance::ResetsLink,
        });
        match driver {
            _ if self.pfc.is_none() => {}
            // ice only hides it.
            Driver::Ice if !self.has_pfc() => {
                all.overwrites::<Pause>(json!({"rx": null, "tx": null}))
            }
            Driver::Mlx5 | Driver::Ice => {
                all.overwrites::<Pause>(json!({"rx": false, "tx": false}))
            }
            _ => {}
        }
        match (driver, entries.filter(|_| switches_trust)) {
            (Driver::Mlx5, Some((0, _))) => all.note(
                "the port then trusts DSCP, and no longer PCP; an unlisted code point has a hidden priority, at first DSCP/8",
            ),
            (Driver::Mlx5, Some(_)) => all.note("the port then trusts PCP, and no longer DSCP"),
            (Driver::Ice, Some((0, _))) => all.note("the driver switches to DSCP mode, and resets ETS"),
            (Driver::Ice, Some(_)) => all.note("the driver leaves DSCP mode, and resets ETS and PFC"),
            _ => {}
        }
        if driver == Driver::Mlx5 && self.dscp.values().any(|own| own.0.is_empty()) {
            all.note("a code point without its entry gets the hidden priority 0");
        }
        let is_new =
            |dscp| before.and_then(|own| own.dscp.get(dscp)).is_some_and(|own| own.0.is_empty());
        let new = Vec::from_iter(self.dscp.keys().filter(|own| is_new(own) && own.0 >= 8));
        if driver == Driver::Mlx5 && !new.is_empty() {
            all.note(format!(
                "an undo leaves the hidden priority of DSCP {} at 0",
                text::list(new)
            ));
        }
        all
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
