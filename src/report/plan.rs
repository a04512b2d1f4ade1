//! Plans and their outcomes, for people.

use super::Verdict;
use super::style::{Colour, paint};
use crate::catalog::Operation;
use crate::engine::{Action, Outcome, Status};
use crate::model::text::{self, count, printable};
use crate::model::{Change, Code, Severity, Step, Verb};

const LABEL_WIDTH: usize = 25;

/// The actions, then a line that counts them.
pub fn planned(actions: &[Action<Operation>]) -> String {
    let number = |verb| actions.iter().filter(|action| action.step.verb == verb).count();
    let [create, update, delete] = [Verb::Create, Verb::Update, Verb::Delete].map(number);
    let disruptive = match actions.iter().filter(|action| action.step.is_disruptive()).count() {
        0 => String::new(),
        number => format!(" {number} disruptive: `apply` needs --allow-disruption."),
    };
    format!(
        "{}\n{create} to create, {update} to update, {delete} to delete.{disruptive}\n",
        list(actions)
    )
}

pub fn plan(verdict: &Verdict) -> String {
    match (verdict.plan.actions.as_slice(), verdict.status) {
        (_, Status::Failed) => String::new(),
        ([], _) if verdict.plan.is_blocked() => String::new(),
        ([], Status::InSync) => "No changes: the host matches the config.\n".to_owned(),
        ([], _) => "No changes to make.\n".to_owned(),
        (actions, _) if verdict.plan.is_blocked() => {
            planned(actions) + "It is blocked: `apply` would change nothing.\n\n"
        }
        (actions, _) => planned(actions),
    }
}

/// What differs, the findings, and a line that sums them up.
pub fn check(verdict: &Verdict) -> String {
    let host = printable(verdict.host.as_deref().unwrap_or("The host"));
    let (actions, findings) = (&verdict.plan.actions, &verdict.plan.findings);
    let problems = findings.iter().filter(|finding| finding.severity != Severity::Warning).count();
    let waiting = findings
        .iter()
        .filter(|own| matches!(own.severity, Severity::Pending | Severity::Deferred))
        .count();
    let summary = match verdict.status {
        Status::InSync => format!("{host} is in sync."),
        Status::Drifted if actions.is_empty() && waiting == problems => {
            format!("{host} is not in sync yet: {} pending.", count(problems, "item"))
        }
        Status::Drifted if actions.is_empty() => {
            format!(
                "{host}: {} failed; `apply` cannot fix that.",
                count(problems - waiting, "check")
            )
        }
        Status::Drifted if waiting == problems => {
            format!("{host} has drifted: {} needed.", count(actions.len(), "change"))
        }
        Status::Drifted => format!(
            "{host} has drifted: {} needed, and {} failed.",
            count(actions.len(), "change"),
            count(problems - waiting, "check")
        ),
        Status::Unknown => {
            format!("{host} shows no drift, but some of its state could not be read.")
        }
        Status::Failed => format!("{host} could not be checked."),
    };
    let gap = if actions.is_empty() { "" } else { "\n" };
    format!("{}{gap}{}{summary}\n", list(actions), super::findings::render(findings))
}

/// How an `apply` went.
pub fn applied(verdict: &Verdict) -> String {
    let actions = &verdict.plan.actions;
    let number = |verb| {
        actions
            .iter()
            .filter(|action| action.step.verb == verb && action.outcome == Outcome::Done)
            .count()
    };
    let ran = actions.iter().any(|action| action.outcome != Outcome::Skipped);
    let may_differ = verdict.plan.findings.iter().any(|own| own.code == Code::MaybeNotRestored);
    let summary = match verdict.status {
        Status::Failed if verdict.left_changes => {
            "Failed, and the configuration is not as it was.".to_owned()
        }
        Status::Failed if ran && may_differ => {
            "Failed, and rolled back, but the side effects in the warnings may remain.".to_owned()
        }
        Status::Failed if ran => {
            "Failed, and rolled back: the configuration is as it was.".to_owned()
        }
        Status::Failed if actions.is_empty() => return String::new(),
        Status::Failed => "Refused: nothing was changed.".to_owned(),
        _ if actions.is_empty() => return plan(verdict),
        _ => format!(
            "{} created, {} updated, {} deleted.",
            number(Verb::Create),
            number(Verb::Update),
            number(Verb::Delete)
        ),
    };
    let undone = Vec::from_iter(
        actions.iter().rev().filter(|own| own.outcome == Outcome::Undone).map(reversed),
    );
    let rollback = if undone.is_empty() {
        String::new()
    } else {
        format!("Rolling back:\n{}\n", list(&undone))
    };
    format!(
        "{}{}{rollback}{summary}\n",
        render(actions, ran),
        if actions.is_empty() { "" } else { "\n" }
    )
}

/// How a `revert` went.
pub fn reverted(verdict: &Verdict) -> String {
    let undone = list(&Vec::from_iter(verdict.plan.actions.iter().rev().map(reversed)));
    match (verdict.plan.actions.as_slice(), verdict.status) {
        ([], Status::Failed) => String::new(),
        (_, Status::Failed) => format!("{undone}\nSome actions could not be undone.\n"),
        (actions, _) => format!("{undone}\n{} undone.\n", not_skipped(actions)),
    }
}

