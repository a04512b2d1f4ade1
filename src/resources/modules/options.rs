//! The parameters that modprobe gives to modules, and whether a loaded module has got them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Module;
use super::drop_in::{initramfs, modified};
use crate::model::ModuleName;
use crate::model::text::words;
use crate::sys::{Host, clock, drop_ins};

pub const COMMAND_LINE: &str = "/proc/cmdline";
const FOLDERS: [&str; 5] = [
    "/etc/modprobe.d",
    "/run/modprobe.d",
    "/usr/local/lib/modprobe.d",
    "/usr/lib/modprobe.d",
    "/lib/modprobe.d",
];

/// The kernel does not tell when it loaded a module, so between these two nothing is certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Written {
    /// And before the initramfs was built, which may have loaded the module.
    BeforeBoot,
    AfterLoad,
}

/// Fills in `configured`, `configured_by` and `written`. Of two values for one parameter, the later wins.
pub fn observe(host: &Host, kernel: &str, modules: &mut BTreeMap<ModuleName, Module>) {
    let booted = SystemTime::now().checked_sub(clock::since_boot());
    let settled = initramfs(host, kernel).map_or(booted, |(built, _)| booted.min(Some(built)));
    let mut add = |name: &str,
                   word: &str,
                   path: &str,
                   (time, changed): (Option<SystemTime>, Option<SystemTime>)| {
        // The kernel takes a bare name for a switch that is on.
        let (parameter, value) =
            word.trim_start_matches('"').split_once('=').unwrap_or((word, "1"));
        let Ok(name) = name.trim_start_matches('"').parse::<ModuleName>() else { return };
        let Some(module) = modules.get_mut(&name) else { return };
        // Its folder gets a time when someone first looks at it, which is never before the load.
        let seen = || modified(host, &format!("/sys/module/{name}"));
        let written = match time.filter(|_| host.is_live()) {
            Some(time) if changed.max(Some(time)) < settled => Some(Written::BeforeBoot),
            Some(time) if seen().is_some_and(|seen| seen < time) => Some(Written::AfterLoad),
            _ => None,
        };
        let parameter = parameter.replace('-', "_");
        module.written.remove(&parameter);
        module.written.extend(written.map(|written| (parameter.clone(), written)));
        module.configured_by.insert(parameter.clone(), path.to_owned());
        module.configured.insert(parameter, value.trim_matches('"').to_owned());
    };
    for path in drop_ins::paths(host, &FOLDERS, ".conf") {
        let text = host.text(&path).ok().unwrap_or_default();
        // Packages and `cp -p` give a new file an old time, but cannot set that of its inode.
        let changed = host.metadata(&path).ok().and_then(|own| own.ctime().try_into().ok());
        let changed =
            changed.and_then(|own| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(own)));
        let time = (modified(host, &path), changed);
        for line in text.replace("\\\n", "").lines() {
            if let ["options", module, given @ ..] = words(line).as_slice() {
                given.iter().for_each(|word| add(module, word, &path, time));
            }
        }
    }
    let command_line = host.text(COMMAND_LINE).ok().unwrap_or_default();
    for (module, word) in words(&command_line).into_iter().filter_map(|word| word.split_once('.')) {
        add(module, word, COMMAND_LINE, (Some(SystemTime::UNIX_EPOCH), None));
    }
}
