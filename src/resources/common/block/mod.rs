//! An owner's block of `NAME=value` lines in a file that others edit too.

pub mod environment;
pub mod settings;
pub mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::text::{Dialect, Document};
use super::file::{FileOperation, ObservedFile};
use crate::model::{
    Claim, Code, Context, DeviceName, Draft, Fact, Failure, Finding, KeyPath, Kind, Lifetime,
    Observing, Operation, Owned, Owner, ResourceId, Severity, Step, Verification,
};
use crate::sys::Host;
use crate::sys::libraries::trust;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedFile {
    /// If the path that a library opens is a link, this is its target.
    pub file: ObservedFile,
    /// Why root must not write there.
    pub exposure: Option<Failure>,
}

/// By the paths that the library opens.
pub type SharedFiles = BTreeMap<PathBuf, SharedFile>;

/// What a section's `devices` comes to on one host.
#[derive(Debug, Default)]
pub struct Derived {
    pub settings: BTreeMap<&'static str, String>,
    /// By their final names.
    pub devices: Vec<DeviceName>,
    /// It cannot be told yet, and a finding says why. The block then stays as it is.
    pub is_unknown: bool,
}

impl Derived {
    /// With the declared ones.
    pub fn all<'a>(
        &'a self,
        mut declared: BTreeMap<&'a str, &'a str>,
    ) -> BTreeMap<&'a str, &'a str> {
        declared.extend(self.settings.iter().map(|(name, value)| (*name, value.as_str())));
        declared
    }

    /// A block must not name a device before that has its name.
    pub fn order<Op>(&self, mut step: Step<Op>) -> Step<Op> {
        step.needs.extend(self.devices.iter().map(|name| Fact::Exists(Kind::Device.id(name))));
        step
    }
}

/// One kind's use of blocks.
pub struct Blocks {
    pub kind: Kind,
    pub dialect: Dialect,
}

const RECORD_PREFIX: &str = "settings:";

impl Blocks {
    pub fn resource(&self) -> ResourceId {
        self.kind.id("settings")
    }

    pub fn key(&self) -> KeyPath {
        KeyPath::new(self.kind.name()).join("settings")
    }

    /// The key that asks for a setting.
    pub fn key_of(&self, name: &str, derived: &Derived) -> KeyPath {
        match derived.settings.contains_key(name) {
            true => KeyPath::new(self.kind.name()).join("devices"),
            false => self.key().join(name),
        }
    }

