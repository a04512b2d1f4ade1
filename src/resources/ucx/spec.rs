//! The `ucx` section of a config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{BLOCKS, SONAME, is_event_moderation};
use crate::model::{Code, Finding, KeyPath};
use crate::resources::common::block::settings::{self, DeviceList, Settings};
use crate::sys::libraries::check_path;

/// UCX reads lines into a buffer of 200 bytes.
pub const LINE_LIMIT: usize = 198;
pub const NET_DEVICES: &str = "UCX_NET_DEVICES";
pub const TRAFFIC_CLASS: &str = "UCX_IB_TRAFFIC_CLASS";

/// The settings of UCX.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Ucx")]
pub struct Spec {
    /// The path of libucp, for a UCX that is not the loader's default.
    pub library: Option<PathBuf>,
    /// The RDMA devices to use: names, or `{ref: label}` for a key under `devices`. It gives
    /// UCX_NET_DEVICES and, for `lossless` ones, UCX_IB_TRAFFIC_CLASS.
    pub devices: Option<DeviceList>,
    /// `UCX_*` variables, written to the ucx.conf that this UCX reads.
    pub settings: Option<Settings>,
}

impl Spec {
    pub fn library(&self) -> &Path {
        self.library.as_deref().unwrap_or(Path::new(SONAME))
    }

    pub fn settings(&self) -> BTreeMap<&str, &str> {
        settings::pairs(self.settings.as_ref())
    }
}

/// The errors that hold on any host.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut findings = settings::validate(&spec.settings(), "UCX_", LINE_LIMIT, &BLOCKS.key());
    findings.extend(spec.devices.as_ref().and(settings::declared_twice(
        "ucx",
        NET_DEVICES,
        &spec.settings(),
    )));
    let bad_path = spec.library.as_deref().and_then(check_path);
    findings.extend(bad_path.map(|finding| finding.at(KeyPath::new("ucx").join("library"))));
    for (name, value) in spec.settings() {
        let is_period = is_event_moderation(name) && name.ends_with("PERIOD");
        let finding = if value.contains(" ;") {
            Finding::error(
                Code::InvalidSetting,
                format!("UCX would read the end of {name} as a comment"),
            )
            .hint("take out the space before `;`")
        } else if is_period && value.parse::<u64>().is_ok_and(|seconds| seconds > 0) {
            Finding::error(
                Code::InvalidSetting,
                format!("UCX would read {name} as {value} seconds"),
            )
            .hint(format!("give a unit, as in {value}us"))
        } else {
            continue;
        };
        findings.push(finding.at(BLOCKS.key().join(name)));
    }
    findings
}
