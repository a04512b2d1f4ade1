//! Restores sysctls.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{entries, name_of};

/// These are writable, yet are no settings.
const VOLATILE: [&str; 3] = ["ns_last_pid", "stat_refresh", "tainted"];

pub struct Sysctls(Vec<(PathBuf, Vec<u8>)>);

impl Sysctls {
    pub fn record() -> Self {
        let mut sysctls = Self(Vec::new());
        for folder in ["fs", "kernel", "net", "vm"] {
            sysctls.record_below(&Path::new("/proc/sys").join(folder));
        }
        sysctls
    }

    fn record_below(&mut self, folder: &Path) {
        for path in entries(folder) {
            let name = name_of(&path);
            // The NICs' own settings go with them when their drivers are bound again.
            if name.starts_with("eth") || VOLATILE.contains(&&*name) {
                continue;
            }
            let metadata = path.metadata().unwrap();
            if metadata.is_dir() {
                self.record_below(&path);
            } else if metadata.permissions().mode() & 0o200 != 0
                && let Ok(value) = fs::read(&path)
            {
                self.0.push((path, value));
            }
        }
    }

    /// Writing one can change others, as `forwarding` does, so this repeats until all agree.
    pub fn restore(&self) {
        let mut changed = Vec::new();
        for _ in 0..4 {
            changed = self.0.iter().filter(|sysctl| differs(sysctl)).collect();
            if changed.is_empty() {
                return;
            }
            for (path, value) in &changed {
                // It may be refused until another is back, as a minimum above its maximum is.
                let _ = fs::write(path, value);
            }
        }
        let paths: Vec<_> = changed.iter().map(|(path, _)| path).collect();
        panic!("cannot restore {paths:?}");
    }
}

fn differs((path, value): &(PathBuf, Vec<u8>)) -> bool {
    fs::read(path).is_ok_and(|now| now != *value)
}
