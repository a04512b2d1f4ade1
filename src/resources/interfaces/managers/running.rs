//! The network managers that run now, and what they remove whenever they configure a link.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Code, Draft, Finding, InterfaceName, KeyPath, Kind, Moves, Topology, scalar};
use crate::resources::interfaces::{Wanted, WantedInterface};
use crate::sys::{Host, drop_ins, namespaces, service};

pub(super) const FOREIGN_RULES: &str = "ManageForeignRoutingPolicyRules";
const FOREIGN_ROUTES: &str = "ManageForeignRoutes";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Running {
    links: BTreeMap<InterfaceName, Manager>,
    /// systemd-networkd has a link, and so deletes all rules that it does not know.
    removes_rules: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Manager {
    Networkd { file: String, removes_addresses: bool, removes_routes: bool },
    NetworkManager,
}

impl Running {
    /// Both keep a file for each link under /run, by its index.
    pub fn observe(host: &Host, topology: &Topology) -> Self {
        let mut found = Self::default();
        let [networkd, network_manager] = which_run(host);
        if !(networkd || network_manager) {
            return found;
        }
        for (name, index) in
            topology.interfaces.iter().filter_map(|(name, own)| Some((name, own.index?)))
        {
            let state = || host.text(format!("/run/NetworkManager/devices/{index}")).ok();
            let of_network_manager = network_manager.then(state).flatten().unwrap_or_default();
            if let Some(file) = networkd.then(|| network_file(host, index)).flatten() {
                let own_name = file.rsplit('/').next().unwrap_or(&file);
                let text = with_drop_ins(host, &drop_ins::systemd_folders("network"), own_name);
                let keeps =
                    drop_ins::value(&text, "Network", "KeepConfiguration").unwrap_or_default();
                let manager = Manager::Networkd {
                    file,
                    removes_addresses: scalar::boolean(keeps) != Some(true) && keeps != "static",
                    removes_routes: removes(host, &text, FOREIGN_ROUTES),
                };
                found.removes_rules |= removes(host, &text, FOREIGN_RULES);
                found.links.insert(name.clone(), manager);
            } else if drop_ins::value(&of_network_manager, "device", "managed") == Some("true")
                && !is_only_watched(host, &of_network_manager)
            {
                found.links.insert(name.clone(), Manager::NetworkManager);
            }
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn follow(&mut self, moves: &Moves) {
        moves.keys(&mut self.links, Moves::interface);
    }

    pub fn warn<Op>(&self, wanted: &Wanted, draft: &mut Draft<Op>) {
        let mut warn = |name: &InterfaceName, key: &KeyPath, message: String, hint: String| {
            let finding = Finding::warning(Code::ManagedElsewhere, message).hint(hint);
            draft.add_finding(finding.on(Kind::Interface.id(name)).at(key.clone()));
        };
        for (name, manager) in &self.links {
            if let Some((key, message, hint)) =
                wanted.get(name).and_then(|own| manager.loss(name, own))
            {
                warn(name, key, message, hint);
            }
        }
        let first =
            wanted.iter().find_map(|(name, own)| Some((name, own.source_routing.as_ref()?)));
        if self.removes_rules
            && let Some((name, source)) = first
        {
            let message = "systemd-networkd deletes the rules of `source-routing` whenever it configures any link";
            let hint = format!(
                "set {FOREIGN_RULES}=no under [Network] in /etc/systemd/networkd.conf, and restart it"
            );
            warn(name, &source.key, message.to_owned(), hint);
        }
    }
}

impl Manager {
    fn name(&self) -> &'static str {
        match self {
            Self::Networkd { file, .. } if file.contains("-netplan-") => {
                "systemd-networkd, for netplan,"
            }
            Self::Networkd { .. } => "systemd-networkd",
            Self::NetworkManager => "NetworkManager",
        }
    }

    /// What it would remove of what is declared, with a hint.
    fn loss<'a>(
        &self,
        name: &InterfaceName,
        own: &'a WantedInterface,
    ) -> Option<(&'a KeyPath, String, String)> {
        let of_addresses = own.addresses.first().map(|own| (&own.key, "addresses"));
        let routes = own.routes.first().map(|own| &own.key);
        let of_routes =
            routes.or(own.source_routing.as_ref().map(|own| &own.key)).map(|key| (key, "routes"));
        let ((key, what), hint) = match self {
            Self::Networkd { file, removes_addresses, removes_routes } => {
                let lost = of_addresses
                    .filter(|_| *removes_addresses)
                    .or(of_routes.filter(|_| *removes_routes))?;
                let hint = match file.contains("-netplan-") {
                    true => format!(
                        "take {name} out of netplan, or give it `critical: true` there, which sets KeepConfiguration"
                    ),
                    false => format!(
                        "set KeepConfiguration=yes under [Network] in {file}, or Unmanaged=yes under [Link]"
                    ),
                };
                (lost, hint)
            }
            Self::NetworkManager => (
                of_addresses.or(of_routes)?,
                format!(
                    "set unmanaged-devices=interface-name:{name} under [keyfile] in a file in /etc/NetworkManager/conf.d, and reload it"
                ),
            ),
        };
        let message = format!(
            "{} manages {name}, and removes the declared {what} whenever it configures it again",
            self.name()
        );
        Some((key, message, hint))
    }
}

/// Whether systemd-networkd and NetworkManager run in this network namespace.
pub(super) fn which_run(host: &Host) -> [bool; 2] {
    ["systemd-networkd.service", "NetworkManager.service"]
        .map(|unit| service::is_running(host, unit) && !namespaces::is_own_secondary(host))
}

/// Whether networkd deletes the routes or rules of others, as it applies this `.network` file.
pub(super) fn removes(host: &Host, network: &str, setting: &str) -> bool {
    let config = with_drop_ins(host, &drop_ins::systemd_folders(""), "networkd.conf");
    let value = |text, key| drop_ins::value(text, "Network", key).and_then(scalar::boolean);
    value(network, "KeepConfiguration") != Some(true) && value(&config, setting) != Some(false)
}

/// The file with which systemd-networkd has configured a link.
pub(super) fn network_file(host: &Host, index: u32) -> Option<String> {
    let state = host.text(format!("/run/systemd/netif/links/{index}")).ok()?;
    let value = |key| drop_ins::value(&state, "", key);
    let file = value("NETWORK_FILE").filter(|_| value("ADMIN_STATE") != Some("unmanaged"))?;
    Some(file.trim_matches('"').to_owned())
}

/// For a link that someone else has set up, NetworkManager makes a profile that changes nothing.
fn is_only_watched(host: &Host, state: &str) -> bool {
    let Some(uuid) = drop_ins::value(state, "device", "connection-uuid") else { return false };
    let profiles =
        drop_ins::paths(host, &["/run/NetworkManager/system-connections"], ".nmconnection");
    profiles.into_iter().filter_map(|path| host.text(path).ok()).any(|text| {
        drop_ins::value(&text, "connection", "uuid") == Some(uuid)
            && drop_ins::value(&text, ".nmmeta", "external") == Some("true")
    })
}

/// The strongest file of this name, and then its drop-ins, with continued lines joined.
pub(super) fn with_drop_ins(host: &Host, folders: &[String], name: &str) -> String {
    let main = folders.iter().find_map(|folder| host.text(format!("{folder}/{name}")).ok());
    let beside: Vec<_> = folders.iter().map(|folder| format!("{folder}/{name}.d")).collect();
    let others =
        drop_ins::paths(host, &beside, ".conf").into_iter().filter_map(|path| host.text(path).ok());
    let texts = Vec::from_iter(main.into_iter().chain(others));
    let lines = texts.iter().flat_map(|text| drop_ins::lines(text));
    Vec::from_iter(lines).join("\n").replace("\\\n", " ")
}
