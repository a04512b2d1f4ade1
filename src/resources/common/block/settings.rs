//! The `settings` map of a config.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::model::{Code, Finding, KeyPath, Pattern, text};
use crate::resources::common::any_of::AnyOf;
use crate::resources::common::reference::NameOrReference;

pub type Settings = BTreeMap<String, SettingValue>;

/// Text that fits on one line.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SettingValue(String);

impl TryFrom<String> for SettingValue {
    type Error = String;

    fn try_from(value: String) -> Result<Self, String> {
        if value.chars().any(text::is_unprintable) || value.trim() != value {
            let shown = text::shorten(&value);
            return Err(format!(
                "{shown:?} cannot be a setting's value; write one line, with no space around it"
            ));
        }
        Ok(Self(value))
    }
}

impl JsonSchema for SettingValue {
    fn schema_name() -> Cow<'static, str> {
        "SettingValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

pub fn pairs(settings: Option<&Settings>) -> BTreeMap<&str, &str> {
    settings.into_iter().flatten().map(|(name, value)| (name.as_str(), value.0.as_str())).collect()
}

/// Checks that each name is like `PREFIX_NAME`, and that its line fits the reader's buffer.
pub fn validate(
    settings: &BTreeMap<&str, &str>,
    prefix: &str,
    line_limit: usize,
    key: &KeyPath,
) -> Vec<Finding> {
    let is_allowed = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let check = |(&name, &value): (&&str, &&str)| {
        let shown = text::shorten(name);
        let finding = if !name
            .strip_prefix(prefix)
            .is_some_and(|rest| !rest.is_empty() && rest.chars().all(is_allowed))
        {
            let corrected = shown.to_ascii_uppercase().replace(|c| !is_allowed(c), "_");
            let corrected = corrected.strip_prefix(prefix).unwrap_or(&corrected);
            Finding::error(
                Code::InvalidSetting,
                format!("{shown:?} cannot be the name of a setting"),
            )
            .hint(format!("spell it as the environment variable, such as {prefix}{corrected}"))
        } else if name.len() + 1 + value.len() > line_limit {
            Finding::error(Code::InvalidSetting, format!("the line for {shown} would be cut short"))
                .hint(format!(
                    "keep NAME=value within {line_limit} bytes, or set it in the environment"
                ))
        } else {
            return None;
        };
        Some(finding.at(key.join(name)))
    };
    settings.iter().filter_map(check).collect()
}

/// A name or a glob, which may end in a port as in `mlx5_0:1`; or `{ref: label}`; or a list of those.
pub type DeviceList = AnyOf<NameOrReference<Pattern>>;

/// The error for a section that has `devices`, and also declares the setting that it gives.
pub fn declared_twice(
    section: &str,
    name: &str,
    settings: &BTreeMap<&str, &str>,
) -> Option<Finding> {
    let key = KeyPath::new(section);
    settings.contains_key(name).then(|| {
        Finding::error(Code::Conflict, format!("{name} is declared, and `devices` gives it too"))
            .at(key.join("settings").join(name))
            .at(key.join("devices"))
            .hint("remove one of the two")
    })
}
