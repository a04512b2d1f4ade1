//! Ports that cannot carry what they are meant to: their state, GIDs and MTUs.

use std::collections::BTreeSet;

use serde_json::json;

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{
    Code, Device, DeviceName, Finding, Gid, Interface, InterfaceName, Kind, Port, PortState,
    RdmaMtu, SavedCounters, Seen, Topology, is_link_local,
};
use crate::probe::usable_gid;
use crate::resources::devices;

pub fn examine(snapshot: &Snapshot, since: Option<&SavedCounters>) -> Vec<Problem> {
    let topology = &snapshot.topology;
    let in_use = topology.devices_in_use();
    let subjects = topology.ports().map(|(name, device, number, port)| Subject {
        topology,
        name,
        device,
        number,
        port,
    });
    let down_rails = super::rails::down(snapshot);
    let (mut subjects, onboard): (Vec<_>, Vec<_>) =
        subjects.partition(|own| in_use.contains(own.name));
    // Virtual functions come and go with jobs.
    let has_lost_link = |own: &Subject<'_>| {
        let had_link = since.is_some_and(|since| since.had_link(own.name, own.device, own.number));
        topology.has_lost_link(own.port)
            || (had_link && own.device.is_physical() && own.port.is(PortState::Down))
    };
    // The brief verdict names only the first.
    subjects.sort_by_key(|own| !has_lost_link(own));
    // An adapter's spare ports are normal. A software device, or a host's only ports, are not spare.
    let none_is_usable = !subjects.iter().any(Subject::is_usable);
    let is_up = |subject: &&Subject| !subject.port.is(PortState::Down);
    let linked: BTreeSet<_> =
        subjects.iter().filter(is_up).map(|own| own.device.model(own.name)).collect();

    let mut problems = Vec::new();
    for subject in &subjects {
        let Subject { name, device, port, .. } = *subject;
        let is_needed = device.software.get().is_some() || none_is_usable;
        if port.is(PortState::Down) {
            let is_spare = !is_needed
                || (device.software.get().is_none() && linked.contains(&device.model(name)));
            let was_meant = has_lost_link(subject) || down_rails.contains(&(name, subject.number));
            problems.extend((!is_spare || was_meant).then(|| subject.down()));
        } else if port.is(PortState::Init) && device.is_iwarp() {
            problems.extend(is_needed.then(|| subject.without_ipv4()));
        } else if port.is(PortState::Init) || port.is(PortState::Armed) {
            problems.push(subject.unmanaged());
        } else if subject.lacks_gid() && subject.interface().is_some() {
            let was_given = snapshot.in_container && device.missing_node.is_none();
            problems.extend((is_needed || was_given).then(|| subject.without_address()));
        } else if subject.lacks_gid() && snapshot.in_container {
            problems.extend(
                (none_is_usable || device.missing_node.is_none())
                    .then(|| subject.without_interface()),
            );
        }
        problems.extend(subject.short_mtu().or_else(|| subject.small_vlan()));
        problems.extend(device.lacks_socket.then(|| devices::lacks_socket(name).into()));
    }
    let lost =
        onboard.iter().filter(|own| own.device.role.is_none() && topology.has_lost_link(own.port));
    problems.extend(lost.map(Subject::down));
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
    fn interface(&self) -> Option<(&InterfaceName, &Interface)> {
        self.topology.interfaces.get_key_value(self.port.netdev.as_ref()?)
    }

    fn is_usable(&self) -> bool {
        let lacks_ipv4 = self.port.is(PortState::Init) && self.device.is_iwarp();
        !(self.port.is(PortState::Down) || self.lacks_gid() || lacks_ipv4)
    }

    /// A cut-down tree has neither a port's interface nor its GIDs, and tells nothing.
    fn lacks_gid(&self) -> bool {
        self.port.is(PortState::Active)
            && self.device.is_roce(self.port)
            && self.port.gids.get().is_some()
            && usable_gid(self.topology, self.name, self.number).is_none()
            && (self.interface().is_some() || self.device.instance.is_some())
    }

    fn title(&self) -> String {
        format!("{} port {}", self.name, self.number)
    }

    fn about(&self, finding: Finding) -> Finding {
        finding.on(Kind::Device.id(self.name))
    }

    fn down(&self) -> Problem {
        let own = [&self.port.netdev, &self.port.member].into_iter().flatten();
        let mut own = own.filter_map(|name| self.topology.interfaces.get_key_value(name));
        let shut = own.find(|(_, own)| self.port.is_ethernet() && own.up == Seen::Is(false));
        let cause = match (shut, self.port.physical_state.get()) {
            (Some((netdev, _)), _) => format!(", as {netdev} is down"),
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
            None => {
                let bond = self.port.netdev.as_ref().and_then(|own| self.topology.idle_bond(own));
                finding
                    .hint(bond.unwrap_or_else(|| "look at its cable and switch port".to_owned()))
                    .into()
            }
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

    fn without_ipv4(&self) -> Problem {
        let netdev = self.port.netdev.as_deref().unwrap_or("its interface");
        let message = format!(
            "{} is iWARP, and is not active until {netdev} has an IPv4 address",
            self.title()
        );
        let hint = "list one under `addresses` of that interface";
        self.about(Finding::warning(Code::NoUsableGid, message)).hint(hint).into()
    }

    fn without_interface(&self) -> Problem {
        let message = format!("{} has no GID for any address of this container", self.title());
        let hint = "give the container an address on that port: a macvlan, an ipvlan, a virtual function, or the host's network";
        self.about(Finding::warning(Code::NoUsableGid, message)).hint(hint).into()
    }

    /// A small VLAN is no problem beside an interface of the port that can carry full packets.
    fn small_vlan(&self) -> Option<Problem> {
        let (netdev, interface) = self.interface().filter(|_| self.device.is_roce(self.port))?;
        let below = (*interface.mtu.get()?, [self.device.overhead(), self.device.headers()]);
        let mut first = None;
        for name in self.topology.with_uppers(netdev) {
            let own = self.topology.interfaces.get(name)?;
            let is_routable = |gid: &Gid| {
                gid.netdev.as_ref() == Some(name) && !is_link_local(gid.address.to_canonical())
            };
            if self.port.gids.get()?.iter().any(is_routable) {
                let small = devices::small_vlan(self.name, below, (name, *own.mtu.get()?))
                    .filter(|_| own.is("vlan"))?;
                first = first.or(Some((name, small)));
            }
        }
        let (vlan, (finding, needed)) = first?;
        Some(Problem::with_fix(finding, json!({"interfaces": {vlan.as_str(): {"mtu": needed}}})))
    }

    /// An interface MTU that was meant as an RDMA MTU, and leaves no room for the headers.
    fn short_mtu(&self) -> Option<Problem> {
        if !self.device.is_roce(self.port) {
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