    /// Reads these files, and those in which the owner has had a block.
    pub fn observe<'a>(
        &self,
        host: &Host,
        paths: impl IntoIterator<Item = &'a Path>,
        observing: Observing<'a>,
    ) -> SharedFiles {
        let read = |path: &Path| {
            let target = host.link_target(path).and_then(|_| host.canonical(path));
            let existing =
                if host.is_live() { path.ancestors().find(|path| host.exists(path)) } else { None };
            let exposure = existing.and_then(|path| trust::only_root_writes(path).err());
            let file = ObservedFile::read(host, target.as_deref().unwrap_or(path));
            (path.to_owned(), SharedFile { file, exposure })
        };
        paths.into_iter().chain(recorded_paths(observing.ours(self.kind))).map(read).collect()
    }

    /// Nothing if the file's markers are damaged.
    pub fn document<'a>(&self, shared: &'a SharedFile) -> Option<Document<'a>> {
        Document::parse(shared.file.content().unwrap_or_default(), self.dialect).ok()
    }

    /// An owner's settings, as a config would hold them.
    pub fn export(&self, shared: &SharedFile, owner: &Owner) -> Option<serde_json::Value> {
        let settings = self.document(shared)?.block(owner);
        (!settings.is_empty()).then(|| serde_json::json!(settings))
    }

    /// The step that makes the owner's block hold just `settings`, unless it does already or a
    /// finding stands in the way. `wrap` makes the kind's operation of the edit and of its undo.
    pub fn edit<Op: From<Own>, Own: Operation<Host>>(
        &self,
        (path, shared): (&PathBuf, &SharedFile),
        settings: &BTreeMap<&str, &str>,
        context: &Context<'_>,
        draft: &mut Draft<Op>,
        wrap: impl Fn(BlockOperation, Direction) -> Own,
    ) -> Option<Step<Op>> {
        let (owner, shown) = (context.owner, path.display());
        let mut refuse = |finding: Finding| {
            draft.add_finding(finding.on(self.resource()).at(self.key()));
            None
        };
        let document =
            match Document::parse(shared.file.content().unwrap_or_default(), self.dialect) {
                Ok(document) => document,
                Err(cause) => {
                    let finding = Finding::blocker(
                        Code::SettingsBlockDamaged,
                        format!("in {shown}, {cause}"),
                    );
                    return refuse(
                        finding
                            .hint("fix or delete the `# BEGIN rdmactl` and `# END rdmactl` lines"),
                    );
                }
            };
        for assignment in document.assignments() {
            let Some(other) = assignment.owner.filter(|other| *other != owner.as_str()) else {
                continue;
            };
            if settings.get(assignment.name).is_some_and(|value| *value != assignment.value) {
                let message = format!(
                    "owner {other} sets {} to {} in {shown}:{}",
                    assignment.name, assignment.value, assignment.line
                );
                let finding = Finding::blocker(Code::SettingOwnedByOther, message);
                return refuse(
                    finding.hint("declare it in one of the two configs, or make them agree"),
                );
            }
        }

        let content = document.with_block(owner, settings);
        let wanted = (!content.is_empty()).then(|| shared.file.with_content(content));
        let mut scratch = Draft::<FileOperation>::default();
        let written = shared.file.step(wanted, &self.key(), &mut scratch);
        if let (Some(failure), Some(_)) = (shared.exposure.clone(), &written) {
            return refuse(Finding::failed(Code::SettingsFileUntrusted, failure));
        }
        draft.findings.extend(scratch.findings.into_vec());
        let written = written?;

        let operation =
            |file, present| BlockOperation { file, record: self.record(owner, path), present };
        let edit = wrap(operation(written.operation, !settings.is_empty()), Direction::Forward);
        let mut step =
            Step::new(written.verb, self.resource(), edit).summary(format!("in {shown}"));
        step.undo.extend(
            written.undo.into_iter().map(|undo| {
                wrap(operation(undo, document.has_block(owner)), Direction::Undo).into()
            }),
        );
        step.entry = if settings.is_empty() { None } else { written.entry };
        step.diff = written.diff;
        let before = document.block(owner);
        for name in before.keys().chain(settings.keys()).collect::<BTreeSet<_>>() {
            if before.get(name) != settings.get(name) {
                step = step.change(name, before.get(name), settings.get(name));
            }
        }
        Some(step)
    }

    /// Warns of the owner's blocks in files other than `declared`, or prunes them.
    pub fn sweep<Op: From<Own>, Own: Operation<Host>>(
        &self,
        files: &SharedFiles,
        declared: Option<&Path>,
        context: &Context<'_>,
        draft: &mut Draft<Op>,
        wrap: impl Fn(BlockOperation, Direction) -> Own,
    ) {
        let real_path = |path: &Path| files.get(path).map(|shared| &shared.file.path);
        let paths = recorded_paths(context.ours(self.kind));
        let paths = paths.filter(|path| real_path(path) != declared.and_then(real_path));
        for (path, shared) in paths.filter_map(|path| files.get_key_value(path)) {
            if self.document(shared).is_some_and(|document| !document.has_block(context.owner)) {
                continue;
            }
            if context.prune {
                let step = self.edit((path, shared), &BTreeMap::new(), context, draft, &wrap);
                draft.add_steps(step);
            } else {
                let message = format!("the settings in {} are no longer declared", path.display());
                let finding = Finding::warning(Code::Undeclared, message).on(self.resource());
                draft.add_finding(finding.hint("apply --prune removes them"));
            }
        }
    }

    /// Several owners can have a block in one file, so the record's name holds both.
    fn record(&self, owner: &Owner, path: &Path) -> Owned {
        Owned {
            owner: owner.clone(),
            resource: self.kind.id(format_args!("{RECORD_PREFIX}{owner}:{}", path.display())),
            identity: path.display().to_string(),
            outlives_boot: true,
        }
    }
}

/// A library that does not load is only unmet, unless there are settings, which cannot be placed
/// without it.
pub fn stop_if_any(mut finding: Finding, settings: &BTreeMap<&str, &str>) -> Finding {
    if finding.severity == Severity::Unmet && !settings.is_empty() {
        finding.severity = Severity::Blocker;
    }
    finding
}

fn recorded_paths<'a>(records: impl Iterator<Item = &'a Owned>) -> impl Iterator<Item = &'a Path> {
    let blocks = records.filter(|record| record.resource.name.starts_with(RECORD_PREFIX));
    blocks.map(|record| Path::new(&record.identity))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Undo,
}

/// Rewrites the file, and records whether the owner then has a block in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockOperation {
    file: FileOperation,
    record: Owned,
    present: bool,
}

impl Display for BlockOperation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(formatter)
    }
}

impl Operation<Host> for BlockOperation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        self.file.verify(host)
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        self.file.run(host)
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Permanent
    }

    fn claim(&self, _host: &Host) -> Option<Claim> {
        let record = self.record.clone();
        Some(if self.present { Claim::Take(record) } else { Claim::Release(record.resource) })
    }
}
