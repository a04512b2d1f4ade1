//! systemd's .network and .link files. Of each type, the first that matches an interface counts.

use super::{Found, any_matches, globs};
use crate::model::{Interface, InterfaceName, Pattern};
use crate::sys::drop_ins;

/// A line of `[Match]`.
pub(super) struct Condition<'a> {
    pub key: &'a str,
    pub is_inverted: bool,
    pub patterns: Vec<Pattern>,
}

impl Found<'_> {
    pub(super) fn networkd(&mut self) {
        let folders = drop_ins::systemd_folders("network");
        // The distribution's own files declare no MTU, and are many.
        let local = folders.get(..2).unwrap_or_default();
        for (ending, manager) in [(".network", "systemd-networkd"), (".link", "udev")] {
            let mut unclaimed: Vec<_> = self.topology.interfaces.iter().collect();
            for path in drop_ins::paths(self.host, local, ending) {
                let file = path.rsplit('/').next().unwrap_or_default();
                let beside: Vec<_> = local.iter().map(|root| format!("{root}/{file}.d")).collect();
                let paths = [vec![path.clone()], drop_ins::paths(self.host, &beside, ".conf")];
                let texts: Vec<_> =
                    paths.iter().flatten().map(|own| (own, self.text(own))).collect();
                let conditions = conditions(texts.iter().map(|(_, text)| text.as_str()));
                let declared = texts.iter().rev().find_map(|(own, text)| {
                    Some((*own, bytes(drop_ins::value(text, "Link", "MTUBytes")?)?))
                });
                let matching = unclaimed.extract_if(.., |(name, interface)| {
                    !conditions.is_empty()
                        && conditions.iter().all(|one| one.holds(name, interface) == Some(true))
                });
                for (name, _) in matching {
                    if let Some((own, mtu)) = declared {
                        self.add(name, manager, own, mtu);
                    }
                }
            }
        }
    }
}

pub(super) fn conditions<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<Condition<'a>> {
    let mut conditions: Vec<Condition<'_>> = Vec::new();
    let lines = texts.flat_map(drop_ins::assignments).filter(|&(section, ..)| section == "Match");
    for (_, key, value) in lines {
        if value.is_empty() {
            conditions.retain(|earlier| earlier.key != key);
            continue;
        }
        let value = match key.ends_with("MACAddress") {
            true => value.to_lowercase().replace('-', ":"),
            false => value.replace(['"', '\''], ""),
        };
        let is_inverted = value.starts_with('!');
        let patterns = globs(value.trim_start_matches('!').split_whitespace());
        match conditions.iter_mut().find(|one| (one.key, one.is_inverted) == (key, is_inverted)) {
            Some(earlier) => earlier.patterns.extend(patterns),
            None => conditions.push(Condition { key, is_inverted, patterns }),
        }
    }
    conditions
}

impl Condition<'_> {
    /// None if it cannot be judged here.
    pub fn holds(&self, name: &InterfaceName, interface: &Interface) -> Option<bool> {
        let matches = |value: Option<&str>| any_matches(&self.patterns, value);
        let link_type = match interface.link_type {
            Some(32) => Some("infiniband"),
            Some(1) if interface.kind.is_none() => Some("ether"),
            _ => interface.kind_name(),
        };
        let found = match self.key {
            "Name" | "OriginalName" => {
                matches(Some(name))
                    || interface.alternative_names.iter().any(|own| matches(Some(own)))
            }
            "MACAddress" => matches(interface.mac.as_deref()),
            // A member has its bond's address.
            "PermanentMACAddress"
                if interface.master.is_some() && !matches(interface.mac.as_deref()) =>
            {
                return None;
            }
            "PermanentMACAddress" => {
                interface.driver.is_some() && matches(interface.mac.as_deref())
            }
            // systemd asks ethtool, which also names the driver of a virtual link.
            "Driver" if interface.driver.is_none() => return None,
            "Driver" => matches(interface.driver.as_deref()),
            "Kind" => matches(interface.kind.as_deref()),
            // A virtual Ethernet link has the type `ether` or its kind. Others have names of their own.
            "Type"
                if interface.kind.is_some()
                    && !matches(link_type)
                    && (interface.link_type != Some(1) || matches(Some("ether"))) =>
            {
                return None;
            }
            "Type" => matches(link_type),
            "Path" => matches(interface.pci.as_ref().map(|pci| format!("pci-{pci}")).as_deref()),
            _ => return None,
        };
        Some(found != self.is_inverted)
    }
}

fn bytes(text: &str) -> Option<u32> {
    match text.strip_suffix('K') {
        Some(number) => number.parse::<u32>().ok()?.checked_mul(1024),
        None => text.parse().ok(),
    }
}
