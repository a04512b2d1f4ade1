//! The `nccl` section of a config.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::BLOCKS;
use crate::model::{Code, Finding, text};
use crate::resources::common::block::settings::{self, DeviceList, Settings};

const IB_HCA: &str = "NCCL_IB_HCA";
pub const IB_TC: &str = "NCCL_IB_TC";

/// NCCL reads a name and a value into buffers of 1,024 bytes.
const LINE_LIMIT: usize = 1023;
/// Without `NCCL_`: the names in NCCL's source and manual of June 2026, and some that it has dropped.
const VARIABLES: &str = include_str!("variables.txt");

/// The settings of NCCL.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Nccl")]
pub struct Spec {
    /// The RDMA devices to use: names, or `{ref: label}` for a key under `devices`. It gives
    /// NCCL_IB_HCA and NCCL_IB_TC.
    pub devices: Option<DeviceList>,
    /// Variables such as NCCL_SOCKET_IFNAME, written to /etc/nccl.conf.
    pub settings: Option<Settings>,
}

impl Spec {
    pub fn settings(&self) -> BTreeMap<&str, &str> {
        settings::pairs(self.settings.as_ref())
    }

    pub fn derives_tos(&self) -> bool {
        self.devices.is_some() && !self.settings().contains_key(IB_TC)
    }
}

/// Its plugins read variables of their own from the file, so any name is allowed.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    let declared = spec.settings();
    let mut findings = settings::validate(&declared, "", LINE_LIMIT, &BLOCKS.key());
    findings.extend(spec.devices.as_ref().and(settings::declared_twice("nccl", IB_HCA, &declared)));
    if findings.is_empty() {
        findings.extend(
            declared.keys().filter_map(|name| Some(mistyped(name)?.at(BLOCKS.key().join(name)))),
        );
    }
    findings
}

fn mistyped(name: &str) -> Option<Finding> {
    const LIKENESS: f64 = 0.75;
    // A slip in the prefix, or none at all.
    let own = match name.split_once('_') {
        Some(("NCCL", rest)) if VARIABLES.lines().any(|known| known == rest) => return None,
        Some(("RCCL", _)) => return None,
        Some((prefix, rest)) if strsim::osa_distance(prefix, "NCCL") <= 1 => rest,
        _ => VARIABLES.lines().find(|known| *known == name)?,
    };
    let is_near = |known: &&str| {
        strsim::osa_distance(own, known) <= 1
            || strsim::normalized_damerau_levenshtein(own, known) >= LIKENESS
    };
    let hint = match text::nearest(own, VARIABLES.lines().filter(is_near)) {
        Some(nearest) => format!("did you mean NCCL_{nearest}?"),
        None => "check its spelling; a plugin or a newer NCCL may know it".to_owned(),
    };
    let message =
        format!("{name} is not a setting that NCCL is known to have, and NCCL would ignore it");
    Some(Finding::warning(Code::NcclUnknownSetting, message).on(BLOCKS.resource()).hint(hint))
}
