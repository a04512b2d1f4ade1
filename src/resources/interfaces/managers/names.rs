//! Where the running managers go by a link's name, so that a rename changes what they do with it.

use std::collections::BTreeMap;

use super::networkd::{self, Condition};
use super::running::{FOREIGN_RULES, network_file, removes, which_run, with_drop_ins};
use super::{any_matches, globs, profiles};
use crate::model::{
    Code, Draft, Finding, Interface, InterfaceName, Kind, NameMatch, NameMatches, Topology, scalar,
};
use crate::resources::interfaces::links::Changes;
use crate::sys::{Host, drop_ins};

const NETWORK_MANAGER: &str = "NetworkManager";

pub fn name_matches(host: &Host, topology: &Topology) -> NameMatches {
    let mut found = NameMatches::new();
    let mut add = |of_link: &dyn Fn(&InterfaceName, &Interface) -> Option<NameMatch>| {
        for (name, interface) in &topology.interfaces {
            if let Some(own) = of_link(name, interface) {
                found.entry(name.clone()).or_default().push(own);
            }
        }
    };
    let [networkd, network_manager] = which_run(host);
    if networkd {
        let folders = drop_ins::systemd_folders("network");
        let in_use = BTreeMap::from_iter(
            topology
                .interfaces
                .iter()
                .filter_map(|(name, own)| Some((name.clone(), network_file(host, own.index?)?))),
        );
        for file in drop_ins::paths(host, &folders, ".network") {
            let own_name = file.rsplit('/').next().unwrap_or_default();
            let text = with_drop_ins(host, &folders, own_name);
            let conditions = networkd::conditions(std::iter::once(text.as_str()));
            let removes_rules = removes(host, &text, FOREIGN_RULES)
                && drop_ins::value(&text, "Link", "Unmanaged").and_then(scalar::boolean)
                    != Some(true);
            add(&|name, interface| {
                let is_in_use =
                    in_use.get(name).map(|own| own.rsplit('/').next() == Some(own_name));
                let found = of_network(&file, &conditions, (name, interface), is_in_use)?;
                Some(NameMatch { removes_rules, ..found })
            });
        }
    }
    if network_manager {
        for list in device_lists(host) {
            add(&|_, interface| Some(list.of_link(interface)));
        }
        for profile in profiles(host) {
            add(&|_, _| Some(profile.clone()));
        }
    }
    found
}

pub fn warn_of_renames<Op>(changes: &Changes, matches: &NameMatches, draft: &mut Draft<Op>) {
    for (present, to) in &changes.renames {
        let all = matches.get(&to.value).map_or(&[][..], Vec::as_slice);
        if let Some(changed) = NameMatch::changed_by(all, present, &to.value) {
            let cause = changed.describe(present, &to.value);
            let message = format!("{cause}, so the rename changes what it does with the link");
            let finding = Finding::warning(Code::ManagedElsewhere, message)
                .hint("match the link there by its MAC address or its path, or give both names");
            draft.add_finding(finding.on(Kind::Interface.id(&to.value)).at(to.key.clone()));
        }
    }
}

/// None if the file is not for this link, whatever its name. Where networkd has configured the
/// link, `is_in_use` says whether it took this file, and that beats our own reading.
fn of_network(
    file: &str,
    conditions: &[Condition<'_>],
    (name, interface): (&InterfaceName, &Interface),
    is_in_use: Option<bool>,
) -> Option<NameMatch> {
    let (on_name, others): (Vec<_>, Vec<_>) = conditions.iter().partition(|own| own.key == "Name");
    let others = Vec::from_iter(others.iter().map(|own| own.holds(name, interface)));
    let list = |is_inverted| on_name.iter().find(|own| own.is_inverted == is_inverted);
    // Alternative names count too, and outlast a rename.
    let lists_alternative = |own: &&&Condition<'_>| {
        interface.alternative_names.iter().any(|name| any_matches(&own.patterns, Some(name)))
    };
    let is_excluded =
        others.contains(&Some(false)) || list(true).filter(lists_alternative).is_some();
    (is_in_use == Some(true) || (!conditions.is_empty() && !is_excluded)).then(|| NameMatch {
        manager: "systemd-networkd".to_owned(),
        file: file.to_owned(),
        any_of: list(false).filter(|own| !lists_alternative(own)).map(|own| own.patterns.clone()),
        none_of: list(true).map(|own| own.patterns.clone()).unwrap_or_default(),
        is_final: is_in_use.unwrap_or(!others.contains(&None)),
        removes_rules: false,
    })
}

