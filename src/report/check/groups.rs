//! Hosts that have the same drift, told once.

use std::collections::HashMap;

use serde::Serialize;

use super::{Checked, Format, STATUSES, totals};
use crate::engine::Status;
use crate::model::Finding;
use crate::model::text::{count, printable};
use crate::report::{Verdict, findings, json, plan};

const WIDTH: usize = 100;

/// By what there is to say of the hosts.
#[derive(Default)]
pub struct Groups(HashMap<String, Group>);

#[derive(Serialize)]
struct Group {
    status: Status,
    hosts: Vec<String>,
    #[serde(skip)]
    first_seen: usize,
}

/// The last line of JSON.
#[derive(Serialize)]
struct Across<'a> {
    #[serde(flatten)]
    document: json::Document<'a>,
    groups: Vec<&'a Group>,
}

impl Groups {
    /// The largest first, so that the odd hosts end up next to the prompt.
    fn ordered(&self) -> Vec<(&String, &Group)> {
        let mut groups: Vec<_> = self.0.iter().collect();
        groups.sort_by_key(|(_, group)| (std::cmp::Reverse(group.hosts.len()), group.first_seen));
        groups
    }

    pub fn json<'a>(&'a self, across: &'a Verdict) -> impl Serialize + 'a {
        let groups = self.ordered().into_iter().map(|(_, group)| group).collect();
        Across { document: json::document(across), groups }
    }
}

impl Format for Groups {
    fn host(&mut self, Checked { label, verdict, .. }: &Checked) {
        let actions = plan::list(&verdict.plan.actions);
        let gap = if actions.is_empty() { "" } else { "\n" };
        let body = format!("{actions}{gap}{}", findings::render(&verdict.plan.findings));
        let group = Group { status: verdict.status, hosts: Vec::new(), first_seen: self.0.len() };
        self.0.entry(body).or_insert(group).hosts.push(label.clone());
    }

    fn finish(&self, across: Option<&[Finding]>) -> String {
        let mut text = String::new();
        for (body, group) in self.ordered() {
            let status = STATUSES.iter().find(|(status, ..)| *status == group.status);
            let words = status.map_or("", |(.., words)| words);
            let heading = format!("{} {words}:", count(group.hosts.len(), "host"));
            text.extend([&wrapped(heading, &group.hosts), "\n\n", body]);
        }
        if let Some(across) = across.filter(|across| !across.is_empty()) {
            text.extend(["Across hosts:\n\n", &findings::render(across)]);
        }
        text + &totals(self.0.values().flat_map(|group| group.hosts.iter().map(|_| group.status)))
    }
}

/// Names every host, however many there are.
fn wrapped(mut text: String, hosts: &[String]) -> String {
    let mut line_start = 0;
    for (index, host) in hosts.iter().enumerate() {
        let host = printable(host);
        text.extend((index > 0).then_some(','));
        if index > 0 && text.len() - line_start + host.len() + 2 > WIDTH {
            text.push_str("\n ");
            line_start = text.len() - 1;
        }
        text.extend([" ", &host]);
    }
    text
}
