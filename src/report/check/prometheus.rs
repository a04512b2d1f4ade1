//! Prometheus's text format, as node_exporter's textfile collector reads it.

use std::collections::BTreeMap;

use super::{Checked, Format, STATUSES};
use crate::engine::Status;
use crate::model::text::printable;
use crate::model::{Finding, Severity};

/// A name, after `rdmactl_`, and its help.
type Metric = (&'static str, &'static str);

const IN_SYNC: Metric = ("in_sync", "Whether the host matches its config.");
const STATUS: Metric = ("status", "1 for the status that the check gave.");
const ACTIONS: Metric = ("actions", "The changes that apply would make.");
const PROBLEMS: Metric = ("problems", "The findings other than warnings.");
const REBOOT: Metric = ("reboot_required", "Whether a setting waits for a reboot.");
const DRIFT: Metric = ("resource_actions", "The changes that apply would make to one resource.");
const FINDINGS: Metric = ("findings", "The findings of one code and resource.");
const ACROSS: Metric = ("fleet_findings", "The findings across hosts of one code.");

/// Each metric's samples must stand together, and no two may have the same labels.
#[derive(Clone, Default)]
pub struct Prometheus(BTreeMap<Metric, BTreeMap<String, usize>>);

impl Prometheus {
    fn add(&mut self, metric: Metric, labels: &[(&str, &str)], value: impl Into<usize>) {
        let labels = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value)));
        let labels = labels.collect::<Vec<_>>().join(",");
        *self.0.entry(metric).or_default().entry(labels).or_default() += value.into();
    }
}

impl Format for Prometheus {
    fn host(&mut self, Checked { label, verdict, .. }: &Checked) {
        let host = ("host", label.as_str());
        let (actions, findings) = (&verdict.plan.actions, &verdict.plan.findings);
        let problems = findings.iter().filter(|finding| finding.severity != Severity::Warning);
        self.add(IN_SYNC, &[host], verdict.status == Status::InSync);
        for (status, name, _) in STATUSES {
            self.add(STATUS, &[host, ("status", name)], verdict.status == status);
        }
        self.add(ACTIONS, &[host], actions.len());
        self.add(PROBLEMS, &[host], problems.count());
        self.add(REBOOT, &[host], findings.iter().any(|finding| finding.needs_reboot));
        for action in actions {
            self.add(DRIFT, &[host, ("resource", &action.step.resource.to_string())], true);
        }
        for finding in findings {
            let resource = finding.resource.as_ref().map(ToString::to_string).unwrap_or_default();
            let (severity, code) =
                (("severity", finding.severity.name()), ("code", finding.code.as_str()));
            self.add(FINDINGS, &[host, severity, code, ("resource", &resource)], true);
        }
    }

    fn finish(&self, across: Option<&[Finding]>) -> String {
        let mut fleet = Self::default();
        for finding in across.unwrap_or_default() {
            fleet.add(ACROSS, &[("code", finding.code.as_str())], true);
        }
        let mut text = String::new();
        for ((name, help), samples) in self.0.iter().chain(&fleet.0) {
            text += &format!("# HELP rdmactl_{name} {help}\n# TYPE rdmactl_{name} gauge\n");
            for (labels, value) in samples {
                text += &format!("rdmactl_{name}{{{labels}}} {value}\n");
            }
        }
        text
    }
}

/// The format knows only `\\`, `\"` and `\n`, so other controls are spelled out first.
fn escape(value: &str) -> String {
    let line = |line| printable(line).replace('\\', "\\\\").replace('"', "\\\"");
    value.split('\n').map(line).collect::<Vec<_>>().join("\\n")
}
