//! Selectors and settings, planned against trees of hardware hosts.

mod managers;
mod selectors;
mod tuning;

use crate::support::Run;

/// Each change as `interface/eth0 mtu 9000`.
fn changes(run: &Run) -> Vec<String> {
    let text = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let of_action = |action: serde_json::Value| {
        let changes = action["changes"].as_array().unwrap().iter();
        let words = changes.map(|change| [&action["resource"], &change["field"], &change["after"]]);
        words.map(|words| words.map(text).join(" ")).collect::<Vec<_>>()
    };
    run.actions().into_iter().flat_map(of_action).collect()
}

/// The messages and hints of the findings with this code.
#[track_caller]
fn told(run: &Run, code: &str) -> String {
    let findings = run.findings(code);
    assert!(!findings.is_empty(), "wanted {code} from {run}");
    findings.iter().map(|finding| format!("{} {}\n", finding["message"], finding["hint"])).collect()
}

/// The lines of the config that the first finding with this code points at.
#[track_caller]
fn lines(run: &Run, code: &str) -> Vec<u64> {
    told(run, code);
    let finding = &run.findings(code)[0];
    let related = finding["related"].as_array().into_iter().flatten();
    let sources = related.chain([&finding["source"]]);
    let mut lines: Vec<_> = sources.map(|source| source["line"].as_u64().unwrap()).collect();
    lines.sort_unstable();
    lines
}
