//! JUnit XML: a suite for each host, and a case for each entry of the config.

use std::collections::BTreeMap;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Checked, Format, Issue};
use crate::engine::Status;
use crate::model::text::printable;
use crate::model::{Finding, KeyPath, Severity};

#[derive(Clone, Default)]
pub struct Junit {
    suites: Vec<TestSuite>,
}

/// A failure is drift, and an error is what kept the check from telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Failure,
    Error,
    Warning,
}

impl Format for Junit {
    fn host(&mut self, checked: &Checked) {
        let name = if checked.label.is_empty() { "host" } else { &checked.label };
        let could_not_check = checked.verdict.status == Status::Failed;
        self.suites.push(suite(name, &checked.entries, Issue::all(checked), could_not_check));
    }

    fn finish(&self, across: Option<&[Finding]>) -> String {
        let mut report = Report::new("rdmactl check");
        report.add_test_suites(self.suites.iter().cloned());
        if let Some(across) = across {
            let issues = across.iter().map(Issue::of_finding);
            report.add_test_suite(suite("across hosts", &[], issues, false));
        }
        // Only the writer can fail, and this one is memory.
        report.to_string().unwrap_or_default()
    }
}

fn suite<'a>(
    name: &str,
    entries: &[KeyPath],
    issues: impl Iterator<Item = Issue<'a>>,
    could_not_check: bool,
) -> TestSuite {
    let mut cases: BTreeMap<_, Vec<_>> =
        entries.iter().map(|entry| (entry.to_string(), Vec::new())).collect();
    for issue in issues {
        let grade = match issue.severity {
            Some(Severity::Warning) => Grade::Warning,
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

    let mut suite = TestSuite::new(escape(name));
    for (entry, issues) in &cases {
        let mut case = case(entry, issues);
        case.set_classname(suite.name.clone());
        suite.add_test_case(case);
    }
    suite
}

fn case(name: &str, issues: &[(Grade, Issue<'_>)]) -> TestCase {
    let mut case = TestCase::new(escape(name), TestCaseStatus::success());
    let Some((grade, worst)) = issues.iter().min_by_key(|(grade, _)| *grade) else { return case };
    let details: String = issues.iter().map(|(_, issue)| details(issue)).collect();
    case.status = TestCaseStatus::non_success(match grade {
        Grade::Failure => NonSuccessKind::Failure,
        Grade::Error => NonSuccessKind::Error,
        Grade::Warning => {
            case.set_system_out(details);
            return case;
        }
    });
    case.status.set_type(worst.code).set_message(escape(&worst.message)).set_description(details);
    case
}

fn details(issue: &Issue<'_>) -> String {
    let lines = [
        Some(format!("{}: {}", issue.code, issue.message)),
        issue.source.map(|source| format!("  at {}:{}", source.file, source.line)),
        issue.hint.map(|hint| format!("  help: {hint}")),
    ];
    lines.iter().flatten().map(|line| escape(line) + "\n").collect()
}

/// XML cannot hold most control characters, which quick-junit would drop, or U+FFFE and U+FFFF,
/// which it would write.
fn escape(text: &str) -> String {
    printable(text).replace('\u{fffe}', "\\u{fffe}").replace('\u{ffff}', "\\u{ffff}")
}
