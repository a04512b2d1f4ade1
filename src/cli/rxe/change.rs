//! The verbs that change the host. Each becomes a config, and is applied like any other.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::survey::is_ethernet;
use crate::cli::{Exit, Stop, TextOrJson, apply, output};
use crate::config::{self, Config, SourceFile};
use crate::model::text::{list, printable};
use crate::model::{
    Code, Device, DeviceName, Finding, InterfaceName, SoftwareType, Topology, Verb,
};
use crate::sys::Host;
use crate::workflow::{self, ApplyOptions, Event, Operator, Plan, Verdict};
use crate::{catalog, report};

const OWNER: &str = "rxe_cfg";

/// None stands for all.
pub enum Change {
    Add(Option<String>),
    Remove(Option<String>),
    Stop,
}

impl Change {
    pub fn make(self, allow_disruption: bool, lock_timeout: Duration) -> Result<Exit, Stop> {
        let topology = catalog::topology(&Host::live(), |_| true)?;
        let (modules, devices) = match &self {
            Self::Add(interface) => {
                let modules = SoftwareType::Rxe.implied_modules().map(|name| name.to_string());
                (json!(modules), additions(&topology, interface.as_deref())?)
            }
            Self::Remove(device) => (json!({}), removals(&topology, device.as_deref())?),
            // The engine deletes its devices first.
            Self::Stop => (json!({"rdma_rxe": {"state": "absent"}}), Map::new()),
        };
        let yaml =
            config::to_yaml(&json!({"owner": OWNER, "modules": modules, "devices": devices}));
        let config = Config::parse(vec![SourceFile::new("<rxe>", yaml)])?;
        let options = ApplyOptions { allow_disruption, lock_timeout, ..ApplyOptions::default() };
        let mut verdict = workflow::apply(&config, &options, &mut &self);

        // The user wrote no config, so nothing is undeclared and no line can be shown.
        let findings = &mut verdict.plan.findings;
        findings.retain(|finding| ![Code::Unmanaged, Code::Undeclared].contains(&finding.code));
        for finding in findings {
            (finding.source, finding.related) = (None, Vec::new());
            if finding.code == Code::Declined {
                finding.message = "another process has just changed the RDMA devices".to_owned();
                finding.hint = Some("run this again".to_owned());
            }
        }
        let text = |verdict: &Verdict| match verdict.plan.actions.is_empty() {
            true => String::new(),
            false => report::plan::applied(verdict),
        };
        Ok(apply::conclude(&verdict, TextOrJson::Text, text))
    }
}

impl Operator for &Change {
    /// Names are chosen before the lock is held. One that was taken since must not be replaced.
    fn approves(&mut self, plan: &Plan) -> Option<bool> {
        let deletes = plan.actions.iter().any(|action| action.step.verb == Verb::Delete);
        (deletes && matches!(self, Change::Add(_))).then_some(false)
    }

    fn tell(&mut self, _event: Event<'_>) {}
}

fn additions(topology: &Topology, wanted: Option<&str>) -> Result<Map<String, Value>, Finding> {
    let ethernet = || topology.interfaces.iter().filter(|(_, interface)| is_ethernet(interface));
    let interfaces: Vec<_> = match wanted {
        None => ethernet()
            .filter(|(_, interface)| !interface.is("vlan"))
            .map(|(name, _)| name)
            .collect(),
        Some(name) => {
            match topology.interface(name).filter(|(_, interface)| is_ethernet(interface)) {
                Some((name, _)) => vec![name],
                None => {
                    let message = format!("there is no Ethernet interface {name:?}");
                    let hint = format!("this host has {}", list(ethernet().map(|(name, _)| name)));
                    return Err(Finding::blocker(Code::NoSuchInterface, message).hint(hint));
                }
            }
        }
    };
    let mut free_names = (0u32..)
        .map(|number| format!("rxe{number}"))
        .filter(|name| !topology.devices.contains_key(name.as_str()));
    let mut devices = Map::new();
    for interface in interfaces {
        let name = match topology.devices_on(interface).next() {
            None => free_names.next(),
            Some((name, device)) => {
                if wanted.is_some() {
                    let line = format!("{interface} interface already in use ({name})");
                    output::print(&format!("{}\n", printable(&line)));
                }
                // Declaring it brings its interface up.
                (is_rxe(device) && DeviceName::chosen(name).is_ok()).then(|| name.to_string())
            }
        };
        devices
            .extend(name.map(|name| (name, json!({"type": "rxe", "netdev": literal(interface)}))));
    }
    Ok(devices)
}

fn removals(topology: &Topology, wanted: Option<&str>) -> Result<Map<String, Value>, Finding> {
    let here = || {
        topology
            .devices
            .iter()
            .filter(|(_, device)| is_rxe(device) && device.parent.get().is_some())
    };
    let names: Vec<_> = match wanted {
        None => here().map(|(name, _)| name).collect(),
        Some(name) => {
            let on_interface = || topology.devices_on(name).find(|(_, device)| is_rxe(device));
            match topology.devices.get_key_value(name).or_else(on_interface) {
                Some((name, device)) if is_rxe(device) => vec![name],
                found => {
                    let message = match found {
                        Some(_) => format!("{name} is not an rxe device, and is never removed"),
                        None => format!("there is no rxe device {name:?}"),
                    };
                    let hint = format!("this host has {}", list(here().map(|(name, _)| name)));
                    return Err(Finding::blocker(Code::NoSuchDevice, message).hint(hint));
                }
            }
        }
    };
    Ok(names.into_iter().map(|name| (name.to_string(), json!({"state": "absent"}))).collect())
}

fn is_rxe(device: &Device) -> bool {
    device.software.get() == Some(&SoftwareType::Rxe)
}

/// A `netdev` is a glob, and an interface's name may hold any character.
fn literal(name: &InterfaceName) -> String {
    globset::escape(name)
}
