//! Planning which copy programs get.

use std::path::Path;

use super::observed::{Installation, Observed, Origin, Promotion, Selection};
use super::operation::{Operation, Proof, SelectionOperation};
use super::spec::key;
use super::{DROP_IN, LINK_FOLDER, SONAME, Spec, default_resource};
use crate::model::{Code, Context, Draft, Failure, Finding, Owner, Seen, Step, Verb, text};
use crate::resources::common::file::FileOperation;
use crate::sys::files::FileState;
use crate::sys::libraries::Probe;

const PROVIDER_PATH: &str =
    "declare FI_PROVIDER_PATH under `settings`, as the folder that holds its providers";

/// Gives the copy that programs get once the plan is applied, unless a finding says why none.
pub fn plan<'a, Op: From<Operation>>(
    spec: &Spec,
    observed: &'a Observed,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) -> Option<&'a Installation> {
    let planned = choose(spec, observed).and_then(|chosen| {
        if !observed.is_settled_on(chosen) {
            let step = promote(chosen, observed, context, draft)?;
            draft.step(step);
            draft.findings.extend(downgrade(observed, chosen));
        }
        Ok(chosen)
    });
    if let Ok(chosen) = planned {
        draft.findings.extend(skipped(spec, observed, chosen));
    }
    let field = if spec.version.is_some() { "version" } else { "select" };
    planned.map_err(|finding| draft.add_finding(finding.on(default_resource()).at(key(field)))).ok()
}

fn choose<'a>(spec: &Spec, observed: &'a Observed) -> Result<&'a Installation, Box<Finding>> {
    if let Probe::Unknown(reason) = &observed.default {
        return Err(Finding::unobserved("the libfabric that programs get", reason).into());
    }
    let was_searched =
        |pattern| observed.searched.as_ref().is_some_and(|all| all.contains(pattern));
    if let Some(pattern) = spec.search().iter().find(|pattern| !was_searched(pattern)) {
        let what = format!("the content of {}", pattern.display());
        return Err(Finding::unobserved(what, "the snapshot did not look there").into());
    }
    observed.best_match(spec).ok_or_else(|| {
        if let Some(copy) = observed.matches(spec).next() {
            let message = format!("libfabric {copy} is the best match, but it finds no provider");
            return Finding::blocker(Code::LibfabricNoMatch, message).hint(PROVIDER_PATH).into();
        }
        let wanted = spec.version.as_ref().map(|wanted| format!(" matches {wanted}"));
        let wanted = wanted.unwrap_or_else(|| " works".to_owned());
        let message =
            format!("no installed libfabric{wanted}; found: {}", text::list(observed.copies()));
        let hint = "install one, or name its folder under `search`";
        Finding::blocker(Code::LibfabricNoMatch, message).hint(hint).into()
    })
}

fn promote<Op: From<Operation>>(
    chosen: &Installation,
    observed: &Observed,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) -> Result<Step<Op>, Box<Finding>> {
    let selection = &observed.selection;
    let refuse = |failure: &Failure| {
        let message = format!("libfabric {chosen} cannot be selected: {failure}");
        Box::new(Finding {
            hint: failure.hint.clone(),
            ..Finding::blocker(Code::LibfabricUnselectable, message)
        })
    };
    if let Some(other) =
        holder(context).filter(|owner| *owner != context.owner && selection.exists())
    {
        let failure = Failure::new(format!("owner {other} has selected a copy"));
        return Err(refuse(
            &failure.hint("drop `select` from one config, and apply it with --prune"),
        ));
    }
    if let Some(obstacle) = &selection.obstacle {
        return Err(refuse(obstacle));
    }
    let (folder, link) = match &chosen.promotion {
        None => {
            return Err(
                Finding::unobserved(format!("how to select {chosen}"), "it was not tried").into()
            );
        }
        Some(Promotion::Impossible(failure)) => return Err(refuse(failure)),
        Some(Promotion::Alone { .. }) => {
            (Path::new(LINK_FOLDER), Some(FileState::Link { target: chosen.path.clone() }))
        }
        Some(Promotion::WithFolder { .. }) => (chosen.path.parent().unwrap_or(&chosen.path), None),
    };
    let content = format!(
        "# Written by rdmactl: programs get this folder's {SONAME}.\n{}\n",
        folder.display()
    );
    let proof = Proof::Loads(chosen.path.clone());
    let default = observed.default.get();
    let (before, after) = (default.and_then(Installation::version), chosen.version());
    let mut step =
        rewrite(selection, Some(FileState::public(content)), link, proof, context, draft)
            .entry(&key("select"))
            .change("version", before, after)
            .change("path", default.map(|copy| &copy.path), &chosen.path);
    step.changes.retain(|change| change.before != change.after);
    if step.changes.is_empty() {
        step = step.summary(format!("keep {chosen} the default"));
    }
    if selection.cache_is_stale {
        step = step
            .note("the loader's cache is out of date, so ldconfig also brings in earlier changes");
    }
    if let Some(Promotion::Alone { complaint: Some(complaint) }) = &chosen.promotion {
        step = step.note(format!(
            "it works with the system's libraries, but programs will print: {complaint}"
        ));
    }
    Ok(match &chosen.promotion {
        Some(Promotion::WithFolder { cause, replacing, adding }) => {
            let groups = [(replacing, "in place of the present ones"), (adding, "new")];
            let groups = groups.iter().filter(|(names, _)| !names.is_empty());
            let groups: Vec<_> =
                groups.map(|(names, effect)| format!("{} ({effect})", names.join(", "))).collect();
            let others =
                if groups.is_empty() { "none so far".to_owned() } else { groups.join("; ") };
            step.note(format!("its whole folder is listed: {cause}")).disruptive(format!(
                "every program gets the other libraries in {}: {others}",
                folder.display()
            ))
        }
        _ => step.note(format!("only libfabric is promoted, through a link in {LINK_FOLDER}")),
    })
}

