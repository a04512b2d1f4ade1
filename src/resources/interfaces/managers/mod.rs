//! The MTUs that network managers declare, and put back whenever they configure a link again.
//! `running` has what they remove, and `names` how they take a rename.

mod names;
mod netplan;
mod networkd;
mod profiles;
mod running;
mod simple;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::names::{name_matches, warn_of_renames};
pub use self::running::Running;
use super::Wanted;
use crate::model::{Code, Draft, Finding, InterfaceName, Kind, Pattern, Topology};
use crate::sys::Host;

pub type Observed = BTreeMap<InterfaceName, Vec<ManagedMtu>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManagedMtu {
    /// netplan, systemd-networkd, udev, NetworkManager, ifupdown or ifcfg.
    pub manager: String,
    pub file: String,
    pub mtu: u32,
}

/// Files that cannot be read or understood are skipped: this only feeds warnings.
pub fn observe(host: &Host, topology: &Topology) -> Observed {
    let mut found = Found { host, topology, observed: Observed::new() };
    found.netplan();
    found.networkd();
    found.network_manager();
    found.ifupdown();
    found.ifcfg();
    found.observed
}

pub fn warn_of_conflicts<Op>(wanted: &Wanted, observed: &Observed, draft: &mut Draft<Op>) {
    for (name, declarations) in observed {
        let Some(own) = wanted.get(name) else { continue };
        let Some(ours) = own.mtu.as_ref().or(own.least_mtu.as_ref()) else { continue };
        let is_fine = |mtu| mtu == ours.value || (own.mtu.is_none() && mtu > ours.value);
        for ManagedMtu { manager, file, mtu } in declarations {
            if !is_fine(*mtu) {
                let message = format!(
                    "{file} declares an MTU of {mtu} for {name}, and {manager} will put that back"
                );
                let finding = Finding::warning(Code::MtuManagedElsewhere, message)
                    .hint(format!("declare {} there too, or take the MTU out of it", ours.value));
                draft.add_finding(finding.on(Kind::Interface.id(name)).at(ours.key.clone()));
            }
        }
    }
}

struct Found<'a> {
    host: &'a Host,
    topology: &'a Topology,
    observed: Observed,
}

impl Found<'_> {
    fn text(&self, path: &str) -> String {
        text(self.host, path)
    }

    fn add(&mut self, interface: &str, manager: &str, file: &str, mtu: u32) {
        // Zero leaves the MTU alone.
        // A file that netplan made says nothing new.
        if let Some((name, _)) = self.topology.interface(interface)
            && mtu != 0
            && !(is_from_netplan(file) && self.observed.contains_key(name))
        {
            let declared = ManagedMtu { manager: manager.to_owned(), file: file.to_owned(), mtu };
            self.observed.entry(name.clone()).or_default().push(declared);
        }
    }
}

fn is_from_netplan(file: &str) -> bool {
    file.starts_with("/run/") && file.contains("netplan-")
}

fn text(host: &Host, path: &str) -> String {
    String::from_utf8_lossy(&host.bytes(path, 1 << 20).ok().unwrap_or_default()).into_owned()
}

fn globs<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Pattern> {
    words.filter_map(|word| word.parse().ok()).collect()
}

fn any_matches(patterns: &[Pattern], value: Option<&str>) -> bool {
    value.is_some_and(|value| patterns.iter().any(|pattern| pattern.matches(value)))
}
