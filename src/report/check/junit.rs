//! JUnit XML: a suite for each host, and a case for each entry of the config.

use std::collections::BTreeMap;

use super::{Checked, Format, Issue};
use crate::engine::Status;
use crate::model::text::printable;
use crate::model::{Finding, KeyPath, Severity};

#[derive(Clone, Default)]
pub struct Junit {
    suites: String,
    counts: Counts,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    tests: usize,
    failures: usize,
    errors: usize,
}

/// A failure is drift, and an error is what kept the check from telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Failure,
    Error,
    Remark,
}

impl Format for Junit {
    fn host(&mut self, checked: &Checked) {
        let name = if checked.label.is_empty() { "host" } else { &checked.label };
        let could_not_check = checked.verdict.status == Status::Failed;
        self.suite(name, &checked.entries, Issue::all(checked), could_not_check);
    }

    fn finish(&self, across: Option<&[Finding]>) -> String {
        let mut all = self.clone();
        if let Some(across) = across {
            all.suite("across hosts", &[], across.iter().map(Issue::of_finding), false);
        }
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <testsuites name=\"rdmactl check\" {}>\n{}</testsuites>\n",
            all.counts, all.suites
        )
    }
}

impl Junit {
    fn suite<'a>(
        &mut self,
        name: &str,
        entries: &[KeyPath],
        issues: impl Iterator<Item = Issue<'a>>,
        could_not_check: bool,
    ) {
        let mut cases: BTreeMap<_, Vec<_>> =
            entries.iter().map(|entry| (entry.to_string(), Vec::new())).collect();
        for issue in issues {
            let grade = match issue.severity {
                Some(Severity::Warning) => Grade::Remark,
                Some(Severity::Unknown) => Grade::Error,
                _ if could_not_check => Grade::Error,
                _ => Grade::Failure,
            };
            let entry = issue.entry.as_ref().map(KeyPath::to_string);
            let case = entry.or(issue.resource.map(ToString::to_string));
            cases.entry(case.unwrap_or(issue.code.to_owned())).or_default().push((grade, issue));
        }
        // Some readers take a suite without cases for a failed run.
        if cases.is_empty() {
            cases.insert("config".to_owned(), Vec::new());
        }

        let name = escape(name);
        let mut counts = Counts { tests: cases.len(), ..Counts::default() };
        let mut body = String::new();
        for (case, issues) in &cases {
            body += &format!("    <testcase classname=\"{name}\" name=\"{}\"", escape(case));
            let Some((grade, gravest)) = issues.iter().min_by_key(|(grade, _)| *grade) else {
                body += "/>\n";
                continue;
            };
            counts.failures += usize::from(*grade == Grade::Failure);
            counts.errors += usize::from(*grade == Grade::Error);
            let summary =
                format!(" type=\"{}\" message=\"{}\"", gravest.code, escape(&gravest.message));
            let (element, summary) = match grade {
                Grade::Failure => ("failure", summary),
                Grade::Error => ("error", summary),
                Grade::Remark => ("system-out", String::new()),
            };
            let details: String = issues.iter().map(|(_, issue)| details(issue)).collect();
            body +=
                &format!(">\n      <{element}{summary}>{details}</{element}>\n    </testcase>\n");
        }
        self.suites += &format!("  <testsuite name=\"{name}\" {counts}>\n{body}  </testsuite>\n");
        self.counts.tests += counts.tests;
        self.counts.failures += counts.failures;
        self.counts.errors += counts.errors;
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tests, failures, errors } = self;
        write!(formatter, "tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\"")
    }
}

fn details(issue: &Issue<'_>) -> String {
    let lines = [
        Some(format!("{}: {}", issue.code, issue.message)),
        issue.source.map(|source| format!("  at {}:{}", source.file, source.line)),
        issue.hint.map(|hint| format!("  help: {hint}")),
    ];
    lines.iter().flatten().map(|line| escape(line) + "\n").collect()
}

/// XML cannot hold most control characters or U+FFFE and U+FFFF, not even as references.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in printable(text).chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_default()),
            _ => escaped.push(character),
        }
    }
    escaped
}
