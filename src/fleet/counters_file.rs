//! A reading of counters as a file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::engine;
use crate::model::{Failure, HostIdentity, SavedCounters, While};
use crate::sys::files;

const FORMAT: u32 = 1;
const HINT: &str = "save one on this host with `rdmactl counters --save FILE`";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    counters: T,
}

pub fn write(path: &Path, counters: &SavedCounters) -> Result<(), Failure> {
    let text = serde_json::to_string(&Stored { format: FORMAT, counters })? + "\n";
    files::save(path, text.as_bytes())
}

/// Refuses one of another host or boot, whose counts would hide new errors.
pub fn read(path: &Path, host: &HostIdentity) -> Result<SavedCounters, Failure> {
    let read = || {
        let bytes = super::snapshot_file::bytes(path)?;
        engine::check_format(engine::format_of(&bytes).map_err(damaged)?, FORMAT)?;
        let stored: Stored<SavedCounters> = serde_json::from_slice(&bytes).map_err(damaged)?;
        let then = &stored.counters.host;
        match () {
            // A host may be given another name while it runs.
            () if then.boot_id == host.boot_id && !host.boot_id.is_empty() => Ok(stored.counters),
            () if (&then.machine_id, &then.hostname) != (&host.machine_id, &host.hostname) => {
                Err(Failure::new(format!("it is of another host, {:?}", then.hostname)))
            }
            () if then.boot_id != host.boot_id => Err(Failure::new("it is from another boot")),
            () => Ok(stored.counters),
        }
    };
    read().cannot(format_args!("count from {}", path.display())).map_err(|own| own.or_hint(HINT))
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::new(format!("it is damaged, or is not a file that `counters --save` wrote ({cause})"))
}
