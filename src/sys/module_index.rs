//! A kernel's modules.dep and modules.builtin: which modules it has, and in which files.

use super::Host;
use crate::model::{ModuleName, Seen};

const FOLDERS: [&str; 3] =
    ["/lib/modules", "/usr/lib/modules", "/run/booted-system/kernel-modules/lib/modules"];

pub struct ModuleIndex {
    loadable: Seen<String>,
    built_in: Seen<String>,
}

/// A line of modules.dep.
pub struct ModuleFile<'a> {
    /// Under the kernel's module folder.
    pub path: &'a str,
    dependencies: &'a str,
}

impl ModuleIndex {
    pub fn read(host: &Host, release: &str) -> Self {
        let read = |file| {
            let mut texts =
                FOLDERS.into_iter().map(|folder| host.text(format!("{folder}/{release}/{file}")));
            texts.find(|text| *text != Seen::Absent).unwrap_or(Seen::Absent)
        };
        Self { loadable: read("modules.dep"), built_in: read("modules.builtin") }
    }

    /// Whether modules.dep is known not to exist.
    pub fn is_absent(&self) -> bool {
        self.loadable == Seen::Absent
    }

    /// Whether modules.dep could be read.
    pub fn is_readable(&self) -> bool {
        self.loadable.get().is_some()
    }

    pub fn files(&self) -> impl Iterator<Item = ModuleFile<'_>> {
        let entries = lines(&self.loadable).filter_map(|line| line.split_once(':'));
        entries.map(|(path, dependencies)| ModuleFile { path, dependencies })
    }

    pub fn file(&self, name: &str) -> Option<ModuleFile<'_>> {
        self.files().find(|file| is_file_of(file.path, name))
    }

    /// Of loadable and built-in modules.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files().map(|file| file.path).chain(lines(&self.built_in))
    }

    pub fn is_built_in(&self, name: &str) -> bool {
        lines(&self.built_in).any(|path| is_file_of(path, name))
    }

    /// Whether both files could be read, and neither has the module.
    pub fn lacks(&self, name: &str) -> bool {
        self.is_readable()
            && self.built_in.get().is_some()
            && !self.paths().any(|path| is_file_of(path, name))
    }
}

impl ModuleFile<'_> {
    pub fn dependencies(&self) -> Vec<ModuleName> {
        self.dependencies.split_whitespace().filter_map(name_of).collect()
    }
}

/// The file's name without `.ko` and what follows it.
pub fn stem(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.split_once('.').map_or(file, |(stem, _)| stem)
}

pub fn name_of(path: &str) -> Option<ModuleName> {
    stem(path).parse().ok()
}

fn is_file_of(path: &str, name: &str) -> bool {
    let stem = stem(path);
    stem.len() == name.len() && stem.replace('-', "_") == name
}

fn lines(file: &Seen<String>) -> impl Iterator<Item = &str> {
    file.get().into_iter().flat_map(|text| text.lines())
}
