//! Which ports to probe.

use std::fmt::{self, Display};

use super::outcome::Terminal;
use crate::model::{Code, Device, DeviceName, Finding, Kind, LinkLayer, Port, PortState};
use crate::model::{Role, SoftwareType, Topology, text};

/// A port as the user named it.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// None for every device.
    pub device: Option<DeviceName>,
    /// None for every port.
    pub port: Option<u32>,
    /// None to have the best one chosen.
    pub gid_index: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub name: &'a DeviceName,
    pub device: &'a Device,
    pub number: u32,
    pub port: &'a Port,
    pub gid_index: Option<u8>,
}

impl Selection {
    /// Never empty.
    pub fn targets<'a>(&self, topology: &'a Topology) -> Result<Vec<Target<'a>>, Box<Finding>> {
        let wanted = |name: &DeviceName| self.device.as_ref().is_none_or(|wanted| wanted == name);
        let mut targets = Vec::new();
        for (name, device) in topology.devices.iter().filter(|(name, _)| wanted(name)) {
            for (&number, port) in &device.ports {
                if self.port.is_none_or(|wanted| wanted == number) {
                    targets.push(Target { name, device, number, port, gid_index: self.gid_index });
                }
            }
        }
        if targets.is_empty() { Err(self.missing(topology).into()) } else { Ok(targets) }
    }

    fn missing(&self, topology: &Topology) -> Finding {
        let absent = |message: String| Finding::unmet(Code::ProbeNoDevice, message);
        let Some(name) = &self.device else {
            return absent("this host has no RDMA port".to_owned()).hint(
                "load its adapter's driver, \
                 or declare a Soft-RoCE device: `devices: {rxe0: {type: rxe, netdev: eth0}}`",
            );
        };
        if let Some(device) = topology.devices.get(name) {
            let port = self.port.map_or(String::new(), |port| format!(" {port}"));
            return absent(format!("{name} has no port{port}"))
                .on(Kind::Device.id(name))
                .hint(format!("its ports: {}", text::list(device.ports.keys())));
        }
        let names = || topology.devices.keys().map(DeviceName::as_str);
        let on_interface = topology.devices_on(name).next().map(|(device, _)| device.as_str());
        let guess = on_interface.or_else(|| text::nearest(name, names()));
        let guess = guess.map_or(String::new(), |guess| format!("did you mean {guess}? "));
        absent(format!("there is no RDMA device {name}"))
            .on(Kind::Device.id(name))
            .hint(format!("{guess}this host has: {}", text::list(names())))
    }
}

impl Target<'_> {
    /// A port whose state cannot be read is given its chance.
    pub fn is_active(&self) -> bool {
        matches!(self.port.state.get(), None | Some(PortState::Active | PortState::ActiveDefer))
    }

    pub fn is_infiniband(&self) -> bool {
        self.port.is_infiniband()
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.name, self.number) == (other.name, other.number)
    }

    pub fn terminal(&self) -> Terminal {
        Terminal { device: self.name.clone(), port: self.number, gid: None }
    }

    pub fn is_siw(&self) -> bool {
        self.device.software.get() == Some(&SoftwareType::Siw)
    }

    fn unsupported(&self) -> Option<Finding> {
        let (why, hint) = match () {
            () if self.device.role == Some(Role::Smi) => {
                ("serves only subnet management", "probe its parent")
            }
            () if self.device.raw_ethernet => {
                ("has no RoCE, as in switchdev mode", "probe one of its virtual functions")
            }
            () if self.port.link_layer.get() == Some(&LinkLayer::Unknown) => (
                "is neither InfiniBand nor Ethernet, and has no reliable connections",
                "test EFA with fi_pingpong",
            ),
            () => return None,
        };
        Some(Finding::unmet(Code::ProbeUnsupported, format!("{} {why}", self.name)).hint(hint))
    }

    /// Why no traffic can be tried on this port, if so.
    pub fn obstacle(&self, topology: &Topology) -> Option<Finding> {
        if let Some(finding) = self.unsupported() {
            return Some(finding);
        }
        if self.is_active() {
            return None;
        }
        let state = self.port.state.get()?;
        let physical = self.port.physical_state.get().map(|state| format!(" ({state})"));
        let message = format!("port {self} is {state}{}", physical.unwrap_or_default());
        let is_up = |name| topology.interfaces.get(name).and_then(|interface| interface.up.get());
        let hint = match &self.port.netdev {
            _ if self.is_infiniband() && *state != PortState::Down => {
                "the link is up, but no subnet manager has activated it; start one, such as opensm"
                    .to_owned()
            }
            Some(netdev) if self.device.is_iwarp() && *state == PortState::Init => {
                format!("give {netdev} an IPv4 address")
            }
            Some(netdev) if !self.is_infiniband() && is_up(netdev) == Some(&false) => {
                format!("bring {netdev} up: `interfaces: {{{netdev}: {{state: up}}}}`")
            }
            netdev => {
                netdev.as_ref().and_then(|own| topology.idle_bond(own)).unwrap_or_else(|| {
                    "it has no link; check the cable and the port at its other end".to_owned()
                })
            }
        };
        Some(Finding::unmet(Code::ProbePortDown, message).hint(hint))
    }
}

impl Display for Target<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.name, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples;
    use super::*;
    use crate::model::Seen;

    fn refusal(device: &str, port: Option<u32>) -> String {
        let selection = Selection { device: device.parse().ok(), port, gid_index: None };
        selection.targets(&samples::topology(&[], &[])).unwrap_err().hint.unwrap()
    }

    #[test]
    fn suggests_the_device_for_a_typo_or_an_interface() {
        assert_eq!(refusal("rdma_bb", None), "did you mean rdma_b? this host has: rdma_a, rdma_b");
        assert!(refusal("ethb", None).starts_with("did you mean rdma_b?"));
        assert_eq!(refusal("rdma_a", Some(2)), "its ports: 1");
    }

    fn obstacle(change: impl FnOnce(&mut Device)) -> Option<Finding> {
        let mut topology = samples::topology(&[], &[]);
        change(topology.devices.get_mut("rdma_a").unwrap());
        samples::targets(&topology)[0].obstacle(&topology)
    }

    #[test]
    fn an_infiniband_port_in_init_lacks_a_subnet_manager() {
        let finding = obstacle(|device| {
            let port = device.ports.get_mut(&1).unwrap();
            port.link_layer = Seen::Is(LinkLayer::Infiniband);
            port.state = Seen::Is(PortState::Init);
        });
        assert!(finding.unwrap().hint.unwrap().contains("subnet manager"));
    }

    #[test]
    fn what_carries_no_reliable_connection_is_unsupported_and_not_broken() {
        let efa = |device: &mut Device| {
            device.ports.get_mut(&1).unwrap().link_layer = Seen::Is(LinkLayer::Unknown)
        };
        for change in [
            efa,
            |device: &mut Device| device.raw_ethernet = true,
            |device: &mut Device| device.role = Some(Role::Smi),
        ] {
            assert_eq!(obstacle(change).unwrap().code, Code::ProbeUnsupported);
        }
        assert_eq!(obstacle(|device| device.iwarp = true), None);
    }
}
