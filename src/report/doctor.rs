//! What `doctor` found, each problem with its hint.

use serde_json::{Value, json};

use super::findings;
use crate::doctor::Problem;
use crate::model::Finding;
use crate::model::text::count;

pub fn text(problems: &[Problem]) -> String {
    let one = |Problem { finding, config }: &Problem| {
        let mut text = findings::render(std::slice::from_ref(finding));
        if let Some(config) = config {
            text = text.trim_end().to_owned() + "\n  = this config fixes it:\n\n";
            text.extend(config.lines().map(|line| format!("    {line}\n")));
            text.push('\n');
        }
        text
    };
    let summary = match problems.iter().filter(|own| !own.is_doubt()).count() {
        0 if !problems.is_empty() => {
            "No problems found, but some of the host's state could not be read.\n".to_owned()
        }
        0 => "No problems found.\n".to_owned(),
        number => format!("{} found.\n", count(number, "problem")),
    };
    problems.iter().map(one).chain([summary]).collect()
}

pub fn text_across(across: &[Finding]) -> String {
    format!("== Across hosts ==\n{}", findings::render(across))
}

pub fn json_across(across: &[Finding]) -> Value {
    json!({"format": super::json::FORMAT, "host": null, "status": "compared", "findings": across})
}

pub fn brief(label: Option<&str>, problems: &Result<Vec<Problem>, Finding>) -> String {
    let findings = problems.iter().flatten().map(|own| &own.finding).chain(problems.as_ref().err());
    let issues: Vec<_> = findings.map(|own| (own.code.as_str(), own.message.as_str())).collect();
    super::brief::line(label, &issues, "healthy")
}

/// The error is why the host could not be read.
pub fn json(host: &str, problems: &Result<Vec<Problem>, Finding>) -> Value {
    let (status, findings) = match problems {
        Ok(problems) if problems.is_empty() => ("healthy", json!(problems)),
        Ok(problems) if problems.iter().all(Problem::is_doubt) => ("unknown", json!(problems)),
        Ok(problems) => ("unhealthy", json!(problems)),
        Err(finding) => ("failed", json!([finding])),
    };
    let host = Some(host).filter(|name| !name.is_empty());
    json!({"format": super::json::FORMAT, "host": host, "status": status, "findings": findings})
}
