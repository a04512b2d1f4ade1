//! The `devices` section.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Deserialize;

use super::expect::{self, Expect, PortExpect};
use super::{Lossless, Marking};
use crate::model::{
    Code, Device, DeviceName, Finding, Findings, KeyPath, LinkLayer, NamespaceName, Pattern,
    RdmaMtu, Role, Seen, SoftwareType, placeholders,
};
use crate::resources::common::any_of::{AnyOf, allows};
use crate::resources::common::function::{FunctionKind, Parents, Related};
use crate::resources::common::pattern::{HardwarePattern, describe, holds};
use crate::resources::common::reference::NameOrReference;
use crate::settings::list::ecn::Ecn;
use crate::settings::{Definition, with_settings};

/// By device name or, with `match` or `name`, by label.
pub type Spec = BTreeMap<String, Box<DeviceSpec>>;

const PLACEHOLDER: &str = "{netdev}";

with_settings! {
    device
    #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub struct DeviceSpec {
        /// Whether the device exists. The default is `present`.
        pub state: Option<State>,
        /// Makes it a software device, which is created if it is missing.
        #[serde(rename = "type")]
        pub software: Option<SoftwareType>,
        /// The interface of a software device: a name, a glob, or `{ref: label}`.
        pub netdev: Option<NameOrReference<Pattern>>,
        /// The device's name, if not the key; `{netdev}` stands for its interface, and `{index}` for its
        /// place in the entry. With `match`, it renames.
        pub name: Option<String>,
        /// Picks existing devices by their properties; the entry's key is then only a label.
        #[serde(rename = "match")]
        pub selector: Option<Box<Selector>>,
        /// Whether it is fine for nothing to match.
        pub optional: Option<bool>,
        /// Moves it, with its interface, to the network namespace that `ip netns` lists by this name.
        pub namespace: Option<NamespaceName>,
        /// The least RDMA MTU. The interface's MTU is raised as far as that takes.
        pub mtu: Option<RdmaMtu>,
        /// Sets PFC, DSCP, pause, the ToS and ECN so that they agree. `true` means priority 3 with
        /// DSCP 26, and CNPs on priority 6 with DSCP 48. `false` sets nothing.
        pub lossless: Option<Lossless>,
        /// That of its physical interfaces.
        pub ecn: Option<Box<Ecn>>,
        /// What is only checked.
        pub expect: Option<Box<Expect>>,
        /// Overrides for single ports, by number.
        pub ports: BTreeMap<u32, PortSpec>,
    }
}

with_settings! {
    port
    #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub struct PortSpec {
        /// The least RDMA MTU of this port.
        pub mtu: Option<RdmaMtu>,
        /// What is only checked of this port.
        pub expect: Option<PortExpect>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "DeviceState")]
pub enum State {
    #[default]
    Present,
    Absent,
    /// Cancels an entry of an earlier file.
    Ignore,
}

/// Globs, all of which must hold. Of a list, any one must.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "DeviceMatch")]
pub struct Selector {
    /// The name that it has once all renames are done.
    pub name: Option<AnyOf<Pattern>>,
    /// Such as mlx5_core, or rxe.
    pub driver: Option<AnyOf<Pattern>>,
    /// Such as 0000:5e:00.0. By itself it skips subfunctions and SMI devices.
    pub pci: Option<AnyOf<HardwarePattern>>,
    /// The node GUID.
    pub guid: Option<AnyOf<HardwarePattern>>,
    /// The interface of any of its ports: a name, a glob, or `{ref: label}`.
    pub netdev: Option<AnyOf<NameOrReference<Pattern>>>,
    /// That of any of its ports.
    pub link_layer: Option<AnyOf<LinkLayer>>,
    /// Its `board_id`, such as MT_0000000838.
    pub board: Option<AnyOf<Pattern>>,
    /// Its NUMA node.
    pub numa: Option<AnyOf<u32>>,
    /// The kind of its PCI function.
    pub function: Option<AnyOf<FunctionKind>>,
    /// The physical function of a virtual one: an interface's name, a PCI address or `{ref: label}`.
    pub parent: Parents,
    /// The number of a virtual function, from 0.
    pub vf: Option<AnyOf<u16>>,
}

