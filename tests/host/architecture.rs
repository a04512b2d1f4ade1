//! Imports follow the direction that docs/architecture.md gives.

use std::fs;

use regex_lite::Regex;

use crate::manual::files;
use crate::support::repository;

/// Each source file's path below `src/`, and its text without comments.
fn sources() -> Vec<(Vec<String>, String)> {
    let read = |path: std::path::PathBuf| {
        let parts = path
            .strip_prefix(repository().join("src"))
            .unwrap()
            .iter()
            .map(|part| part.to_str().unwrap().to_owned())
            .collect();
        let text = fs::read_to_string(&path).unwrap();
        (
            parts,
            text.lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    };
    files("src")
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .map(read)
        .collect()
}

/// The names that follow `prefix`, whether alone or in braces.
fn named_after(prefix: &str, text: &str) -> Vec<String> {
    let pattern = Regex::new(&format!(r"{prefix}(\w+|\{{[^;]*\}})")).unwrap();
    let nested = Regex::new(r"::(\{[^{}]*\}|\w+)").unwrap();
    let names = |found: regex_lite::Captures<'_>| {
        nested
            .replace_all(&found[1], "")
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    pattern.captures_iter(text).flat_map(names).filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_folder_uses_only_those_listed_below_it() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let rows: Vec<_> =
        Regex::new(r"(?m)^\| `(\w+)/` \|.*\|([^|]*)\|$").unwrap().captures_iter(&page).collect();
    let rank = |folder: &str| {
        rows.iter()
            .position(|row| &row[1] == folder)
            .unwrap_or_else(|| panic!("{folder}/ is not in the table"))
    };
    for (path, text) in sources().iter().filter(|(path, _)| path.len() > 1) {
        let allowed = &rows[rank(&path[0])][2];
        for used in named_after("crate::", text).iter().filter(|used| **used != path[0]) {
            let is_listed = allowed.trim() == "all" || allowed.contains(&format!("`{used}`"));
            assert!(is_listed && rank(used) > rank(&path[0]), "{} uses {used}", path.join("/"));
        }
    }
}

#[test]
fn kinds_never_import_each_other() {
    for (path, text) in
        sources().iter().filter(|(path, _)| path[0] == "resources" && path.len() > 2)
    {
        let depth = path.len() - 1 - usize::from(path[path.len() - 1] == "mod.rs");
        let upwards = format!("use {}", "super::".repeat(depth));
        for used in named_after("resources::", text)
            .into_iter()
            .chain(named_after(&format!("(?m)^{upwards}"), text))
        {
            assert!(used == "common" || used == path[1], "{} uses {used}", path.join("/"));
        }
    }
}

#[test]
fn only_cli_prints() {
    let prints = Regex::new(r"\b(e?print(ln)?|dbg)!").unwrap();
    for (path, text) in sources().iter().filter(|(path, _)| path[0] != "cli") {
        assert!(!prints.is_match(text), "{}", path.join("/"));
    }
}
