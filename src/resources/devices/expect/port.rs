//! What is expected of each port.

use std::collections::BTreeSet;

use super::gid::{self, GidKind};
use super::quantities::Rate;
use super::{ExpectationChecker, PortWishes};
use crate::model::{
    Baseline, Code, Device, DeviceName, Finding, Key, LinkLayer, Port, PortState, RdmaMtu,
    Topology, text,
};
use crate::resources::common::comparison::Comparison;

impl ExpectationChecker<'_> {
    pub fn ports(&mut self, name: &DeviceName, device: &Device) {
        let (spec, key) = (self.entry.spec, &self.entry.key);
        let named = spec.ports.iter().filter(|(_, port)| port.expect.is_some());
        if device.ports.is_empty() {
            let wishes = PortWishes::new(spec, key, 1, &Port::default());
            if wishes.any() || named.count() > 0 {
                let what = format!("the state of the ports of {name}");
                let finding = Finding::unobserved(what, "the host lists none");
                self.fail(name, key.join("expect"), finding, self.driver_change());
            } else if wishes.any_of_health() {
                let what = format!("the health of the ports of {name}");
                let finding = Finding::unknown_health(what, "the host lists none");
                self.fail(name, key.join("expect"), finding, self.driver_change());
            }
            return;
        }
        for (number, _) in named.filter(|(number, _)| !device.ports.contains_key(number)) {
            let finding = Finding::unmet(Code::PortMissing, format!("{name} has no port {number}"))
                .hint(format!("its ports: {}", text::list(device.ports.keys())));
            self.fail(name, key.join("ports").join(number), finding, self.driver_change());
        }
        for (&number, port) in &device.ports {
            let subject = Subject {
                title: format!("{name} port {number}"),
                device,
                port,
                topology: self.context.topology,
            };
            let wishes = PortWishes::new(spec, key, number, port);
            let baseline = Baseline::of(self.context.since, self.present(name), device, number);
            let health = subject.health(&wishes, baseline);
            self.port(name, &subject, wishes);
            for (key, finding, needs_link) in health {
                let awaited = needs_link.then(|| self.link_change(port, &[Key::State])).flatten();
                self.fail(name, key, finding, awaited);
            }
            if let Some(expect) = spec.ports.get(&number).and_then(|own| own.expect.as_ref()) {
                let key = key.join("ports").join(number).join("expect");
                self.adapter(name, device, expect.of_adapter(), &key);
            }
        }
    }

    /// The name that a device has before the plan's renames.
    fn present<'b>(&'b self, name: &'b DeviceName) -> &'b DeviceName {
        self.entry.devices.get(name).and_then(Option::as_ref).unwrap_or(name)
    }

    fn port(&mut self, name: &DeviceName, subject: &Subject<'_>, wishes: PortWishes<'_>) {
        let port = subject.port;
        let has_state = wishes.state.is_some();
        if let Some(wanted) = wishes.state
            && let Some(finding) = subject.state(*wanted.value)
        {
            self.fail(name, wanted.key, finding, self.link_change(port, &[Key::State]));
        }
        if let Some(wanted) = wishes.rate
            && let Some(finding) = subject.rate(wanted.value, has_state)
        {
            self.fail(name, wanted.key, finding, self.link_change(port, &[Key::State]));
        }
        if let Some(wanted) = wishes.link_layer
            && let Some(finding) = subject.link_layer(*wanted.value)
        {
            self.fail(name, wanted.key, finding, self.driver_change());
        }
        if let Some(wanted) = wishes.mtu
            && let Some(finding) = subject.mtu(*wanted.value)
        {
            let unseen =
                || if port.active_mtu.get().is_none() { self.verbs_change() } else { None };
            self.fail(
                name,
                wanted.key,
                finding,
                self.link_change(port, &[Key::Mtu]).or_else(unseen),
            );
        }
        if let Some(wanted) = wishes.gid {
            for finding in wanted.value.iter().filter_map(|&kind| subject.gid(kind)) {
                let awaited = self.link_change(port, &[Key::State, Key::Addresses]);
                self.fail(name, wanted.key.clone(), finding, awaited);
            }
        }
    }
}

pub struct Subject<'a> {
    /// `mlx5_0 port 1`.
    pub title: String,
    device: &'a Device,
    pub port: &'a Port,
    topology: &'a Topology,
}

