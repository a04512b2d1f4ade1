//! Putting the guest back as it booted, which is much faster than booting it again.

mod files;
mod modules;
mod network;
mod processes;
mod sysctls;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::Guest;

struct BootState {
    processes: processes::Processes,
    files: files::Files,
    modules: modules::Modules,
    sysctls: sysctls::Sysctls,
    network: network::Network,
}

/// The first call finds the guest untouched, and records it.
pub fn to_boot_state(guest: &Guest) {
    static BOOT_STATE: OnceLock<BootState> = OnceLock::new();
    let Some(boot) = BOOT_STATE.get() else {
        BOOT_STATE.get_or_init(|| BootState {
            processes: processes::Processes::record(),
            files: files::Files::record(),
            modules: modules::Modules::record(),
            sysctls: sysctls::Sysctls::record(),
            network: network::Network::record(),
        });
        return;
    };
    // Processes go first, because one that holds a device open blocks its removal for good.
    boot.processes.restore(guest);
    // Then files, because a test may have removed the tools that the other steps run.
    boot.files.restore();
    // Interfaces that are created again take their settings from the defaults.
    boot.sysctls.restore();
    boot.network.restore(guest);
    boot.modules.restore(guest);
}

/// The paths in a folder; none if it is missing.
fn entries(folder: impl AsRef<Path>) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into_owned()
}
