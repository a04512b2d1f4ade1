//! The findings of a plan in the making, of which only so many are kept.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::{Code, Finding, KeyPath, Severity};

/// The most findings, and the most actions, that a plan holds. docs/config.md states it.
pub const PLAN_LIMIT: usize = 120_000;

#[derive(Debug, Default)]
pub struct Findings {
    kept: Vec<Finding>,
    left_out: usize,
    /// Whether one that was left out is more than a warning.
    hides_a_problem: bool,
    once: BTreeSet<(String, Vec<KeyPath>)>,
}

impl Findings {
    pub fn push(&mut self, finding: Finding) {
        if self.kept.len() < PLAN_LIMIT {
            return self.kept.push(finding);
        }
        self.left_out += 1;
        self.hides_a_problem |= finding.severity != Severity::Warning;
    }

    /// For a cause that many objects share.
    pub fn push_once(&mut self, finding: Finding) {
        if self.left_out > 0 || self.once.insert((finding.message.clone(), finding.keys.clone())) {
            self.push(finding);
        }
    }

    /// With those that were left out.
    pub fn count(&self) -> usize {
        self.kept.len() + self.left_out
    }

    /// Without all its findings, a plan cannot tell which of its actions are safe.
    pub fn hides_a_problem(&self) -> bool {
        self.hides_a_problem
    }

    pub fn into_vec(mut self) -> Vec<Finding> {
        if self.left_out > 0 {
            let severity = if self.hides_a_problem { Severity::Blocker } else { Severity::Warning };
            let message = format!(
                "the plan has {} findings, and lists only the first {PLAN_LIMIT}",
                self.count()
            );
            self.kept.insert(
                0,
                Finding::new(severity, Code::PlanTooLarge, message)
                    .hint("fix those, and plan again"),
            );
        }
        self.kept
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        findings.into_iter().for_each(|finding| self.push(finding));
    }
}

impl Deref for Findings {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.kept
    }
}
