//! GitHub Actions' workflow commands, which annotate the config's lines.

use std::collections::HashMap;

use super::{Checked, Format, Issue, totals};
use crate::engine::Status;
use crate::model::Finding;
use crate::model::text::{list, printable};

/// GitHub shows few annotations a step, so hosts with one fault share one.
#[derive(Default)]
pub struct Github {
    /// From a command and its message to its place in the output and its hosts.
    annotations: HashMap<(String, String), (usize, Vec<String>)>,
    statuses: Vec<Status>,
}

impl Format for Github {
    fn host(&mut self, checked: &Checked) {
        self.statuses.push(checked.verdict.status);
        for issue in Issue::all(checked) {
            let place = self.annotations.len();
            let (_, hosts) =
                self.annotations.entry(annotation(&issue)).or_insert((place, Vec::new()));
            if !checked.label.is_empty() && hosts.last() != Some(&checked.label) {
                hosts.push(checked.label.clone());
            }
        }
    }

    fn finish(&self, across: Option<&[Finding]>) -> String {
        let mut annotations: Vec<_> = self.annotations.iter().collect();
        annotations.sort_by_key(|(_, (place, _))| place);
        let mut text = String::new();
        for ((command, message), (_, hosts)) in annotations {
            let hosts = if hosts.is_empty() { String::new() } else { list(hosts) + ": " };
            text += &format!("{command}{}{message}\n", data(&hosts));
        }
        for finding in across.unwrap_or_default() {
            let (command, message) = annotation(&Issue::of_finding(finding));
            text += &format!("{command}{message}\n");
        }
        // This line is no command, so it holds no text from a host.
        text + &totals(self.statuses.iter().copied())
    }
}

fn annotation(issue: &Issue<'_>) -> (String, String) {
    let level = if issue.is_warning() { "warning" } else { "error" };
    let place = issue.source.filter(|source| source.file != "<stdin>").map(|source| {
        let file = property(source.file.trim_start_matches("./"));
        format!("file={file},line={},col={},", source.line, source.column)
    });
    let title = match issue.resource {
        Some(resource) => format!("{} {resource}", issue.code),
        None => issue.code.to_owned(),
    };
    let hint = issue.hint.map(|hint| format!("\nhelp: {hint}")).unwrap_or_default();
    let command = format!("::{level} {}title={}::", place.unwrap_or_default(), property(&title));
    (command, data(&format!("{}{hint}", issue.message)))
}

fn data(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).into_owned()
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