/// What a `revert` would do.
pub fn to_revert(verdict: &Verdict) -> String {
    let actions = &verdict.plan.actions;
    let undoing = |own: &Action<Operation>| {
        let mut back = reversed(own);
        back.step.disruptions.clone_from(&own.step.disruptions);
        back
    };
    let obstacle = match () {
        () if verdict.status == Status::Failed && actions.is_empty() => return String::new(),
        () if verdict.status == Status::Failed => " It is blocked: `revert` would change nothing.",
        () if actions.iter().any(|own| own.step.is_disruptive()) => {
            " `revert` needs --allow-disruption."
        }
        () => "",
    };
    format!(
        "{}\n{} to undo.{obstacle}\n",
        list(&Vec::from_iter(actions.iter().rev().map(undoing))),
        not_skipped(actions)
    )
}

fn not_skipped(actions: &[Action<Operation>]) -> String {
    count(actions.iter().filter(|own| own.outcome != Outcome::Skipped).count(), "action")
}

/// An action as its undo makes it.
fn reversed(action: &Action<Operation>) -> Action<Operation> {
    let step = action.step.clone();
    let verb = match step.verb {
        Verb::Create => Verb::Delete,
        Verb::Update => Verb::Update,
        Verb::Delete => Verb::Create,
    };
    let back = |own: Change| Change { before: own.after, after: own.before, ..own };
    let changes = Vec::from_iter(step.changes.into_iter().rev().map(back));
    let inverses = (!step.undo.is_empty()).then(|| text::list(&step.undo));
    let summary = step
        .summary
        .and_then(|own| inverses.or(changes.is_empty().then(|| format!("undo: {own}"))));
    let diff = step.diff.as_deref().map(reversed_diff);
    let step = Step {
        verb,
        changes,
        summary,
        diff,
        reason: None,
        notes: Vec::new(),
        disruptions: Vec::new(),
        ..step
    };
    Action { step, id: action.id, depends_on: Vec::new(), outcome: action.outcome }
}

fn reversed_diff(diff: &str) -> String {
    let ranges = |line: &str| {
        let (old, new) = line.strip_prefix("@@ -")?.strip_suffix(" @@")?.split_once(" +")?;
        Some(format!("@@ -{new} +{old} @@\n"))
    };
    let line = |line: &str| match line.split_at_checked(1) {
        Some(("+", rest)) => format!("-{rest}\n"),
        Some(("-", rest)) => format!("+{rest}\n"),
        _ => ranges(line).unwrap_or_else(|| format!("{line}\n")),
    };
    let mut lines = Vec::from_iter(diff.lines().map(line));
    let is_change = |line: &String| line.starts_with(['+', '-']);
    for changes in lines.chunk_by_mut(|one, next| is_change(one) && is_change(next)) {
        changes.sort_by_key(|own| own.starts_with('+'));
    }
    lines.concat()
}

pub fn list(actions: &[Action<Operation>]) -> String {
    render(actions, true)
}

fn render(actions: &[Action<Operation>], with_outcomes: bool) -> String {
    let mut text = String::new();
    for Action { step, outcome, .. } in actions {
        let sign = match step.verb {
            Verb::Create => paint(Colour::Green, "+"),
            Verb::Update => paint(Colour::Yellow, "~"),
            Verb::Delete => paint(Colour::Red, "-"),
        };
        let mut lines: Vec<String> = match &step.summary {
            Some(summary) => vec![summary.clone()],
            None => step.changes.iter().map(Change::to_string).collect(),
        };
        lines.resize(lines.len().max(1), String::new());
        let mut lines: Vec<_> =
            lines.iter().chain(&step.notes).map(|line| printable(line).into_owned()).collect();
        lines.extend(
            step.disruptions
                .iter()
                .map(|why| paint(Colour::Red, &format!("disruptive: {}", printable(why)))),
        );

        let reason = step.reason.as_ref().map(|reason| format!("({})", printable(reason)));
        let mark = match outcome {
            Outcome::Failed => Some(paint(Colour::Red, "[failed]")),
            Outcome::Skipped if with_outcomes => Some("[skipped]".to_owned()),
            _ => None,
        };
        let mut lines = lines.into_iter();
        let first: Vec<_> = lines
            .next()
            .filter(|line| !line.is_empty())
            .into_iter()
            .chain(reason)
            .chain(mark)
            .collect();
        let label = format!("{} {}", step.resource.kind.name(), printable(&step.resource.name));
        text += format!("{sign} {label:<width$} {}", first.join(" "), width = LABEL_WIDTH - 1)
            .trim_end();
        text.push('\n');
        lines.for_each(|line| text += &format!("  {:LABEL_WIDTH$}{line}\n", ""));
        step.diff.iter().for_each(|diff| text += &indented_diff(diff));
    }
    text
}

/// Without its header, as the line above names the file.
fn indented_diff(diff: &str) -> String {
    let line = |line: &str| {
        let shown = printable(&line.replace('\t', "    ")).into_owned();
        match line.as_bytes().first() {
            Some(b'+') => format!("    {}\n", paint(Colour::Green, &shown)),
            Some(b'-') => format!("    {}\n", paint(Colour::Red, &shown)),
            _ => format!("    {shown}\n"),
        }
    };
    diff.lines().skip_while(|line| !line.starts_with("@@")).map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reversed_diff_reads_as_any_other() {
        let diff = "@@ -1,2 +1,3 @@\n same\n-old\n+new\n+more\n";
        assert_eq!(super::reversed_diff(diff), "@@ -1,3 +1,2 @@\n same\n-new\n-more\n+old\n");
    }
}
