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
            text = text.trim_end().to_owned() + "\n  = this config cures it:\n\n";
            text.extend(config.lines().map(|line| format!("    {line}\n")));
            text.push('\n');
        }
        text
    };
    let summary = match problems.len() {
        0 => "No problems found.\n".to_owned(),
        number => format!("{} found.\n", count(number, "problem")),
    };
    problems.iter().map(one).chain([summary]).collect()
}

/// The error is why the host could not be read.
pub fn json(host: &str, problems: &Result<Vec<Problem>, Finding>) -> Value {
    let (status, findings) = match problems {
        Ok(problems) if problems.is_empty() => ("healthy", json!(problems)),
        Ok(problems) => ("unhealthy", json!(problems)),
        Err(finding) => ("failed", json!([finding])),
    };
    let host = Some(host).filter(|name| !name.is_empty());
    json!({"format": super::json::FORMAT, "host": host, "status": status, "findings": findings})
}
