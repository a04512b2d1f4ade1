//! The flows in force, with what each rule has matched, for `status`.

use serde_json::{Value, json};

use crate::catalog::flows::{self, Deployment, Entry, Observed};
use crate::model::text;

const HEADINGS: [&str; 7] =
    ["MATCHER", "TABLE", "PRIORITY", "PACKETS", "BYTES", "HARDWARE", "RULE"];

/// Empty when there are none.
pub fn text(observed: &Observed) -> String {
    observed.deployments().iter().map(table).collect::<Vec<_>>().join("\n")
}

fn table(deployment: &Deployment<'_>) -> String {
    let Deployment { flow, backend, target, direction, entries, .. } = deployment;
    let rows: Vec<_> =
        std::iter::once(HEADINGS.map(String::from)).chain(entries.iter().map(row)).collect();
    let mut widths = [0; HEADINGS.len()];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let title = format!("flow {flow}: {backend} on {target} {direction}");
    let mut lines = format!("{}\n", text::printable(&title));
    for row in rows {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        lines.extend([line.trim_end(), "\n"]);
    }
    lines
}

fn row(entry: &Entry<'_>) -> [String; HEADINGS.len()] {
    let Entry { matcher, rule, traffic, in_hardware, edited } = entry;
    let counted = |count: Option<u64>| count.map_or("-".to_owned(), |count| count.to_string());
    let actions = if *edited { "edited past recognition".to_owned() } else { rule.actions() };
    [
        text::printable(&text::shorten(matcher)).into_owned(),
        rule.table.to_string(),
        rule.priority.to_string(),
        counted(traffic.map(|traffic| traffic.packets)),
        counted(traffic.map(|traffic| traffic.bytes)),
        if *in_hardware { "yes" } else { "no" }.to_owned(),
        format!("{}: {actions}", rule.matching),
    ]
}

/// A list, with an item for each flow and place.
pub fn json(observed: &Observed) -> Value {
    let deployment = |deployment: &Deployment<'_>| {
        let target = if deployment.offload.is_some() { "interface" } else { "device" };
        json!({
            "name": deployment.flow,
            "backend": deployment.backend,
            target: deployment.target,
            "direction": deployment.direction,
            "offload": deployment.offload,
            "rules": deployment.entries.iter().map(rule).collect::<Value>(),
        })
    };
    observed.deployments().iter().map(deployment).collect()
}

fn rule(entry: &Entry<'_>) -> Value {
    let mut rule = flows::written_rule(entry.rule);
    rule["matcher"] = json!(entry.matcher);
    rule["table"] = json!(entry.rule.table);
    rule["priority"] = json!(entry.rule.priority);
    rule["packets"] = json!(entry.traffic.map(|traffic| traffic.packets));
    rule["bytes"] = json!(entry.traffic.map(|traffic| traffic.bytes));
    rule["in_hardware"] = json!(entry.in_hardware);
    rule["edited"] = json!(entry.edited);
    rule
}
