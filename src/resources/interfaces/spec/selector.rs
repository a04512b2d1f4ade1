//! An interface's `match`.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Interface, InterfaceName, Pattern, Role, Topology};
use crate::resources::common::any_of::{AnyOf, allows};
use crate::resources::common::function::{FunctionKind, Parents, Related};
use crate::resources::common::pattern::{HardwarePattern, describe, holds};
use crate::resources::common::reference::NameOrReference;

/// Globs, all of which must hold. Of a list, any one must.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "InterfaceMatch")]
pub struct Selector {
    /// The name once all renames are done, or an alternative name.
    pub name: Option<AnyOf<Pattern>>,
    /// The permanent address, where there is one.
    pub mac: Option<AnyOf<HardwarePattern>>,
    /// Such as mlx5_core.
    pub driver: Option<AnyOf<Pattern>>,
    /// Such as 0000:3b:00.0. By itself it skips representors and subfunctions.
    pub pci: Option<AnyOf<HardwarePattern>>,
    /// Such as vlan, bond, veth, physical or loopback.
    pub kind: Option<AnyOf<Pattern>>,
    /// The RDMA device that it carries: a name, a glob, or `{ref: label}` for a key under `devices`.
    pub device: Option<AnyOf<NameOrReference<Pattern>>>,
    /// The kind of its PCI function. A representor or a partition has none.
    pub function: Option<AnyOf<FunctionKind>>,
    /// The physical function of a virtual one: an interface's name, a PCI address or `{ref: label}`.
    pub parent: Parents,
    /// The number of a virtual function, from 0.
    pub vf: Option<AnyOf<u16>>,
}

impl Selector {
    /// Asks all but `device`.
    pub fn matches(
        &self,
        name: &InterfaceName,
        interface: &Interface,
        (topology, related): (&Topology, &Related),
    ) -> bool {
        let function = || function_of(interface, topology);
        let others = interface.alternative_names.iter().map(String::as_str);
        let mut names = std::iter::once(name.as_str()).chain(others);
        names.any(|name| holds(&self.name, Some(name)))
            && holds(&self.driver, interface.driver.as_deref())
            && holds(&self.kind, interface.kind_name())
            && allows(&self.mac, |pattern| pattern.matches(interface.mac.as_deref()))
            && allows(&self.pci, |pattern| {
                pattern.matches(interface.pci.as_deref())
                    && (interface.role.is_none() || self.singles_out(interface))
            })
            && allows(&self.function, |&kind| function() == Some(kind))
            && related.allows_function(interface.pci.as_deref())
            && (related.functions.is_none() || function() == Some(FunctionKind::Virtual))
    }

    /// Whether it asks for this one among those that share a PCI address.
    fn singles_out(&self, interface: &Interface) -> bool {
        let mut drivers = self.driver.iter().flat_map(|own| own.iter());
        let by_driver = !interface.is_representor()
            && drivers.any(|own| {
                own.literal().is_some_and(|own| interface.driver.as_deref() == Some(own))
            });
        self.name.is_some()
            || self.mac.is_some()
            || self.device.is_some()
            || self.function.is_some()
            || by_driver
    }

    /// Whether it could match an interface that this function is yet to get.
    pub fn allows_hardware(&self, pci: Option<&str>, driver: Option<&str>) -> bool {
        holds(&self.driver, driver) && allows(&self.pci, |own| own.matches(pci))
    }

    pub fn asks_of_functions(&self) -> bool {
        self.function.is_some() || self.parent.is_some() || self.vf.is_some()
    }
}

fn function_of(interface: &Interface, topology: &Topology) -> Option<FunctionKind> {
    let adapter =
        topology.adapter(interface.pci.as_ref().filter(|_| interface.parent.is_none())?)?;
    match (&interface.role, &adapter.vf) {
        (Some(Role::Subfunction(_)), _) => Some(FunctionKind::Subfunction),
        (Some(_), _) => None,
        (None, Some(_)) => Some(FunctionKind::Virtual),
        (None, None) => Some(FunctionKind::Physical),
    }
}

impl Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, mac, driver, pci, kind, device, function, parent, vf } = self;
        let fields = [
            describe("name", name),
            describe("mac", mac),
            describe("driver", driver),
            describe("pci", pci),
            describe("kind", kind),
            describe("device", device),
            describe("function", function),
            describe("parent", parent),
            describe("vf", vf),
        ];
        formatter.write_str(&fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
