//! Reading the configured limits and the live ones.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Limit, Limits};
use crate::model::{Failure, Seen};
use crate::resources::common::file::ObservedFile;
use crate::sys::{Host, drop_ins, process};

const PAM_DROP_IN: &str = "/etc/security/limits.d/90-rdmactl.conf";
const SYSTEMD_DROP_IN: &str = "/etc/systemd/system.conf.d/90-rdmactl.conf";
pub const SYSTEMCTL_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// PAM's limits for `*`, which are those of every user without a line of their own.
    pub logins: Configured,
    /// PAM's limits for root, to whom Debian does not apply `*`.
    pub root: Configured,
    /// systemd's `DefaultLimitMEMLOCK`, as its files have it.
    pub services: Configured,
    /// What the running systemd gives to a new service. Absent where none runs.
    pub manager: Seen<Limits>,
    /// The limits of pid 1. Without systemd, services inherit them.
    pub init: Seen<Limits>,
    /// The limits of this process.
    pub process: Seen<Limits>,
    /// Whether this process descends from a login.
    pub is_login: bool,
    /// Whether one of rdmactl's files was written during this boot.
    pub is_recent: bool,
    pub pam_drop_in: ObservedFile,
    pub systemd_drop_in: ObservedFile,
}

/// The last word on the soft and on the hard limit, each with the file that has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Configured {
    pub soft: Option<(Limit, String)>,
    pub hard: Option<(Limit, String)>,
}

impl Configured {
    /// The limit, if the soft and the hard one are set and agree.
    pub fn limit(&self) -> Option<Limit> {
        let (soft, hard) = (self.soft.as_ref()?.0, self.hard.as_ref()?.0);
        (soft == hard).then_some(soft)
    }
}

impl Observed {
    /// The limit, if logins and services are all configured to get the same.
    pub fn configured(&self) -> Option<Limit> {
        let limit = self.logins.limit();
        if self.root.limit() == limit && self.services.limit() == limit { limit } else { None }
    }
}

pub fn observe(host: &Host, wanted: Option<Limit>) -> Observed {
    let mut domains = pam(host);
    let services = systemd(host);
    let drop_ins = [PAM_DROP_IN, SYSTEMD_DROP_IN];
    let age = |path| host.metadata(path).ok()?.modified().ok()?.elapsed().ok();
    let uptime = host.attribute("/proc/uptime").ok();
    let uptime = uptime.and_then(|text| text.split('.').next()?.parse::<u64>().ok());
    Observed {
        logins: domains.remove("*").unwrap_or_default(),
        root: domains.remove("root").unwrap_or_default(),
        // Asking takes a process, so a host that is in sync is spared it.
        manager: match host.is_live() && host.exists("/run/systemd/system") {
            true if wanted.is_some() && services.limit() == wanted => Seen::default(),
            true => manager().into(),
            false => Seen::Absent,
        },
        services,
        init: live(host, "1"),
        process: live(host, "self"),
        is_login: host.attribute("/proc/self/loginuid").ok().is_some_and(|id| id != "4294967295"),
        is_recent: drop_ins.into_iter().filter_map(age).any(|age| Some(age.as_secs()) <= uptime),
        pam_drop_in: ObservedFile::read(host, PAM_DROP_IN),
        systemd_drop_in: ObservedFile::read(host, SYSTEMD_DROP_IN),
    }
}

pub fn manager() -> Result<Limits, Failure> {
    let arguments = ["show", "--property=DefaultLimitMEMLOCK,DefaultLimitMEMLOCKSoft"];
    let output = process::run("systemctl", &arguments, SYSTEMCTL_LIMIT)?;
    let limit = |key| {
        let value = drop_ins::value(&output, "", key).and_then(Limit::from_bytes);
        value.ok_or_else(|| Failure::new(format!("systemctl does not show {key}")))
    };
    Ok(Limits { soft: limit("DefaultLimitMEMLOCKSoft")?, hard: limit("DefaultLimitMEMLOCK")? })
}

fn pam(host: &Host) -> BTreeMap<String, Configured> {
    let mut domains: BTreeMap<_, Configured> = BTreeMap::new();
    let later = drop_ins::paths(host, &["/etc/security/limits.d"], ".conf");
    for path in std::iter::once("/etc/security/limits.conf".to_owned()).chain(later) {
        let text = host.text(&path).ok().unwrap_or_default();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let line = line.split('#').next().unwrap_or_default().to_ascii_lowercase();
            let words: Vec<_> = line.split_whitespace().collect();
            let [domain, kind, "memlock", value, ..] = words[..] else { continue };
            let Some(limit) = Limit::from_kibibytes(value) else { continue };
            let configured = domains.entry(domain.to_owned()).or_default();
            if matches!(kind, "soft" | "-") {
                configured.soft = Some((limit, path.clone()));
            }
            if matches!(kind, "hard" | "-") {
                configured.hard = Some((limit, path.clone()));
            }
        }
    }
    domains
}

fn systemd(host: &Host) -> Configured {
    let later = drop_ins::paths(host, &drop_ins::systemd_folders("system.conf.d"), ".conf");
    let paths = std::iter::once("/etc/systemd/system.conf".to_owned()).chain(later);
    let last = paths.rev().find_map(|path| {
        let text = host.text(&path).ok()?;
        let value = drop_ins::value(&text, "Manager", "DefaultLimitMEMLOCK")?;
        let (soft, hard) = value.split_once(':').unwrap_or((value, value));
        Some(Configured {
            soft: Some((Limit::from_bytes(soft)?, path.clone())),
            hard: Some((Limit::from_bytes(hard)?, path)),
        })
    });
    last.unwrap_or_default()
}

fn live(host: &Host, process: &str) -> Seen<Limits> {
    host.attribute(format!("/proc/{process}/limits")).parse(|text| {
        let line = text.lines().find_map(|line| line.strip_prefix("Max locked memory"))?;
        let mut limits = line.split_whitespace().map(Limit::from_bytes);
        Some(Limits { soft: limits.next()??, hard: limits.next()?? })
    })
}