/// A value in NetworkManager's "device list format".
#[derive(Default)]
struct DeviceList {
    file: String,
    items: Vec<String>,
    is_unmanaged: bool,
}

/// `unmanaged-devices`, and then each `match-device` of a section that says `managed`.
fn device_lists(host: &Host) -> Vec<DeviceList> {
    let in_folder =
        |root| drop_ins::paths(host, &[format!("{root}/NetworkManager/conf.d")], ".conf");
    let main = vec!["/etc/NetworkManager/NetworkManager.conf".to_owned()];
    let mut unmanaged = DeviceList { is_unmanaged: true, ..DeviceList::default() };
    let mut others = Vec::new();
    for file in [in_folder("/usr/lib"), in_folder("/run"), main, in_folder("/etc")].concat() {
        let text = host.text(&file).ok().unwrap_or_default();
        for (section, key, value) in drop_ins::assignments(&text) {
            let items = value.split([',', ';']).map(str::trim).filter(|own| !own.is_empty());
            let items = items.map(str::to_owned);
            match (section, key) {
                ("keyfile", "unmanaged-devices") => unmanaged.items = items.collect(),
                ("keyfile", "unmanaged-devices+") => unmanaged.items.extend(items),
                (_, "match-device") if drop_ins::value(&text, section, "managed").is_some() => {
                    others.push(DeviceList {
                        file: file.clone(),
                        items: items.collect(),
                        is_unmanaged: false,
                    });
                    continue;
                }
                _ => continue,
            }
            unmanaged.file.clone_from(&file);
        }
    }
    others.insert(0, unmanaged);
    others.retain(|own| !own.items.is_empty());
    others
}

impl DeviceList {
    fn of_link(&self, interface: &Interface) -> NameMatch {
        let names = |item: &'_ str| match item.split_once(':') {
            Some(("interface-name", name)) => Some(name.trim_start_matches(['=', '~']).to_owned()),
            Some(("mac", mac)) => {
                (Some(mac.to_lowercase()) == interface.mac).then(|| "*".to_owned())
            }
            Some(_) => None,
            None => Some(item.to_owned()),
        };
        let patterns = |items: &[&str]| {
            let names = Vec::from_iter(items.iter().filter_map(|own| names(own)));
            globs(names.iter().map(String::as_str))
        };
        let items = || self.items.iter().map(String::as_str);
        let listed = Vec::from_iter(items().filter(|own| !own.starts_with("except:")));
        let excepted = Vec::from_iter(items().filter_map(|own| own.strip_prefix("except:")));
        NameMatch {
            manager: NETWORK_MANAGER.to_owned(),
            file: self.file.clone(),
            any_of: (!listed.is_empty()).then(|| patterns(&listed)),
            none_of: patterns(&excepted),
            // An exception by driver or type may be for this link.
            is_final: self.is_unmanaged && excepted.iter().all(|own| names(own).is_some()),
            removes_rules: false,
        }
    }
}

/// Those that name a link, but for the ones that only mirror what someone else has set up.
fn profiles(host: &Host) -> Vec<NameMatch> {
    let keyfiles = profiles::keyfiles(host).into_iter();
    let keyfiles = keyfiles.filter(|own| own.value(".nmmeta", "external") != Some("true"));
    let keyfiles = keyfiles.filter_map(|own| Some((own.names()?, own.path)));
    let scripts = profiles::scripts(host, "/etc/sysconfig/network-scripts").into_iter();
    let scripts = scripts.filter_map(|own| {
        Some(([globs(std::iter::once(own.variable("DEVICE")?.as_str())), Vec::new()], own.path))
    });
    let of_file = |([any_of, none_of], file): ([Vec<_>; 2], _)| NameMatch {
        manager: NETWORK_MANAGER.to_owned(),
        any_of: (!any_of.is_empty()).then_some(any_of),
        none_of,
        is_final: false,
        removes_rules: false,
        file,
    };
    keyfiles.chain(scripts).map(of_file).collect()
}
