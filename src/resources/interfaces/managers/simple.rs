//! The MTUs in the files of NetworkManager, ifupdown and the network scripts.

use super::{Found, any_matches, globs, profiles};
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
            let (named, mac) =
                (profile.value("connection", "interface-name"), of_link("mac-address"));
            let lists = ["interface-name", "driver", "path", "kernel-command-line"]
                .map(|key| profile.value("match", key));
            let starts = profile.value("connection", "autoconnect").and_then(scalar::boolean);
            if starts == Some(false) || [named, mac].iter().chain(&lists).all(Option::is_none) {
                continue;
            }
            let command_line = self.text("/proc/cmdline");
            for (name, interface) in &self.topology.interfaces {
                let path = interface.pci.as_ref().map(|own| format!("pci-{own}"));
                let values = [
                    vec![name.as_str()],
                    Vec::from_iter(interface.driver.as_deref()),
                    Vec::from_iter(path.as_deref()),
                    command_line
                        .split_whitespace()
                        .flat_map(|own| [own, own.split('=').next().unwrap_or(own)])
                        .collect(),
                ];
                if named.is_none_or(|own| own == name.as_str())
                    && mac.is_none_or(|mac| has_address(interface, mac))
                    && lists
                        .iter()
                        .zip(&values)
                        .all(|(list, own)| list.is_none_or(|list| is_matched(list, own)))
                {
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

/// A list of `[match]`: each item with `&` or `!` must hold, and one of the others if there are any.
fn is_matched(list: &str, values: &[&str]) -> bool {
    let holds = |item: &str| {
        let item = item.trim_start_matches(['&', '|']);
        let patterns = globs(std::iter::once(item.trim_start_matches('!')));
        values.iter().any(|own| any_matches(&patterns, Some(own))) != item.starts_with('!')
    };
    let items = list.split(';').map(str::trim).filter(|own| !own.is_empty());
    let (mandatory, optional): (Vec<_>, Vec<_>) =
        items.partition(|own| own.starts_with(['&', '!']));
    mandatory.into_iter().all(holds) && (optional.is_empty() || optional.into_iter().any(holds))
}

/// A VLAN or a bond has its hardware's address too.
fn has_address(interface: &Interface, mac: &str) -> bool {
    interface.driver.is_some()
        && interface.mac.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(mac))
}
