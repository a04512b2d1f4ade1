//! The MTUs in the files of NetworkManager, ifupdown and the network scripts.

use super::{Found, any_matches, profiles};
use crate::model::{Interface, scalar};
use crate::sys::drop_ins;

impl Found<'_> {
    pub(super) fn network_manager(&mut self) {
        for profile in profiles::keyfiles(self.host) {
            let of_link = |key| {
                let sections = ["ethernet", "802-3-ethernet", "infiniband"];
                sections.into_iter().find_map(|section| profile.value(section, key))
            };
            let Some(Ok(mtu)) = of_link("mtu").map(str::parse) else { continue };
            let (names, mac) = (profile.names(), of_link("mac-address"));
            let starts = profile.value("connection", "autoconnect").and_then(scalar::boolean);
            if starts == Some(false) || (names.is_none() && mac.is_none()) {
                continue;
            }
            for (name, interface) in &self.topology.interfaces {
                let is_named = names.as_ref().is_none_or(|[included, excluded]| {
                    (included.is_empty() || any_matches(included, Some(name)))
                        && !any_matches(excluded, Some(name))
                });
                if is_named && mac.is_none_or(|mac| has_address(interface, mac)) {
                    self.add(name, "NetworkManager", &profile.path, mtu);
                }
            }
        }
    }

    pub(super) fn ifupdown(&mut self) {
        let included = drop_ins::paths(self.host, &["/etc/network/interfaces.d"], "");
        for path in std::iter::once("/etc/network/interfaces".to_owned()).chain(included) {
            let mut stanza = None;
            for line in self.text(&path).lines() {
                let mut words = line.split_whitespace();
                match (words.next(), words.next(), stanza) {
                    (Some("iface"), name, _) => stanza = name,
                    (Some("mtu"), Some(mtu), Some(name)) => {
                        self.add(name, "ifupdown", &path, mtu.parse().unwrap_or(0));
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) fn ifcfg(&mut self) {
        let folders = ["/etc/sysconfig/network-scripts", "/etc/sysconfig/network"];
        for script in folders.iter().flat_map(|folder| profiles::scripts(self.host, folder)) {
            let Some(Ok(mtu)) = script.variable("MTU").map(|own| own.parse()) else { continue };
            // SUSE has the second.
            let [on_boot, mode] =
                ["ONBOOT", "STARTMODE"].map(|own| script.variable(own).unwrap_or_default());
            if scalar::boolean(&on_boot) == Some(false)
                || ["off", "manual"].contains(&mode.as_str())
            {
                continue;
            }
            let name = script.variable("DEVICE").or_else(|| match script.variable("HWADDR") {
                Some(mac) => {
                    let mut interfaces = self.topology.interfaces.iter();
                    interfaces
                        .find(|(_, own)| has_address(own, &mac))
                        .map(|(name, _)| name.to_string())
                }
                None => script.path.rsplit_once("/ifcfg-").map(|(_, own)| own.to_owned()),
            });
            if let Some(name) = name {
                self.add(&name, "ifcfg", &script.path, mtu);
            }
        }
    }
}

/// A VLAN or a bond has its hardware's address too.
fn has_address(interface: &Interface, mac: &str) -> bool {
    interface.driver.is_some()
        && interface.mac.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(mac))
}
