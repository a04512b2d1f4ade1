//! The flows that are in force, with the names that their records give them.

use std::collections::BTreeMap;

use super::observe::Observed;
use super::record::Record;
use super::spec::Backend;
use crate::sys::steering::{Direction, Mark, Offload, Rule, Traffic};

/// One flow's rules on one interface or device.
pub struct Deployment<'a> {
    pub flow: String,
    pub backend: Backend,
    /// The interface or the device.
    pub target: &'a str,
    pub direction: Direction,
    pub offload: Option<Offload>,
    /// In the order of their matchers.
    pub entries: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    pub matcher: String,
    pub rule: &'a Rule,
    pub traffic: Option<Traffic>,
    pub in_hardware: bool,
    /// Someone gave it keys or actions that `rule` does not show.
    pub edited: bool,
}

impl Observed {
    /// By the flow's name. One whose record is lost is named after its mark.
    pub fn deployments(&self) -> Vec<Deployment<'_>> {
        let unknown = Record::default();
        let record = |flow: &str| self.records.get(flow).unwrap_or(&unknown);
        let names: BTreeMap<_, _> =
            self.records.keys().map(|flow| (Mark::of(flow), flow)).collect();
        let mut deployments = Vec::new();
        for attachment in self.attachments.get().into_iter().flat_map(BTreeMap::values) {
            for (&direction, listing) in &attachment.listings {
                let mut flows: BTreeMap<Mark, Vec<_>> = BTreeMap::new();
                for installed in listing.get().into_iter().flat_map(|listing| &listing.installed) {
                    let by_handle = || names.keys().copied().find(|mark| mark.owns(installed));
                    if let Some(mark) = installed.mark.or_else(by_handle) {
                        flows.entry(mark).or_default().push(installed);
                    }
                }
                for (mark, filters) in flows {
                    let flow =
                        names.get(&mark).map_or(format!("unrecorded-{mark}"), |&flow| flow.clone());
                    let entries = filters.iter().map(|installed| Entry {
                        matcher: record(&flow).matcher_name(installed.filter.rule.slot()),
                        rule: &installed.filter.rule,
                        traffic: Some(installed.traffic),
                        in_hardware: installed.in_hardware,
                        edited: !installed.is_whole(),
                    });
                    let shown = filters.first().map(|installed| installed.filter.offload);
                    let offload = if record(&flow).automatic { Some(Offload::Auto) } else { shown };
                    deployments.push(Deployment {
                        entries: entries.collect(),
                        flow,
                        backend: Backend::Tc,
                        target: &attachment.interface,
                        direction,
                        offload,
                    });
                }
            }
        }
        for (flow, held) in self.held.get().into_iter().flatten() {
            let entries = held.rules.iter().map(|(rule, traffic)| Entry {
                matcher: record(flow).matcher_name(rule.slot()),
                rule,
                traffic: *traffic,
                in_hardware: true,
                edited: false,
            });
            deployments.push(Deployment {
                entries: entries.collect(),
                flow: flow.clone(),
                backend: Backend::Mlx5Dr,
                target: &held.target.device,
                direction: held.target.direction,
                offload: None,
            });
        }
        deployments.sort_by(|first, second| first.flow.cmp(&second.flow));
        for deployment in &mut deployments {
            deployment.entries.sort_by_key(|entry| entry.rule.slot());
        }
        deployments
    }
}