/// Warns of a selection that the owner no longer declares, or prunes it. Says whether it does that.
pub fn sweep<Op: From<Operation>>(
    observed: &Observed,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) -> bool {
    let selection = &observed.selection;
    if holder(context) != Some(context.owner) || !selection.exists() {
        return false;
    }
    if context.prune {
        let step = rewrite(selection, None, None, Proof::Cache { formerly: None }, context, draft);
        let path = selection.fallback.as_ref().map(|path| path.display().to_string());
        draft.step(step.summary(format!(
            "end the selection; programs then get {}",
            path.as_deref().unwrap_or("none")
        )));
    } else {
        let message =
            format!("{DROP_IN} still selects a libfabric, and `select` is no longer declared");
        draft.add_finding(
            Finding::warning(Code::Undeclared, message)
                .on(default_resource())
                .hint("apply --prune removes it"),
        );
    }
    context.prune
}

fn holder<'a>(context: &Context<'a>) -> Option<&'a Owner> {
    let resource = default_resource();
    context.owned.iter().find(|record| record.resource == resource).map(|record| &record.owner)
}

fn rewrite<Op: From<Operation>>(
    selection: &Selection,
    drop_in: Option<FileState>,
    link: Option<FileState>,
    proof: Proof,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) -> Step<Op> {
    let owner = drop_in.as_ref().map(|_| context.owner.clone());
    let verb = if drop_in.is_some() { Verb::Update } else { Verb::Delete };
    let mut scratch = Draft::<FileOperation>::default();
    let link = selection.link.step(link, &key("select"), &mut scratch);
    let drop_in = selection.drop_in.step(drop_in, &key("select"), &mut scratch);
    draft.findings.extend(scratch.findings.into_vec());
    let diff = drop_in.as_ref().and_then(|step| step.diff.clone());
    let (files, undo): (_, Vec<_>) =
        link.into_iter().chain(drop_in).map(|step| (step.operation, step.undo)).unzip();
    let undo = SelectionOperation {
        files: undo.concat(),
        proof: Proof::Cache { formerly: selection.cached.clone() },
        owner: holder(context).cloned(),
    };
    let operation = Operation::Selection(SelectionOperation { files, proof, owner });
    Step { diff, ..Step::new(verb, default_resource(), operation).undo(Operation::Selection(undo)) }
}

fn downgrade(observed: &Observed, chosen: &Installation) -> Option<Finding> {
    let default = observed.default.get()?;
    let mut lost = default.symbol_versions.clone();
    lost.retain(|version| !chosen.symbol_versions.contains(version));
    (!lost.is_empty()).then(|| {
        let message = format!("libfabric {chosen} lacks {}, which {default} has", text::list(lost));
        let finding = Finding::warning(Code::LibfabricDowngrade, message)
            .on(default_resource())
            .at(key("version"));
        finding.hint(
            "a program that needs one of them will not start; `objdump -T PROGRAM` lists its needs",
        )
    })
}

/// A copy that does not work may be the one that was meant.
fn skipped(spec: &Spec, observed: &Observed, chosen: &Installation) -> Vec<Finding> {
    let warning = |message: String, hint| {
        let finding = Finding::warning(Code::LibfabricCopySkipped, message);
        Finding { hint, ..finding.on(default_resource()).at(key("select")) }
    };
    let broken =
        observed.copies().filter(|copy| copy.version().is_none() && copy.file != chosen.file);
    let broken = broken.map(|copy| {
        let hint = copy.identity.or_finding("").err().and_then(|finding| finding.hint);
        warning(format!("{copy} was not considered"), hint)
    });
    let higher = observed.matches(spec).take_while(|copy| copy.lacks_providers()).map(|copy| {
        let message = format!("{copy} was not considered, as it finds no provider");
        warning(message, Some(PROVIDER_PATH.to_owned()))
    });
    broken.chain(higher).collect()
}

impl Selection {
    fn exists(&self) -> bool {
        [&self.drop_in, &self.link].iter().any(|file| matches!(file.state, Seen::Is(_)))
    }
}

/// Whether `select` with the default's own version would change nothing, and describes the host.
pub fn is_in_force(observed: &Observed, spec: &Spec) -> bool {
    observed
        .best_match(spec)
        .is_some_and(|copy| copy.origin == Origin::Selected && observed.is_settled_on(copy))
}
