//! netplan's YAML, in which later files amend earlier ones.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Found, any_matches, globs};
use crate::sys::drop_ins;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    network: Network,
}

/// A `renderer` may stand among the definitions.
type Definitions = BTreeMap<String, serde_yaml::Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Network {
    ethernets: Definitions,
    bonds: Definitions,
    bridges: Definitions,
    vlans: Definitions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Definition {
    /// A number, perhaps in quotes.
    mtu: Option<serde_yaml::Value>,
    set_name: Option<String>,
    r#match: Option<Match>,
    #[serde(skip)]
    file: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Match {
    name: Option<String>,
    macaddress: Option<String>,
    /// One glob, or a list.
    driver: Option<serde_yaml::Value>,
}

impl Found<'_> {
    pub(super) fn netplan(&mut self) {
        let mut merged = BTreeMap::<String, Definition>::new();
        let folders = ["/run/netplan", "/etc/netplan", "/lib/netplan"];
        for path in drop_ins::paths(self.host, &folders, ".yaml") {
            let Ok(Document { network }) = serde_yaml::from_str(&self.text(&path)) else {
                continue;
            };
            let Network { ethernets, bonds, bridges, vlans } = network;
            for (id, later) in [ethernets, bonds, bridges, vlans].into_iter().flatten() {
                let Ok(later) = Definition::deserialize(later) else { continue };
                let earlier = merged.entry(id).or_default();
                if later.mtu.is_some() {
                    (earlier.mtu, earlier.file) = (later.mtu, path.clone());
                }
                earlier.set_name = later.set_name.or(earlier.set_name.take());
                earlier.r#match = later.r#match.or(earlier.r#match.take());
            }
        }
        for (id, definition) in &merged {
            let number = |own: &serde_yaml::Value| match own.as_str() {
                Some(quoted) => quoted.parse().ok(),
                None => own.as_u64()?.try_into().ok(),
            };
            let Some(mtu) = definition.mtu.as_ref().and_then(number) else { continue };
            for name in self.defined_by(id, definition) {
                self.add(&name, "netplan", &definition.file, mtu);
            }
        }
    }

    fn defined_by(&self, id: &str, definition: &Definition) -> Vec<String> {
        let renamed = definition.set_name.as_ref();
        if let Some(name) = renamed.filter(|name| self.topology.interface(name).is_some()) {
            return vec![name.clone()];
        }
        let Some(Match { name, macaddress, driver }) = &definition.r#match else {
            return vec![id.to_owned()];
        };
        let names = globs(name.as_deref().into_iter());
        let listed = driver.iter().flat_map(|driver| driver.as_sequence().into_iter().flatten());
        let drivers = globs(driver.iter().chain(listed).filter_map(serde_yaml::Value::as_str));
        // A VLAN or a bond has its hardware's address too.
        let physical = self.topology.interfaces.iter().filter(|(_, interface)| {
            !["vlan", "bond", "bridge"].iter().any(|kind| interface.is(kind))
        });
        let matching = physical.filter(|(own, interface)| {
            (name.is_none() || any_matches(&names, Some(own)))
                && (driver.is_none() || any_matches(&drivers, interface.driver.as_deref()))
                && macaddress.as_ref().is_none_or(|mac| Some(mac.to_lowercase()) == interface.mac)
        });
        matching.map(|(own, _)| own.to_string()).collect()
    }
}
