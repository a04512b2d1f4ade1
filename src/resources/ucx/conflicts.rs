//! Other people's lines in ucx.conf that can beat ours.

use std::path::Path;

use super::{BLOCKS, Observed};
use crate::model::{Code, Finding, Owner};
use crate::resources::common::block::text::Assignment;
use crate::sys::libraries::ucx::{self, Report};

/// Findings for the lines that keep `name=value` from holding, here or on some hosts.
pub fn of(
    name: &str,
    value: &str,
    report: &Report,
    observed: &Observed,
    owner: &Owner,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, shared) in report.files.iter().filter_map(|path| observed.files.get_key_value(path))
    {
        let Some(document) = BLOCKS.document(shared) else { continue };
        let lines: Vec<_> = document.assignments().collect();
        for line in lines.iter().filter(|line| line.owner != Some(owner) && line.value != value) {
            // Our block is in the last file that exists, after its plain lines.
            let is_later = Some(path) == observed.settings_file.as_ref() && line.section.is_some();
            if line.name == name && is_later {
                findings.push(section(line, path, &lines, report));
            } else if is_more_specific(line.name, name, report) {
                let message =
                    format!("{} is more specific than {name}, and overrides it", place(line, path));
                let finding = Finding::warning(Code::UcxSettingShadowed, message);
                findings
                    .push(finding.hint(format!("remove that line, or declare {} too", line.name)));
            }
        }
    }
    findings
}

fn section(
    line: &Assignment<'_>,
    path: &Path,
    lines: &[Assignment<'_>],
    report: &Report,
) -> Finding {
    let mut numbers = report.version.split('.').map(|number| number.parse().unwrap_or(0));
    let knows_conditions = (numbers.next(), numbers.next()) >= (Some(1_u32), Some(17));
    let mut earlier =
        lines.iter().filter(|other| other.section == line.section && other.line < line.line);
    let is_conditional = knows_conditions && earlier.any(|other| !other.name.starts_with("UCX_"));
    let (place, section) = (place(line, path), line.section.unwrap_or_default());
    let finding = if is_conditional {
        Finding::warning(
            Code::UcxSettingShadowed,
            format!("{place} wins on the hosts that {section} matches"),
        )
    } else {
        Finding::blocker(
            Code::UcxSettingOverridden,
            format!("{place} wins, as {section} holds on every host"),
        )
    };
    finding.hint("remove that line, or the setting")
}

fn is_more_specific(theirs: &str, ours: &str, report: &Report) -> bool {
    ucx::set_by(&report.variables, ours).any(|(own_name, variable)| {
        let names = std::iter::once(own_name).chain(&variable.inherits);
        names.take_while(|name| *name != ours).any(|name| name == theirs)
    })
}

fn place(line: &Assignment<'_>, path: &Path) -> String {
    format!("{}={} in {}:{}", line.name, line.value, path.display(), line.line)
}
