//! Each RoCE port's path from the ToS to PFC, for `status`.

use serde_json::{Value, json};

use crate::catalog::Snapshot;
use crate::catalog::qos::{Path, Priority, Source, paths};
use crate::model::{DeviceName, Seen, text};

/// Only interfaces that have DCB get a row.
pub(super) fn rows(snapshot: &Snapshot) -> Vec<Vec<String>> {
    let header =
        ["DEVICE", "PORT", "INTERFACE", "TOS", "DSCP", "PRIORITY", "PFC", "PAUSE", "LOSSLESS"];
    let mut rows = vec![header.map(str::to_owned).to_vec()];
    let or_unknown = |known: Option<String>| known.unwrap_or_else(|| "unknown".to_owned());
    for (name, _, number, _) in snapshot.topology.ports() {
        for path in paths(snapshot, name, number) {
            let Some(pfc) = path.pfc.get() else { continue };
            let priority = |Priority { number, source }: &Priority| match source {
                Source::Listed => number.to_string(),
                Source::Assumed => format!("{number} (assumed)"),
                Source::Untagged => format!("{number} (DSCP not trusted)"),
            };
            let pause = match path.has_pause {
                Seen::Absent => Some(""),
                _ => path.has_pause.get().map(|&on| if on { "on" } else { "off" }),
            };
            rows.push(vec![
                name.to_string(),
                number.to_string(),
                path.interface.to_string(),
                or_unknown(path.tos.get().map(u8::to_string)),
                or_unknown(path.dscp().map(|own| own.to_string())),
                or_unknown(path.priority.get().map(priority)),
                text::list(pfc),
                or_unknown(pause.map(str::to_owned)),
                or_unknown(path.is_lossless().map(|is| if is { "yes" } else { "no" }.to_owned())),
            ]);
        }
    }
    rows
}

pub(super) fn json(snapshot: &Snapshot, name: &DeviceName, port: u32) -> Value {
    let of_path = |path: Path<'_>| {
        json!({
            "interface": path.interface,
            "tos": path.tos.get(),
            "dscp": path.dscp(),
            "priority": path.priority.get().map(|own| own.number),
            "priority_source": path.priority.get().map(|own| own.source),
            "pfc": path.pfc.get(),
            "pause": path.has_pause.get(),
            "lossless": path.is_lossless(),
        })
    };
    paths(snapshot, name, port).into_iter().map(of_path).collect()
}
