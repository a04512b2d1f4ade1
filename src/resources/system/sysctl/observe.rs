//! Reading /proc/sys.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use crate::model::{Observing, PerInterface, Seen, SysctlName, Topology, text};
use crate::resources::common::declared::Declared;
use crate::resources::common::value::KernelValue;
use crate::sys::Host;

/// What decides which interface answers for an address, and which packets it takes.
pub const OF_INTERFACES: [&str; 5] =
    ["arp_ignore", "arp_announce", "arp_filter", "rp_filter", "accept_local"];

/// The neighbour table's limits, with the kernel's own values.
pub const OF_THE_HOST: [(&str, &str); 3] = [
    ("net.ipv4.neigh.default.gc_thresh1", "128"),
    ("net.ipv4.neigh.default.gc_thresh2", "512"),
    ("net.ipv4.neigh.default.gc_thresh3", "1024"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub values: BTreeMap<SysctlName, Seen<String>>,
    /// Of those that are not as declared: what stands in the way.
    pub obstacles: BTreeMap<SysctlName, Obstacle>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    NoFolder,
    NoFile {
        nearest: Option<String>,
    },
    IsFolder,
    ReadOnly,
    /// It is a command, such as vm.drop_caches.
    WriteOnly,
}

impl Observed {
    /// `net.ipv4.conf.INTERFACE.LEAF`, where the interface may be `all` or `default`.
    pub fn ipv4(&self, interface: &str, leaf: &str) -> Option<i64> {
        let name = SysctlName::of_interface("ipv4", interface, leaf).ok()?;
        self.values.get(&name)?.get()?.parse().ok()
    }
}

pub fn observe(
    host: &Host,
    declared: &[(SysctlName, Declared<KernelValue>)],
    observing: Observing<'_>,
) -> Observed {
    let mut observed = Observed::default();
    let mut others = Vec::new();
    for (name, wanted) in declared {
        let mut value = host.attribute(name.path());
        if !value.get().is_some_and(|live| wanted.value.is(live)) {
            // A capture seldom holds all of /proc/sys.
            if value == Seen::Absent && !host.is_live() {
                value = Seen::Unknown("the captured tree does not hold it".to_owned());
            } else if host.is_live() {
                observed.obstacles.extend(obstacle(host, name).map(|found| (name.clone(), found)));
            }
            others.extend(followers(name, observing.topology));
        }
        observed.values.insert(name.clone(), value);
    }
    if observing.everything {
        let interfaces = observing.topology.interfaces.keys().map(|name| name.as_str());
        for interface in interfaces.chain(["all", "default"]) {
            let names = OF_INTERFACES.map(|leaf| SysctlName::of_interface("ipv4", interface, leaf));
            others.extend(names.into_iter().flatten());
        }
        others.extend(OF_THE_HOST.iter().filter_map(|(name, _)| name.parse().ok()));
    }
    for name in others {
        if let found @ Seen::Is(_) = host.attribute(name.path()) {
            observed.values.entry(name).or_insert(found);
        }
    }
    observed
}

/// The sysctls that the kernel may overwrite when this one is written.
pub fn followers(name: &SysctlName, topology: &Topology) -> Vec<SysctlName> {
    let Some(parts) = name.per_interface() else { return Vec::new() };
    let spreads = match (parts.family, parts.table, parts.interface) {
        (_, "conf", "all") => {
            parts.leaf == "forwarding"
                || (parts.family == "ipv6"
                    && ["disable_ipv6", "addr_gen_mode", "ignore_routes_with_linkdown"]
                        .contains(&parts.leaf))
        }
        // These reach each interface on which nobody has set them.
        ("ipv4", _, "default") => {
            parts.leaf != "forwarding" && !parts.leaf.starts_with("gc_thresh")
        }
        _ => false,
    };
    if !spreads {
        return Vec::new();
    }
    let interfaces =
        ["default"].into_iter().chain(topology.interfaces.keys().map(|own| own.as_str()));
    let others = interfaces.filter(|interface| *interface != parts.interface);
    let redirects = ((parts.family, parts.leaf) == ("ipv4", "forwarding"))
        .then_some(PerInterface { leaf: "accept_redirects", ..parts });
    let all = others.map(|interface| PerInterface { interface, ..parts }).chain(redirects);
    all.filter_map(|follower| follower.name().ok()).collect()
}

fn obstacle(host: &Host, name: &SysctlName) -> Option<Obstacle> {
    let (folder, leaf) = name.split();
    match host.metadata(name.path()) {
        Seen::Is(metadata) if metadata.is_dir() => Some(Obstacle::IsFolder),
        Seen::Is(metadata) if metadata.mode() & 0o200 == 0 => Some(Obstacle::ReadOnly),
        Seen::Is(metadata) if metadata.mode() & 0o400 == 0 => Some(Obstacle::WriteOnly),
        Seen::Is(_) | Seen::Unknown(_) => None,
        Seen::Absent => Some(host.list(folder).ok().map_or(Obstacle::NoFolder, |files| {
            let alike = files.iter().filter(|file| strsim::osa_distance(leaf, file) <= 2);
            let nearest = text::nearest(leaf, alike.map(String::as_str));
            Obstacle::NoFile { nearest: nearest.map(str::to_owned) }
        })),
    }
}
