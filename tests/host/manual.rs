//! The examples, schemas, help and docs stay true to the code.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use regex_lite::Regex;
use serde_json::Value;

use crate::support::*;

/// All files below a folder of the repository.
pub fn files(folder: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(repository().join(folder)).unwrap() {
        let path = entry.unwrap().path();
        found.extend(if path.is_dir() { files(path.to_str().unwrap()) } else { vec![path] });
    }
    found.sort();
    assert!(!found.is_empty(), "{folder} is empty");
    found
}

/// Every page of the manual, with those in docs/tasks/.
pub fn pages() -> Vec<(PathBuf, String)> {
    let paths = files("docs")
        .into_iter()
        .chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|own| repository().join(own)));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_example_is_valid() {
    for path in files("examples/configs") {
        rdmactl(&["validate", "-f", path.to_str().unwrap()]).exits(0);
    }
}

#[test]
fn the_schemas_are_current() {
    for name in ["config", "result", "probe"] {
        let stored = fs::read_to_string(repository().join(format!("schemas/{name}.json"))).unwrap();
        assert!(
            rdmactl(&["schema", name]).exits(0).stdout == stored,
            "run: cargo run -- schema {name} >schemas/{name}.json"
        );
    }
}

#[test]
fn the_page_of_finding_codes_is_current() {
    let stored = fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    assert!(
        rdmactl(&["explain"]).exits(0).stdout == stored,
        "run: cargo run -- explain >docs/findings.md"
    );
}

#[test]
fn every_yaml_block_of_the_docs_is_a_valid_config() {
    let block = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let mut count = 0;
    for (path, text) in pages() {
        for found in block.captures_iter(&text) {
            let run = validate(&found[1]);
            assert_eq!(run.code, 0, "{}: {run}", path.display());
            count += 1;
        }
    }
    assert!(count > 5);
}

#[test]
fn every_config_field_is_documented() {
    fn collect(schema: &Value, fields: &mut BTreeSet<String>) {
        fields.extend(
            schema["properties"]
                .as_object()
                .into_iter()
                .flat_map(|properties| properties.keys().cloned()),
        );
        let children = schema
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .chain(schema.as_array().into_iter().flatten());
        children.for_each(|child| collect(child, fields));
    }
    let mut fields = BTreeSet::new();
    collect(&rdmactl(&["schema"]).json(), &mut fields);
    assert!(fields.contains("netdev"));
    let prose = Regex::new(r"(?s)```.*?```")
        .unwrap()
        .replace_all(&pages().into_iter().map(|(_, text)| text).collect::<String>(), "")
        .into_owned();
    let quoted: BTreeSet<_> = Regex::new("`([^`\n]+)`")
        .unwrap()
        .captures_iter(&prose)
        .flat_map(|span| {
            span[1]
                .split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        })
        .collect();
    assert_eq!(fields.difference(&quoted).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn every_finding_code_is_in_use() {
    let read = |path: &PathBuf| fs::read_to_string(path).unwrap();
    let sources: String = files("src").iter().map(read).collect();
    let list = read(&repository().join("src/model/code.rs"));
    let variant = Regex::new(r#"(?m)^        (\w+): ""#).unwrap();
    let codes: Vec<_> = variant.captures_iter(&list).map(|found| found[1].to_owned()).collect();
    assert!(codes.iter().any(|code| code == "RxeOnVlan"));
    let unused = codes.iter().filter(|code| !sources.contains(&format!("Code::{code}")));
    assert_eq!(unused.collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn the_example_of_a_setting_is_the_real_one() {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let page = read("docs/architecture.md");
    let example = page.split_once("```rust\n").unwrap().1.split_once("```").unwrap().0;
    // The file goes on with optional items.
    assert!(read("src/settings/list/rings.rs").contains(example.strip_suffix("}\n").unwrap()));
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]+)(#[^)]*)?\)").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            assert!(
                path.with_file_name(&found[1]).exists(),
                "{} links to {}",
                path.display(),
                &found[1]
            );
        }
    }
}

#[test]
fn every_command_has_examples_completions_and_docs() {
    let help = rdmactl(&["--help"]).exits(0).stdout;
    let listing = help.split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let commands: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.contains(&"apply"));
    let page = fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    let completions =
        ["bash", "zsh", "fish"].map(|shell| rdmactl(&["completions", shell]).exits(0).stdout);
    for command in commands {
        assert!(rdmactl(&[command, "--help"]).exits(0).stdout.contains("Examples:"), "{command}");
        assert!(completions.iter().all(|script| script.contains(command)), "{command}");
        assert!(page.contains(&format!("`{command}")), "{command}");
    }
}
