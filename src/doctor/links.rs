//! Ports that cannot carry what they are meant to: their state, GIDs and MTUs.

use serde_json::json;

use super::{Problem, is_iwarp};
use crate::catalog::Snapshot;
use crate::model::{
    Code, Device, DeviceName, Finding, Interface, InterfaceName, Kind, LinkLayer, Port, PortState,
    RdmaMtu, Seen, Topology,
};
use crate::probe::usable_gid;

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let topology = &snapshot.topology;
    let subjects = topology.devices.iter().flat_map(|(name, device)| {
        device.ports.iter().map(move |(&number, port)| Subject {
            topology,
            name,
            device,
            number,
            port,
        })
    });
    let subjects: Vec<_> = subjects.collect();
    // An adapter's spare ports are normal. A software device, or a host's only ports, are not spare.
    let none_is_up = subjects.iter().all(|subject| subject.is(PortState::Down));
    let none_is_usable =
        subjects.iter().all(|subject| subject.is(PortState::Down) || subject.lacks_gid());

    let mut problems = Vec::new();
    for subject in &subjects {
        let is_software = subject.device.software.get().is_some();
        if subject.is(PortState::Down) && (is_software || none_is_up || subject.has_address()) {
            problems.push(subject.down());
        } else if subject.is(PortState::Init) || subject.is(PortState::Armed) {
            problems.push(subject.unmanaged());
        } else if subject.lacks_gid() && (is_software || none_is_usable) {
            problems.push(subject.without_address());
        }
        problems.extend(subject.short_mtu());
    }
    problems.extend(conflicting_mtus(snapshot));
    problems
}

struct Subject<'a> {
    topology: &'a Topology,
    name: &'a DeviceName,
    device: &'a Device,
    number: u32,
    port: &'a Port,
}

impl Subject<'_> {
    fn is(&self, state: PortState) -> bool {
        self.port.state == Seen::Is(state)
    }

    fn interface(&self) -> Option<(&InterfaceName, &Interface)> {
        self.topology.interfaces.get_key_value(self.port.netdev.as_ref()?)
    }

    fn has_address(&self) -> bool {
        let addresses = self.interface().and_then(|(_, interface)| interface.addresses.get());
        addresses.into_iter().flatten().any(|address| address.is_assigned())
    }

    /// Without its interface, as in another namespace, a port's GIDs cannot be seen.
    fn lacks_gid(&self) -> bool {
        self.is(PortState::Active)
            && self.is_roce()
            && self.interface().is_some()
            && self.port.gids.get().is_some()
            && usable_gid(self.topology, self.name, self.number).is_none()
    }

    fn is_roce(&self) -> bool {
        self.port.link_layer == Seen::Is(LinkLayer::Ethernet) && !is_iwarp(self.device)
    }

    fn title(&self) -> String {
        format!("{} port {}", self.name, self.number)
    }

    fn about(&self, finding: Finding) -> Finding {
        finding.on(Kind::Device.id(self.name))
    }

    fn down(&self) -> Problem {
        let is_ethernet = self.port.link_layer == Seen::Is(LinkLayer::Ethernet);
        let shut = self.interface().filter(|(_, own)| is_ethernet && own.up == Seen::Is(false));
        let cause = match (shut, self.port.physical_state.get()) {
            (Some((netdev, _)), _) => format!(", as {netdev} is"),
            (None, Some(state)) => format!(": it has no link ({state})"),
            (None, None) => ": it has no link".to_owned(),
        };
        let message = format!("{} is down{cause}", self.title());
        let finding = self.about(Finding::warning(Code::PortDown, message));
        match shut {
            Some((netdev, _)) => Problem::with_fix(
                finding.hint(format!("bring {netdev} up")),
                json!({"interfaces": {netdev.as_str(): {"state": "up"}}}),
            ),
            None => finding.hint("look at its cable and switch port").into(),
        }
    }

    fn unmanaged(&self) -> Problem {
        let message =
            format!("{} has a link, but no subnet manager has activated it", self.title());
        let finding = self.about(Finding::warning(Code::NoSubnetManager, message));
        finding.hint("run one, such as opensm, on a host or a switch of that fabric").into()
    }

    fn without_address(&self) -> Problem {
        let netdev = self.port.netdev.as_deref().unwrap_or_default();
        let message = format!("{} has no usable GID, as {netdev} has no address", self.title());
        let hint =
            format!("list one under `interfaces.{netdev}.addresses`; link-local ones do not count");
        self.about(Finding::warning(Code::NoUsableGid, message)).hint(hint).into()
    }

    /// An interface MTU that was meant as an RDMA MTU, and leaves no room for the headers.
    fn short_mtu(&self) -> Option<Problem> {
        if !self.is_roce() {
            return None;
        }
        let (netdev, interface) = self.interface()?;
        let (mtu, overhead) = (*interface.mtu.get()?, self.device.overhead());
        let (meant, found) = (RdmaMtu::carried_by(mtu, 0), RdmaMtu::carried_by(mtu, overhead));
        if found == meant {
            return None;
        }
        let needed = meant.interface_mtu(overhead);
        let message = format!(
            "the MTU of {mtu} on {netdev} gives {} an RDMA MTU of {found}, not {meant}: \
             headers take {overhead} bytes",
            self.title()
        );
        let finding = self.about(Finding::warning(Code::MtuJustShort, message));
        Some(Problem::with_fix(
            finding.hint(format!("raise it to at least {needed}, on the peers and switches too")),
            json!({"interfaces": {netdev.as_str(): {"mtu": needed}}}),
        ))
    }
}

fn conflicting_mtus(snapshot: &Snapshot) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, declarations) in &snapshot.managed_mtus {
        let interface = snapshot.topology.interfaces.get(name);
        let Some(&live) = interface.and_then(|interface| interface.mtu.get()) else { continue };
        for declared in declarations.iter().filter(|declared| declared.mtu != live) {
            let message = format!(
                "{name} has an MTU of {live}, but {} declares {}, which {} will put back",
                declared.file, declared.mtu, declared.manager
            );
            let finding = Finding::warning(Code::MtuManagedElsewhere, message)
                .on(Kind::Interface.id(name))
                .hint(format!("to keep {live}, declare it there too, or take the MTU out of it"));
            problems.push(finding.into());
        }
    }
    problems
}