impl Subject<'_> {
    fn unobserved(&self, what: &str, reason: &str) -> Option<Finding> {
        Some(Finding::unobserved(format!("the {what} of {}", self.title), reason))
    }

    fn state(&self, wanted: PortState) -> Option<Finding> {
        let found = match self.port.state.known() {
            Ok(&found) => Some(found).filter(|&found| found != wanted)?,
            Err(reason) => return self.unobserved("state", reason),
        };
        let physical = if found == PortState::Down { self.port.physical_state.get() } else { None };
        let physical = physical.map(|state| format!(" ({state})")).unwrap_or_default();
        let message = format!("{} is {found}{physical}; wanted {wanted}", self.title);
        let netdev = self.port.netdev.as_deref().unwrap_or("its interface");
        let is_up = self.topology.interfaces.get(netdev).and_then(|own| own.up.get());
        let hint = match (found, self.port.link_layer.get()) {
            _ if wanted != PortState::Active => "take the link down, or expect what it is".into(),
            (PortState::Down, Some(LinkLayer::Ethernet)) if is_up != Some(&true) => {
                format!("bring {netdev} up, and look at its cable and switch port")
            }
            (PortState::Down, _) => self
                .topology
                .idle_bond(netdev)
                .unwrap_or_else(|| "look at its cable and switch port".to_owned()),
            _ if self.device.is_iwarp() => format!("the link is up; give {netdev} an IPv4 address"),
            _ => "the link is up, so look at the subnet manager".to_owned(),
        };
        Some(Finding::unmet(Code::StateUnmet, message).hint(hint))
    }

    /// A port that is down still reports a rate. Where its state is checked, that tells of it.
    fn rate(&self, wanted: &Comparison<Rate>, has_state: bool) -> Option<Finding> {
        let is_down = self.port.state.get() == Some(&PortState::Down);
        let found = match self.port.rate.known() {
            Ok(&rate) if !wanted.allows(&Rate(rate)) && is_down => {
                format!("is down, and reports {rate} Gb/s")
            }
            Ok(&rate) if !wanted.allows(&Rate(rate)) => format!("runs at {rate} Gb/s"),
            _ if is_down && has_state => return None,
            _ if is_down => "is down, and so has no rate".to_owned(),
            Ok(_) => return None,
            Err(reason) => return self.unobserved("rate", reason),
        };
        let finding =
            Finding::unmet(Code::RateUnmet, format!("{} {found}; wanted {wanted}", self.title));
        Some(finding.hint("look at its cable, and at the speed and width of the switch port"))
    }

    fn link_layer(&self, wanted: LinkLayer) -> Option<Finding> {
        let found = match self.port.link_layer.known() {
            Ok(&found) => Some(found).filter(|&found| found != wanted)?,
            Err(reason) => return self.unobserved("link layer", reason),
        };
        let message = format!("{} runs {found}; wanted {wanted}", self.title);
        let finding = Finding::unmet(Code::LinkLayerUnmet, message);
        Some(finding.hint("an adapter that can do both is switched with its vendor's tool"))
    }

    fn mtu(&self, wanted: RdmaMtu) -> Option<Finding> {
        let found = match self.port.active_mtu.known() {
            Ok(&found) => Some(found).filter(|&found| found != wanted)?,
            Err(reason) => return self.unobserved("RDMA MTU", reason),
        };
        let hint = match (&self.port.netdev, self.port.link_layer.get()) {
            (_, Some(LinkLayer::Infiniband)) => "on InfiniBand the subnet manager sets it".into(),
            (netdev, _) => format!(
                "an MTU of {} on {} gives it, if the adapter can",
                wanted.interface_mtu(self.device.headers()),
                netdev.as_deref().unwrap_or("its interface")
            ),
        };
        let message = format!("{} has an RDMA MTU of {found}; wanted {wanted}", self.title);
        Some(Finding::unmet(Code::MtuUnmet, message).hint(hint))
    }

    fn gid(&self, wanted: GidKind) -> Option<Finding> {
        let gids = match self.port.gids.known() {
            Ok(gids) => gids,
            Err(reason) => return self.unobserved("GID table", reason),
        };
        let fits: Vec<_> = gids.iter().map(|gid| wanted.fits(gid, self.port)).collect();
        if fits.contains(&Some(true)) {
            return None;
        }
        if fits.contains(&None) {
            return self.unobserved("type of a GID", "the host does not report it");
        }
        let found = text::list(gids.iter().map(gid::describe).collect::<BTreeSet<_>>());
        let message = format!("{} has these kinds of GID: {found}; wanted {wanted}", self.title);
        Some(Finding::unmet(Code::GidUnmet, message).hint(wanted.hint(self.port)))
    }
}
