//! A kernel's modules.dep and modules.builtin: which modules it has, and in which files.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use super::Host;
use crate::model::{ModuleName, Seen};

const FOLDERS: [&str; 3] =
    ["/lib/modules", "/usr/lib/modules", "/run/booted-system/kernel-modules/lib/modules"];

pub struct ModuleIndex {
    loadable: Listing,
    built_in: Listing,
}

/// A file whose lines each begin with a module's path.
struct Listing {
    text: Seen<String>,
    by_name: OnceCell<HashMap<String, Range<usize>>>,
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
            let text = texts.find(|text| *text != Seen::Absent).unwrap_or(Seen::Absent);
            Listing { text, by_name: OnceCell::new() }
        };
        Self { loadable: read("modules.dep"), built_in: read("modules.builtin") }
    }

    /// Whether modules.dep is known not to exist.
    pub fn is_absent(&self) -> bool {
        self.loadable.text == Seen::Absent
    }

    /// Whether modules.dep could be read.
    pub fn is_readable(&self) -> bool {
        self.loadable.text.get().is_some()
    }

    pub fn files(&self) -> impl Iterator<Item = ModuleFile<'_>> {
        self.loadable.lines().filter_map(ModuleFile::parse)
    }

    pub fn file(&self, name: &str) -> Option<ModuleFile<'_>> {
        ModuleFile::parse(self.loadable.line_of(name)?)
    }

    /// Of loadable and built-in modules.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files().map(|file| file.path).chain(self.built_in.lines())
    }

    pub fn is_built_in(&self, name: &str) -> bool {
        self.built_in.line_of(name).is_some()
    }

    /// Whether both files could be read, and neither has the module.
    pub fn lacks(&self, name: &str) -> bool {
        self.is_readable()
            && self.built_in.text.get().is_some()
            && self.file(name).is_none()
            && !self.is_built_in(name)
    }
}

impl Listing {
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.get().into_iter().flat_map(|text| text.lines())
    }

    fn line_of(&self, name: &str) -> Option<&str> {
        let text = self.text.get()?;
        let by_name = self.by_name.get_or_init(|| {
            // Of two lines for one name, the first counts.
            let located = text.lines().rev().map(|line| {
                let start = line.as_ptr().addr() - text.as_ptr().addr();
                let path = line.split(':').next().unwrap_or(line);
                (stem(path).replace('-', "_"), start..start + line.len())
            });
            located.collect()
        });
        text.get(by_name.get(name)?.clone())
    }
}

impl<'a> ModuleFile<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        line.split_once(':').map(|(path, dependencies)| Self { path, dependencies })
    }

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
