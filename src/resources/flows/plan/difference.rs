//! What a step changes, in the config's words: the first few rules, and a count of the rest.

use crate::model::{Step, Verb, text};
use crate::resources::flows::record::Record;
use crate::sys::steering::Rule;

const SHOWN: usize = 12;

#[derive(Default)]
pub struct Difference {
    added: usize,
    changed: usize,
    removed: usize,
    kept: usize,
    shown: Vec<Line>,
}

/// One rule's actions, where it exists.
struct Line {
    matcher: String,
    matching: String,
    before: Option<String>,
    after: Option<String>,
}

impl Difference {
    pub fn keep(&mut self) {
        self.kept += 1;
    }

    /// `before` and `after` are its actions; `record` names its matcher.
    pub fn push(
        &mut self,
        record: &Record,
        rule: &Rule,
        before: Option<String>,
        after: Option<String>,
    ) {
        *match (&before, &after) {
            (None, _) => &mut self.added,
            (_, None) => &mut self.removed,
            _ => &mut self.changed,
        } += 1;
        if self.shown.len() < SHOWN {
            let (matcher, matching) = (record.matcher_name(rule.slot()), rule.matching.to_string());
            self.shown.push(Line { matcher, matching, before, after });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    fn before(&self) -> usize {
        self.kept + self.changed + self.removed
    }

    fn after(&self) -> usize {
        self.kept + self.changed + self.added
    }

    /// None when no rule changes.
    pub fn verb(&self) -> Option<Verb> {
        match (self.before(), self.after()) {
            _ if self.is_empty() => None,
            (0, _) => Some(Verb::Create),
            (_, 0) => Some(Verb::Delete),
            _ => Some(Verb::Update),
        }
    }

    pub fn describe<Op>(self, place: &str, step: Step<Op>) -> Step<Op> {
        let counts = [
            (self.added, "added"),
            (self.changed, "changed"),
            (self.removed, "removed"),
            (self.kept, "untouched"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let summary = match self.verb() {
            None if step.verb == Verb::Delete => return step.summary("none of its rules is left"),
            None => return step.summary("record its matchers; no rule changes"),
            Some(Verb::Create) => format!("{} on {place}", text::count(self.after(), "rule")),
            Some(Verb::Delete) => format!("{} on {place}", text::count(self.before(), "rule")),
            Some(Verb::Update) => {
                let counts = text::list(counts.map(|(count, what)| format!("{count} {what}")));
                format!("rules on {place}: {counts}")
            }
        };
        let mut step = step.summary(summary);
        if self.before() != self.after() {
            step = step.change("rules", self.before(), self.after());
        }
        let hidden = self.added + self.changed + self.removed - self.shown.len();
        for Line { matcher, matching, before, after } in self.shown {
            let rule = format!("{matcher} {matching}");
            step = step.change(&rule, &before, &after).note(match (before, after) {
                (Some(before), Some(after)) => format!("~ {rule}: {before} → {after}"),
                (Some(before), None) => format!("- {rule}: {before}"),
                (None, after) => format!("+ {rule}: {}", after.unwrap_or_default()),
            });
        }
        if hidden > 0 { step.note(format!("… and {hidden} more")) } else { step }
    }
}
