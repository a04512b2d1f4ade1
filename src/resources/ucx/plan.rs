//! Comparing the `ucx` section with the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::operation::{Proof, difference};
use super::{BLOCKS, Observed, Operation, Spec, conflicts, is_event_moderation};
use crate::model::{Code, Context, Draft, Finding, KeyPath, Severity, text};
use crate::resources::common::block::{self, Derived, Direction, environment};
use crate::resources::common::file::FileOperation;
use crate::sys::libraries::ucx::{self, Report, Trial};
use crate::sys::libraries::{LoadError, Probe};

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    spec: Option<&Spec>,
    derived: &Derived,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    if derived.is_unknown {
        return;
    }
    let file = spec.and_then(|spec| plan_settings(spec, derived, observed, &context, draft));
    // While it is unclear where declared settings belong, no block is left over.
    if file.is_some() || spec.is_none_or(|spec| derived.all(spec.settings()).is_empty()) {
        BLOCKS.sweep(&observed.files, file, &context, draft, |block, _| Operation {
            block,
            proof: None,
        });
    }
}

/// Gives the file that the settings go to, if there are any.
fn plan_settings<'a, Op: From<Operation>>(
    spec: &Spec,
    derived: &Derived,
    observed: &'a Observed,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) -> Option<&'a Path> {
    let settings = derived.all(spec.settings());
    let report = loaded(spec, &settings, observed, draft)?;
    if settings.is_empty() {
        return None;
    }
    let Some(file) =
        observed.settings_file.as_ref().and_then(|path| observed.files.get_key_value(path))
    else {
        let message = format!("UCX {} reads no ucx.conf; that came with 1.11", report.version);
        let finding =
            Finding::blocker(Code::UcxNoConfigFile, message).on(BLOCKS.resource()).at(BLOCKS.key());
        draft.add_finding(
            finding.hint("upgrade it, or set the variables in the programs' environment"),
        );
        return None;
    };

    let tried = settings.iter().filter_map(|(name, value)| match report.trial(name, value)? {
        Trial::Gives(values) => Some(values.clone()),
        Trial::Rejected { .. } => None,
    });
    let proof = Proof { library: spec.library().to_owned(), values: tried.flatten().collect() };
    let findings_before = draft.findings.count();
    let step = BLOCKS.edit(file, &settings, context, draft, |block, direction| Operation {
        block,
        proof: (direction == Direction::Forward).then(|| proof.clone()),
    });
    let is_written = step.is_none() && draft.findings.count() == findings_before;
    draft.add_steps(step.map(|step| derived.order(step)));

    for (name, value) in &settings {
        let mut findings = conflicts::of(name, value, report, observed, context.owner);
        findings.extend(refusal(name, value, report));
        if is_written && findings.iter().all(|finding| finding.severity == Severity::Warning) {
            findings.extend(not_in_effect(name, value, report));
        }
        let located =
            |finding: Finding| finding.on(BLOCKS.resource()).at(BLOCKS.key_of(name, derived));
        draft.findings.extend(findings.into_iter().map(located));
    }
    for (name, finding) in environment::overrides(&observed.environment, &settings) {
        draft.add_finding(finding.on(BLOCKS.resource()).at(BLOCKS.key_of(name, derived)));
    }
    Some(file.0)
}

fn loaded<'a, Op>(
    spec: &Spec,
    settings: &BTreeMap<&str, &str>,
    observed: &'a Observed,
    draft: &mut Draft<Op>,
) -> Option<&'a Report> {
    let library = spec.library().display();
    let mut find =
        |finding: Finding| draft.add_finding(finding.on(BLOCKS.resource()).at(KeyPath::new("ucx")));
    if observed.request != spec.library() {
        find(*Probe::<()>::default().or_finding(library).err()?);
        return None;
    }
    match observed.library.or_finding(&library) {
        Ok(report) => {
            LoadError::printed(
                library,
                if report.has_rejected() { None } else { report.printed.as_ref() },
            )
            .map(find);
            Some(report)
        }
        Err(finding) => {
            find(block::stop_if_any(*finding, settings));
            None
        }
    }
}

/// Why this UCX would ignore the setting, or fail on it.
fn refusal(name: &str, value: &str, report: &Report) -> Option<Finding> {
    let version = &report.version;
    let targets: Vec<_> = ucx::set_by(&report.variables, name).collect();
    Some(match report.trial(name, value) {
        Some(Trial::Gives(_)) => return None,
        Some(Trial::Rejected { syntax }) => {
            let message = format!("UCX {version} rejects {value:?} for {name}");
            Finding::blocker(Code::UcxInvalidValue, message)
                .hint(format!("its syntax is: {syntax}"))
        }
        None if targets.iter().any(|(_, variable)| variable.value.is_some()) => return None,
        None if is_event_moderation(name) => {
            let message = format!(
                "UCX {version} has no {name}; only builds up to 1.13 against Mellanox's \
                 experimental verbs do"
            );
            Finding::blocker(Code::UcxNoEventModeration, message).hint(
                "use `adaptive-moderation` under `devices` for the kernel's queues, or `coalesce` \
                 under `interfaces`; UCX_RC_TX_CQ_MODERATION asks for fewer send completions",
            )
        }
        None if targets.is_empty() => {
            let message = format!("UCX {version} has no {name}, and would ignore it");
            let guess = nearest(name, report).map(|guess| format!("did you mean {guess}?"));
            Finding::blocker(Code::UcxUnknownSetting, message)
                .hint(guess.as_deref().unwrap_or("`ucx_info -cf` lists its settings"))
        }
        None => {
            let message = format!("{name} is deprecated, and does nothing in UCX {version}");
            Finding::blocker(Code::UcxUnknownSetting, message).hint("remove it")
        }
    })
}

fn nearest<'a>(name: &str, report: &'a Report) -> Option<&'a str> {
    let live = report.variables.iter().filter(|(_, variable)| variable.value.is_some());
    let names = live.flat_map(|(name, variable)| std::iter::once(name).chain(&variable.inherits));
    text::nearest(name, names.map(String::as_str).collect::<BTreeSet<_>>())
}

fn not_in_effect(name: &str, value: &str, report: &Report) -> Option<Finding> {
    if let Some(Trial::Gives(values)) = report.trial(name, value) {
        let message = format!("{name} is written, but {}", difference(report, values)?);
        let files = text::list(report.files.iter().map(|file| file.display()));
        return Some(
            Finding::unmet(Code::UcxSettingIneffective, message)
                .hint(format!("remove the line that wins, in {files}")),
        );
    }
    // A snapshot holds no trial, so only the very same spelling is known to agree.
    let targets =
        ucx::set_by(&report.variables, name).filter(|(_, variable)| variable.value.is_some());
    let as_typed: BTreeMap<_, _> =
        targets.map(|(target, _)| (target.clone(), value.to_owned())).collect();
    let reason = format!(
        "{}, and only the host can tell whether those are the same",
        difference(report, &as_typed)?
    );
    Some(Finding::unobserved(format_args!("the effect of {name}"), &reason))
}
