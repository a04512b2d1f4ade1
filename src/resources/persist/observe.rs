//! Reading the copies, the unit and the state of the service, without starting a process.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{COPIES, copies_among, copy_of, unit};
use crate::model::{Kind, Observing, Seen};
use crate::resources::common::file::ObservedFile;
use crate::sys::Host;
use crate::sys::libraries::trust;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// Of all owners; with the content of those that may be planned for.
    pub(super) copies: Seen<Vec<ObservedFile>>,
    pub(super) local_unit: ObservedFile,
    pub(super) packaged_unit: Option<PathBuf>,
    pub(super) link: ObservedFile,
    /// What a local unit is to run.
    pub(super) program: String,
    pub(super) has_program_copy: bool,
    /// None in a captured tree.
    pub(super) systemd: Option<Systemd>,
    /// The caller's network namespace is not the one that the host boots into.
    pub(super) in_other_namespace: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Systemd {
    Missing,
    /// Installed, as in an image that is being built.
    NotBooted,
    ServiceStopped,
    ServiceRuns,
}

pub fn observe(host: &Host, observing: Observing<'_>) -> Observed {
    let own_copy = copy_of(observing.owner);
    let has_persisted =
        observing.ours(Kind::File).any(|record| Path::new(&record.resource.name) == own_copy);
    if !(observing.persist || observing.everything || has_persisted) {
        return Observed::default();
    }

    let mut paths = match host.list(COPIES) {
        Seen::Absent => Seen::Is(Vec::new()),
        names => names.map(copies_among),
    };
    if let Seen::Is(paths) = &mut paths
        && !paths.contains(&own_copy)
    {
        paths.push(own_copy.clone());
    }
    let read = |path: PathBuf| match observing.everything || path == own_copy {
        true => ObservedFile::read(host, path),
        false => ObservedFile { path, ..ObservedFile::default() },
    };
    let local_unit = ObservedFile::read(host, unit::LOCAL);
    let first_namespace = if host.is_live() { host.link_name("/proc/1/ns/net") } else { None };
    Observed {
        copies: paths.map(|paths| paths.into_iter().map(read).collect()),
        packaged_unit: unit::PACKAGED.into_iter().find(|path| host.exists(path)).map(PathBuf::from),
        link: ObservedFile::read(host, unit::LINK),
        program: program(host, &local_unit),
        has_program_copy: host.exists(unit::PROGRAM_COPY),
        systemd: host.is_live().then(|| systemd(host)),
        in_other_namespace: first_namespace
            .is_some_and(|first| first != observing.identity.network_namespace),
        local_unit,
    }
}

fn systemd(host: &Host) -> Systemd {
    let is_installed = || {
        ["/usr/lib/systemd/systemd", "/lib/systemd/systemd"].iter().any(|path| host.exists(path))
    };
    match host.exists("/run/systemd/system") {
        true if host.exists(unit::RUNTIME_FOLDER) => Systemd::ServiceRuns,
        true => Systemd::ServiceStopped,
        false if is_installed() => Systemd::NotBooted,
        false => Systemd::Missing,
    }
}

/// The unit keeps its program while that exists, so that a check by another binary sees no drift.
fn program(host: &Host, local_unit: &ObservedFile) -> String {
    let named = local_unit.content().and_then(unit::program).filter(|path| unit::can_name(path));
    let is_outdated =
        |path: &str| path.starts_with(unit::PROGRAM_COPY_PREFIX) && path != unit::PROGRAM_COPY;
    // A capture seldom holds programs.
    let kept = named.filter(|path| !host.is_live() || (host.exists(path) && !is_outdated(path)));
    let own = || host.is_live().then(|| installed_self(host))?;
    kept.map(str::to_owned).or_else(own).unwrap_or_else(|| unit::PROGRAM_COPY.to_owned())
}

/// This binary, if it is in a place that is there at boot and that only root can write.
fn installed_self(host: &Host) -> Option<String> {
    let path = host.link_target("/proc/self/exe")?;
    let is_installed =
        ["/usr", "/opt", "/bin", "/sbin"].iter().any(|folder| path.starts_with(folder));
    let is_safe = is_installed && trust::only_root_writes(&path).is_ok();
    path.to_str().filter(|path| is_safe && unit::can_name(path)).map(str::to_owned)
}
