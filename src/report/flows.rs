//! The flows in force, with what each rule has matched, for `status`.

use serde_json::{Value, json};

use super::table;
use crate::catalog::flows::{self, Deployment, Entry, Observed};
use crate::model::text;

/// Empty when there are none.
pub fn text(observed: &Observed) -> String {
    observed.deployments().iter().map(section).collect::<Vec<_>>().join("\n")
}

fn section(deployment: &Deployment<'_>) -> String {
    let Deployment { flow, backend, target, direction, entries, .. } = deployment;
    let heading = ["MATCHER", "TABLE", "PRIORITY", "PACKETS", "BYTES", "HARDWARE", "RULE"];
    let heading = heading.map(String::from).to_vec();
    let rows: Vec<_> = std::iter::once(heading).chain(entries.iter().map(row)).collect();
    let title = format!("flow {flow}: {backend} on {target} {direction}");
    format!("{}\n{}", text::printable(&title), table::render(&rows))
}

fn row(entry: &Entry<'_>) -> Vec<String> {
    let Entry { matcher, rule, traffic, in_hardware, edited } = entry;
    let actions = if *edited { "edited past recognition".to_owned() } else { rule.actions() };
    vec![
        text::shorten(matcher).into_owned(),
        rule.table.to_string(),
        rule.priority.to_string(),
        traffic.map(|traffic| traffic.packets.to_string()).unwrap_or_default(),
        traffic.map(|traffic| traffic.bytes.to_string()).unwrap_or_default(),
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
