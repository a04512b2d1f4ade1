//! What becomes of a RoCE port's packets: from the ToS to a code point, to a priority, to PFC.

use std::fmt::{self, Display};

use super::Snapshot;
use super::readings::Needs;
use crate::model::{DeviceName, InterfaceName, Seen, Target, Topology, text};
use crate::settings::list::dcb::Dcb;
use crate::settings::list::pause::Pause;
use crate::settings::list::roce::Roce;
use crate::settings::list::traffic_class::TrafficClass;
use crate::settings::{AtMost, Driver, Setting, Subject};

/// For one of the port's physical interfaces.
pub struct Path<'a> {
    pub interface: &'a InterfaceName,
    /// The driver's traffic class, or else the connection manager's default.
    pub tos: Seen<u8>,
    pub priority: Seen<Priority>,
    /// Absent without DCB.
    pub pfc: Seen<Vec<u8>>,
    pub has_pause: Seen<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Priority {
    pub number: u8,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The code point has an entry.
    Listed,
    /// It has none. mlx5 then has a hidden mapping, and this is the one that it starts with.
    Assumed,
    /// The port trusts only VLAN tags, and has no VLAN.
    Untagged,
}

pub(super) fn add_needs(topology: &Topology, needs: &mut Needs) {
    for (name, device, _, port) in topology.ports() {
        needs
            .entry(Target::Device(name.clone()))
            .or_default()
            .extend([Roce::KEY, TrafficClass::KEY]);
        if device.is_roce(port) {
            for interface in topology.physical_of(device, port) {
                needs
                    .entry(Target::Interface(interface.clone()))
                    .or_default()
                    .extend([Dcb::KEY, Pause::KEY]);
            }
        }
    }
}

/// Empty for a port that is not RoCE.
pub fn paths<'a>(snapshot: &'a Snapshot, name: &DeviceName, number: u32) -> Vec<Path<'a>> {
    let Snapshot { topology, readings, .. } = snapshot;
    let device = topology.devices.get(name);
    let port = device.and_then(|own| own.ports.get(&number).filter(|port| own.is_roce(port)));
    let Some((device, port)) = device.zip(port) else { return Vec::new() };
    let target = Target::Port(name.clone(), number);
    let forced = readings
        .typed::<TrafficClass>(&target)
        .ok()
        .and_then(|own| own.0.number()?.try_into().ok());
    let tos = match (forced, readings.typed::<Roce>(&target)) {
        (Some(tos), _) => Seen::Is(tos),
        (None, Seen::Absent) => Seen::Is(0),
        (None, roce) => roce.map(|own| own.tos.unwrap_or(0)),
    };
    let has_vlan = port
        .netdev
        .iter()
        .flat_map(|own| topology.with_uppers(own))
        .any(|own| topology.interfaces.get(own).is_some_and(|own| own.is("vlan")));
    let path = |interface: &'a InterfaceName| {
        let target = Target::Interface(interface.clone());
        let (dcb, driver) =
            (readings.typed::<Dcb>(&target), Subject::of(&target, topology).driver());
        let priority = dcb
            .clone()
            .and_then(|dcb| tos.clone().and_then(|tos| priority(&dcb, tos >> 2, driver, has_vlan)));
        let pfc = dcb.and_then(|own| {
            own.pfc.map_or(Seen::Absent, |own| Seen::Is(own.0.iter().map(|own| own.0).collect()))
        });
        let has_pause = readings.typed::<Pause>(&target).map(|own| own.is_on());
        Path { interface, tos: tos.clone(), priority, pfc, has_pause }
    };
    topology.physical_of(device, port).into_iter().map(path).collect()
}

fn priority(dcb: &Dcb, dscp: u8, driver: Driver, has_vlan: bool) -> Seen<Priority> {
    let (number, source) = match dcb.dscp.get(&AtMost(dscp)).and_then(|own| own.only()) {
        Some(priority) => (priority.0, Source::Listed),
        None if driver == Driver::Mlx5 && dcb.entries() > 0 => (dscp / 8, Source::Assumed),
        None if driver == Driver::Mlx5 && !has_vlan => (0, Source::Untagged),
        None => return Seen::Unknown(format!("DSCP {dscp} has no entry of its own")),
    };
    Seen::Is(Priority { number, source })
}

impl Path<'_> {
    pub fn dscp(&self) -> Option<u8> {
        self.tos.get().map(|tos| tos >> 2)
    }

    /// Whether its priority has PFC, if that is known. Global pause may win over it.
    pub fn is_lossless(&self) -> Option<bool> {
        let is_in_doubt =
            |own: &Priority| own.source == Source::Assumed || self.has_pause == Seen::Is(true);
        match (&self.pfc, self.priority.get()) {
            (Seen::Is(pfc), Some(own)) if pfc.contains(&own.number) && is_in_doubt(own) => None,
            (Seen::Is(pfc), Some(priority)) => Some(pfc.contains(&priority.number)),
            (Seen::Is(pfc), None) => pfc.is_empty().then_some(false),
            _ => None,
        }
    }

    pub fn has_pfc(&self) -> bool {
        self.pfc.get().is_some_and(|own| !own.is_empty())
    }

    /// What ports of one model should have in common. None unless it has DCB, and all of it is known.
    pub fn summary(&self) -> Option<Summary> {
        let has_pause =
            if let Seen::Absent = self.has_pause { false } else { *self.has_pause.get()? };
        let priority = self.priority.get().map(|own| own.number);
        Some(Summary { tos: *self.tos.get()?, priority, pfc: self.pfc.get()?.clone(), has_pause })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Summary {
    tos: u8,
    priority: Option<u8>,
    pfc: Vec<u8>,
    has_pause: bool,
}

impl Summary {
    /// Whether someone has given it a ToS or PFC.
    pub fn is_set_up(&self) -> bool {
        self.tos != 0 || !self.pfc.is_empty()
    }
}

/// `ToS 106 as priority 3 with PFC [3]`.
impl Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let priority = self.priority.map(|own| format!(" as priority {own}")).unwrap_or_default();
        let pfc = if self.pfc.is_empty() {
            "no PFC".to_owned()
        } else {
            format!("PFC [{}]", text::list(&self.pfc))
        };
        let pause = if self.has_pause { " and global pause" } else { "" };
        write!(formatter, "ToS {}{priority} with {pfc}{pause}", self.tos)
    }
}
