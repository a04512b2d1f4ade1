//! The variables that a login or the caller's environment sets, and that beat any settings file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Code, Finding, text};
use crate::sys::{Host, drop_ins};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    name: String,
    value: String,
    /// Such as `/etc/environment:3`.
    place: String,
}

/// Those whose names `picks` picks. `more` are further files of `NAME=value` lines.
pub fn observe(host: &Host, more: &[String], picks: impl Fn(&str) -> bool) -> Vec<Variable> {
    let single =
        ["/etc/environment", "/etc/profile", "/etc/bash.bashrc", "/etc/bashrc"].map(str::to_owned);
    let folders = [("/etc/environment.d", ".conf"), ("/etc/profile.d", ".sh")];
    let listed =
        folders.into_iter().flat_map(|(folder, ending)| drop_ins::paths(host, &[folder], ending));
    let mut found = Vec::new();
    for path in more.iter().cloned().chain(single).chain(listed) {
        let content = host.text(&path).ok().unwrap_or_default();
        for (line, number) in content.lines().zip(1..) {
            let words = shlex::split(line.trim_end_matches('\\')).unwrap_or_default();
            let assignments = words
                .iter()
                .flat_map(|word| word.split(';'))
                .filter_map(|word| word.split_once('='));
            for (name, value) in assignments.filter(|(name, _)| picks(name)) {
                found.push(Variable {
                    name: name.to_owned(),
                    value: value.to_owned(),
                    place: format!("{path}:{number}"),
                });
            }
        }
    }
    for (name, value) in host.variables().filter(|(name, _)| picks(name)) {
        if !found.iter().any(|own| (&own.name, &own.value) == (&name, &value)) {
            found.push(Variable { name, value, place: "this command's environment".to_owned() });
        }
    }
    found
}

/// A warning for each that gives a setting another value, with the setting's name.
pub fn overrides<'a>(
    variables: &'a [Variable],
    settings: &'a BTreeMap<&str, &str>,
) -> impl Iterator<Item = (&'a str, Finding)> {
    variables.iter().filter_map(|Variable { name, value, place }| {
        settings.get(name.as_str()).filter(|own| *own != value)?;
        let message =
            format!("{name}={} in {place} overrides the declared value", text::shorten(value));
        Some((
            name.as_str(),
            Finding::warning(Code::SettingOverridden, message)
                .hint("remove it there, or make the two agree"),
        ))
    })
}