impl Selector {
    pub fn matches(&self, name: &DeviceName, device: &Device, related: &Related) -> bool {
        let software = device.software.get().into_iter();
        let software = software.flat_map(|own| [own.to_string(), own.module().to_string()]);
        let mut drivers = software.chain(device.driver.clone());
        let has_layer =
            |layer| device.ports.values().any(|port| port.link_layer == Seen::Is(layer));
        holds(&self.name, Some(name))
            && (self.driver.is_none() || drivers.any(|driver| holds(&self.driver, Some(&driver))))
            && allows(&self.pci, |pattern| {
                pattern.matches(device.pci.as_deref())
                    && device.role.as_ref().is_none_or(|role| self.singles_out(role))
            })
            && allows(&self.guid, |pattern| pattern.matches(device.guid.get().map(String::as_str)))
            && (self.netdev.is_none()
                || device.known_by().any(|netdev| related.netdevs.contains(netdev)))
            && related.allows_function(device.pci.as_deref().filter(|_| device.role.is_none()))
            && allows(&self.link_layer, |&layer| has_layer(layer))
            && holds(&self.board, device.board.as_deref())
            && allows(&self.numa, |&node| device.numa == Seen::Is(node))
            && allows(&self.function, |&kind| {
                device.function.get().map(FunctionKind::of) == Some(kind)
            })
    }

    /// Whether it asks for such a device among those that share a PCI address. An SMI device has
    /// its parent's driver and GUID too.
    fn singles_out(&self, role: &Role) -> bool {
        let by_driver =
            self.driver.as_ref().is_some_and(|all| all.iter().all(|own| own.literal().is_some()));
        self.name.is_some()
            || (*role != Role::Smi
                && (by_driver
                    || self.function.is_some()
                    || self.guid.is_some()
                    || self.netdev.is_some()))
    }

    fn survives_rename(&self, has_index: bool) -> bool {
        self.name.is_none()
            && (has_index
                || self.pci.is_some()
                || self.guid.is_some()
                || self.netdev.is_some()
                || self.vf.is_some())
    }
}

impl Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, driver, pci, guid, netdev, link_layer, board, numa, function, parent, vf } =
            self;
        let fields = [
            describe("name", name),
            describe("driver", driver),
            describe("pci", pci),
            describe("guid", guid),
            describe("netdev", netdev),
            describe("link-layer", link_layer),
            describe("board", board),
            describe("numa", numa),
            describe("function", function),
            describe("parent", parent),
            describe("vf", vf),
        ];
        formatter.write_str(&fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl DeviceSpec {
    /// The settings that it declares, for the device or for any port.
    pub fn all_settings(&self) -> impl Iterator<Item = &'static Definition> {
        let of_ports = self.ports.values().flat_map(PortSpec::settings);
        self.settings().into_iter().chain(of_ports).map(|(setting, _)| setting)
    }

    pub fn marking(&self) -> Option<Marking> {
        self.lossless?.marking()
    }

    pub fn needs_roce(&self) -> bool {
        let of_port = |own: &PortSpec| own.roce.is_some() || own.traffic_class.is_some();
        let own = [self.roce.is_some(), self.traffic_class.is_some(), self.ecn.is_some()];
        own.contains(&true) || self.marking().is_some() || self.ports.values().any(of_port)
    }

    pub fn is(&self, state: State) -> bool {
        self.state.unwrap_or_default() == state
    }

    /// Whether the name differs from one interface to the next.
    pub fn names_each(&self) -> bool {
        self.names_after_netdev() || self.name.as_deref().is_some_and(placeholders::has_index)
    }

    pub fn names_after_netdev(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.contains(PLACEHOLDER))
    }

    pub fn renames(&self) -> bool {
        self.selector.is_some() && self.name.is_some()
    }

    /// The first field that holds `{index}`.
    pub fn indexed_field(&self) -> Option<&'static str> {
        let mut settings = self.settings().into_iter();
        let of_setting =
            settings.find(|(own, value)| own.template(value).is_some_and(placeholders::has_index));
        let is_named = self.name.as_deref().is_some_and(placeholders::has_index);
        is_named.then_some("name").or(of_setting.map(|(own, _)| own.key))
    }

    /// The name that it gives to its device with this index. None if that takes an index, and
    /// there is none.
    pub fn name_at(
        &self,
        label: &str,
        netdev: &str,
        index: Option<usize>,
    ) -> Option<Result<DeviceName, String>> {
        let Some(name) = &self.name else { return Some(DeviceName::chosen(label)) };
        let name = placeholders::with_any_index(name, index)?;
        Some(name.and_then(|name| DeviceName::chosen(&name.replace(PLACEHOLDER, netdev))))
    }

    pub fn least_mtu(&self, key: &KeyPath, port: u32) -> Option<(RdmaMtu, KeyPath)> {
        let of_port = self
            .ports
            .get(&port)
            .and_then(|spec| spec.mtu)
            .map(|mtu| (mtu, key.join("ports").join(port).join("mtu")));
        of_port.or_else(|| Some((self.mtu?, key.join("mtu"))))
    }
}

pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut errors = Findings::default();
    for (label, entry) in spec.iter().filter(|(_, entry)| !entry.is(State::Ignore)) {
        let key = KeyPath::new("devices").join(label);
        errors.extend(invalid_name(label, entry, &key));
        if entry.is(State::Present) {
            errors.extend(invalid_shape(label, entry, &key));
            errors.extend(expect::validate(&key, entry));
            errors.extend(entry.marking().and_then(|own| own.validate(&key.join("lossless"))));
            errors.extend(
                entry
                    .description
                    .as_ref()
                    .and_then(|own| Some(own.validate()?.at(key.join("description")))),
            );
        }
        if entry.selector.as_ref().is_some_and(|selector| selector.to_string().is_empty()) {
            let finding = Finding::error(
                Code::EmptyMatch,
                format!("the `match` of {label} has no condition"),
            )
            .at(key.join("match"));
            errors.push(finding.hint("to pick every device, write `match: {name: \"*\"}`"));
        }
    }
    errors.into_vec()
}

fn invalid_name(label: &str, entry: &DeviceSpec, key: &KeyPath) -> Option<Finding> {
    let refusal = match (&entry.name, &entry.selector) {
        (None, Some(_)) => None,
        // Someone else may have given a device any name, and it must be possible to delete it.
        (None, None) if entry.is(State::Absent) && !label.contains(['*', '?']) => {
            label.parse::<DeviceName>().err()
        }
        _ => entry.name_at(label, "x", Some(0))?.err(),
    }?;
    let (cause, hint) =
        refusal.rsplit_once("; ").unwrap_or((&refusal, "use the name that `rdma link` shows"));
    let hint = if label.contains(['*', '?']) {
        "a key cannot be a glob; use `match: {name: ...}`"
    } else {
        hint
    };
    Some(Finding::error(Code::InvalidName, cause).at(key.join("name")).hint(hint))
}

fn invalid_shape(label: &str, entry: &DeviceSpec, key: &KeyPath) -> Option<Finding> {
    let (field, fault, hint) = match (entry.software, &entry.netdev, &entry.selector, &entry.name) {
        (Some(_), _, Some(_), _) => (
            "match",
            "has both `type` and `match`",
            "`type` creates devices and `match` picks existing ones; use two entries",
        ),
        (Some(_), ..) if entry.namespace.is_some() => (
            "namespace",
            "is a software device, which Linux cannot move to a namespace",
            "run rdmactl in that namespace, with `ip netns exec`",
        ),
        (Some(_), None, ..) => (
            "type",
            "has a `type` but no `netdev`",
            "name the interface that carries it, such as `netdev: eth0`",
        ),
        (None, Some(_), ..) => (
            "netdev",
            "has a `netdev` but no `type`",
            "add `type: rxe` to create a device, or use `match: {netdev: ...}` to pick one",
        ),
        (None, _, selector, Some(name)) if name != label || selector.is_some() => {
            if selector
                .as_ref()
                .is_some_and(|own| own.survives_rename(placeholders::has_index(name)))
            {
                return None;
            }
            (
                "name",
                "renames a device, so it must match on `pci`, `guid`, `netdev` or `vf`",
                "add such a `match`, or put `{index}` in the name. Do not match on `name`: after the rename, the old name no longer matches",
            )
        }
        _ => return None,
    };
    Some(
        Finding::error(Code::InvalidEntry, format!("entry `{label}` {fault}"))
            .at(key.join(field))
            .hint(hint),
    )
}
