//! The command line that was meant, for one that is typed as other tools take it.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use super::CommandLine;
use crate::model::text::printable;

const DRY_RUN: [&str; 5] = ["--dry-run", "--dryrun", "--check", "--noop", "-n"];
const OTHER_NAMES: [(&str, &str); 3] =
    [("undo", "revert"), ("rollback", "revert"), ("diff", "plan")];
/// `plan` needs none of these.
const OF_APPLY: [&str; 4] = ["-y", "--yes", "--allow-disruption", "--no-rollback"];

/// What to tell someone whose line was refused.
pub fn help(typed: impl Iterator<Item = OsString>) -> Option<String> {
    let words = typed.map(|own| own.into_string().ok()).collect::<Option<Vec<_>>>()?;
    let corrected = corrected(words.clone()).map(|line| format!("type this instead: {line}"));
    corrected.or_else(|| {
        let command = CommandLine::command().find_subcommand(words.get(1)?)?.clone();
        let has_format = command.get_arguments().any(|own| own.get_long() == Some("format"));
        (!has_format && words.iter().any(|own| own == "--json" || own == "--format"))
            .then(|| format!("`{}` has no JSON output", command.get_name()))
    })
}

/// None unless the line is wrong, and the corrected one is right.
fn corrected(mut words: Vec<String>) -> Option<String> {
    "rdmactl".clone_into(words.first_mut()?);
    let typed = words.clone();
    if let Some(command) = words.get_mut(1)
        && let Some((_, ours)) = OTHER_NAMES.iter().find(|(theirs, _)| theirs == command)
    {
        (*ours).clone_into(command);
    }
    if words.get(1).is_some_and(|own| own.ends_with(".yaml") || own.ends_with(".yml")) {
        words.insert(1, "plan".to_owned());
    }
    for _ in 0..words.len().min(64) {
        let Some(unknown) = unknown_argument(&words).ok()? else {
            let line = shlex::try_join(words.iter().map(String::as_str)).ok()?;
            return (words != typed).then(|| printable(&line).into_owned());
        };
        correct(&mut words, &unknown)?;
    }
    None
}

fn unknown_argument(words: &[String]) -> Result<Option<String>, clap::Error> {
    match CommandLine::try_parse_from(words) {
        Err(error) if error.kind() == ErrorKind::UnknownArgument => {
            error.get(ContextKind::InvalidArg).map(|own| Some(own.to_string())).ok_or(error)
        }
        parsed => parsed.map(|_| None),
    }
}

fn correct(words: &mut Vec<String>, unknown: &str) -> Option<()> {
    let place = (1..words.len()).find(|&own| words[own] == unknown && words[own - 1] != "-f")?;
    let command = words.iter().skip(1).position(|own| !own.starts_with('-'))? + 1;
    let replacement: &[&str] = match (words[command].as_str(), unknown) {
        ("snapshot", "--json") => &[],
        (_, "--json") => {
            words.extend(["--format", "json"].map(str::to_owned));
            &[]
        }
        ("apply", _) if DRY_RUN.contains(&unknown) => {
            "plan".clone_into(&mut words[command]);
            &[]
        }
        ("plan" | "check" | "validate", _)
            if DRY_RUN.contains(&unknown) || OF_APPLY.contains(&unknown) =>
        {
            &[]
        }
        (_, "--config" | "-c") => &["-f"],
        (_, file) if !file.starts_with('-') => &["-f", file],
        _ => return None,
    };
    words.splice(place..=place, replacement.iter().map(|&own| own.to_owned()));
    Some(())
}
