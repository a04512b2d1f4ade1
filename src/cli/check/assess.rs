//! Planning a config against each target, for `check` and `plan`.

use crate::cli::arguments::{PlanningArguments, SinceArgument};
use crate::cli::target::{HostSource, Target, TargetArguments, unreadable};
use crate::cli::{Exit, output};
use crate::config::{Config, Merged};
use crate::fleet::{self, FleetSummary};
use crate::model::{Finding, HostIdentity, KeyPath};
use crate::report;
use crate::report::check::{Checked, Format, Groups};
use crate::workflow::{Plan, PlanOptions, Verdict};

pub struct Job<'a> {
    /// One, or one for each owner that has persisted its own.
    pub configs: &'a [Result<Config, Vec<Finding>>],
    pub planning: &'a PlanningArguments,
    pub targets: &'a TargetArguments,
    pub since: Option<&'a SinceArgument>,
    pub probe: bool,
    /// Whether to list the entries that are in sync too.
    pub with_entries: bool,
}

impl Job<'_> {
    /// An invalid config is told once, and not for each host.
    pub fn is_for_many(&self) -> bool {
        self.targets.are_many() && self.configs.iter().all(Result::is_ok)
    }

    /// The only host. Every way to fail gives a verdict too, so that each format keeps its shape.
    pub fn alone(&self) -> (HostIdentity, Checked) {
        match self.targets.targets().next() {
            Some(target) if !self.targets.are_many() => {
                (target.identity.clone(), self.check(&target))
            }
            _ => {
                let errors = self.configs.iter().filter_map(|config| config.as_ref().err());
                let errors = errors.flatten().cloned().collect();
                let verdict = Verdict::refused("", Plan::of_findings(errors));
                (HostIdentity::default(), Checked::new("", verdict))
            }
        }
    }

    /// Gives the worst exit, and the findings across hosts.
    pub fn many(
        &self,
        exit: fn(&Verdict) -> Exit,
        mut visit: impl FnMut(&Checked),
    ) -> (Exit, Vec<Finding>) {
        let mut summary = FleetSummary::default();
        let worst = Exit::worst(self.targets.targets().map(|target| {
            if let Ok(HostSource::Snapshot(snapshot)) = target.source() {
                summary.add(&target.label, snapshot);
            }
            let checked = self.check(&target);
            visit(&checked);
            exit(&checked.verdict)
        }));
        (worst, summary.findings())
    }

    /// Many hosts, grouped by their drift: as text, or as a line of JSON each and a last one.
    pub fn print_groups(&self, exit: fn(&Verdict) -> Exit, as_json: bool) -> Exit {
        let mut groups = Groups::default();
        let (worst, across) = self.many(exit, |checked| {
            groups.host(checked);
            if as_json {
                output::json_styled(&report::json::document(&checked.verdict), false);
            }
        });
        if as_json {
            let across = Verdict::observed("", Plan::of_findings(across));
            output::json_styled(&groups.json(&across), false);
        } else {
            output::print(&groups.finish(Some(&across)));
        }
        worst
    }

    fn check(&self, target: &Target) -> Checked {
        let mut all = Checked::new(
            &target.label,
            Verdict::observed(&target.name, Plan::of_findings(Vec::new())),
        );
        self.configs.iter().for_each(|config| all.absorb(self.check_against(config, target)));
        all
    }

    fn check_against(&self, config: &Result<Config, Vec<Finding>>, target: &Target) -> Checked {
        let attempt = || {
            let config = config.as_ref().map_err(Clone::clone)?;
            let source = target.source().map_err(|finding| vec![finding])?;
            let merged = config.for_host(&target.identity)?;
            let since = self.since.map_or(Ok(None), |own| own.read(&target.identity))?;
            let options = PlanOptions { since: since.map(Into::into), ..self.planning.options() };
            let plan = source.plan(&merged, &options, self.planning.wait, self.probe);
            let plan = plan.map_err(|failure| vec![unreadable(failure)])?;
            let mut checked = Checked::new(&target.label, Verdict::observed(&target.name, plan));
            self.tie_to_config(&mut checked, &merged);
            Ok(checked)
        };
        attempt().unwrap_or_else(|findings| {
            Checked::new(&target.label, Verdict::refused(&target.name, Plan::of_findings(findings)))
        })
    }

    fn tie_to_config(&self, checked: &mut Checked, config: &Merged<'_>) {
        let sources = checked.verdict.plan.actions.iter().filter_map(|action| {
            Some((action.id, config.source_of(&fleet::cause(&action.step)?)?))
        });
        checked.sources = sources.collect();
        // What --only or --exclude leaves out was not checked, and must not seem to have passed.
        let PlanOptions { only, exclude, .. } = self.planning.options();
        if self.with_entries && only.is_empty() && exclude.is_empty() {
            checked.entries = entries(&config.to_value());
        }
    }
}

fn entries(config: &serde_json::Value) -> Vec<KeyPath> {
    let sections = config.as_object().into_iter().flatten();
    let entries = sections.flat_map(|(section, entries)| {
        let entries = entries.as_object().into_iter().flatten();
        let counted =
            entries.filter(|(_, entry)| entry.get("state").is_none_or(|state| state != "ignore"));
        counted.map(|(key, _)| KeyPath::new(section).join(key))
    });
    entries.collect()
}
