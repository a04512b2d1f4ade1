//! What a journal says: a header and then events, one JSON object a line.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Stored;
use crate::model::{Failure, HostIdentity, Object, Owner, Step};

pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Counts the host's applies.
    pub id: u64,
    /// Seconds since 1970.
    pub started: u64,
    pub owner: Owner,
    pub host: HostIdentity,
    pub config_files: Vec<String>,
    /// Made unattended, to bring back a state that an operator applied. It leaves no history,
    /// so `revert` still means the operator's apply.
    #[serde(default)]
    pub repair: bool,
}

/// The start of the header, which is written again after each line. It betrays a cut file.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Counts {
    /// The lines that have been written.
    pub lines: usize,
    /// Those among them that a power cut cannot take.
    pub flushed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Applied,
    /// A step failed, or a signal came, and all was undone.
    RolledBack,
    /// The process died, and a later one undid its work.
    Recovered,
    /// No `confirm` came in time, and it was undone.
    Unconfirmed,
    Reverted,
    /// It failed, and changes are left.
    Incomplete,
}

/// A line is written before what it announces. Steps are named by their index.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line<Op> {
    /// Appends to the steps.
    Steps(Vec<Step<Op>>),
    /// What was there just before a step.
    Prior {
        step: usize,
        objects: Vec<Object>,
        values: Vec<Op>,
    },
    Started(usize),
    /// The objects that a step left, and the indices of the prior values that still hold.
    Finished {
        step: usize,
        objects: Vec<Object>,
        unchanged: BTreeSet<usize>,
    },
    /// From here on, whatever ending came before no longer stands.
    Undoing,
    /// What was there just before a step's undo, which must not lose it.
    Kept {
        step: usize,
        values: Vec<Op>,
    },
    /// An undo has made this object again.
    Made(Object),
    Undone(usize),
    /// A second reading showed that the step's undo did not hold.
    NotUndone(usize),
    /// In milliseconds of this boot, which no change of the clock moves.
    ConfirmBy(u64),
    Ended(Ending),
}

/// What was read around one step. Format 1 has none of it: there, a step holds its whole undo.
#[derive(Debug)]
pub struct Recorded<Op> {
    pub objects: Vec<Object>,
    pub prior: Vec<Op>,
    /// None until the step has finished.
    pub unchanged: Option<BTreeSet<usize>>,
    /// None until its undo has begun.
    pub kept: Option<Vec<Op>>,
}

impl<Op> Default for Recorded<Op> {
    fn default() -> Self {
        Self { objects: Vec::new(), prior: Vec::new(), unchanged: None, kept: None }
    }
}

impl<Op> Recorded<Op> {
    pub fn is_changed(&self, index: usize) -> bool {
        self.unchanged.as_ref().is_none_or(|unchanged| !unchanged.contains(&index))
    }

    /// The prior values that the step changed, or may have.
    pub fn changed(&self) -> impl Iterator<Item = &Op> {
        let values = self.prior.iter().enumerate();
        values.filter(|(index, _)| self.is_changed(*index)).map(|(_, value)| value)
    }
}

/// A journal as read back.
#[derive(Debug)]
pub struct Record<Op> {
    pub header: Header,
    pub steps: Vec<Step<Op>>,
    pub recorded: BTreeMap<usize, Recorded<Op>>,
    /// Steps run in order, so this many have begun.
    pub started: usize,
    pub undone: BTreeSet<usize>,
    pub made: Vec<Object>,
    pub confirm_by: Option<u64>,
    pub ending: Option<Ending>,
    pub(super) has_ever_ended: bool,
    /// The lines and the bytes, without a last line that a crash cut short.
    pub(super) intact: (usize, u64),
}

impl<Op> Record<Op> {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            steps: Vec::new(),
            recorded: BTreeMap::new(),
            started: 0,
            undone: BTreeSet::new(),
            made: Vec::new(),
            confirm_by: None,
            ending: None,
            has_ever_ended: false,
            intact: (0, 0),
        }
    }

    /// Whether undoing the step has anything to do. Loading a module has not.
    pub fn has_undo(&self, index: usize) -> bool {
        let has_prior = self.recorded.get(&index).is_some_and(|own| !own.prior.is_empty());
        has_prior
            || self
                .steps
                .get(index)
                .is_some_and(|own| !own.undo.is_empty() || !own.irreversible.is_empty())
    }

    /// The steps that have begun and are not undone, the last first.
    pub fn standing(&self) -> Vec<usize> {
        let begun = (0..self.started).rev();
        begun.filter(|index| !self.undone.contains(index) && self.has_undo(*index)).collect()
    }

    pub(super) fn take(&mut self, line: Line<Op>) {
        match line {
            Line::Steps(steps) => self.steps.extend(steps),
            Line::Prior { step, objects, values } => {
                self.recorded
                    .insert(step, Recorded { objects, prior: values, ..Recorded::default() });
            }
            Line::Started(step) => self.started = step + 1,
            Line::Finished { step, objects, unchanged } => {
                let recorded = self.recorded.entry(step).or_default();
                recorded.objects.extend(objects);
                recorded.unchanged = Some(unchanged);
            }
            Line::Undoing => (self.ending, self.confirm_by) = (None, None),
            Line::Kept { step, values } => {
                self.recorded.entry(step).or_default().kept = Some(values)
            }
            Line::Made(object) => self.made.push(object),
            Line::Undone(step) => _ = self.undone.insert(step),
            Line::NotUndone(step) => _ = self.undone.remove(&step),
            Line::ConfirmBy(time) => self.confirm_by = Some(time),
            Line::Ended(ending) => (self.ending, self.has_ever_ended) = (Some(ending), true),
        }
    }
}

impl<Op: Stored> Record<Op> {
    pub fn parse(bytes: &[u8], boot_id: &str) -> Result<Self, Failure> {
        let damaged = |number: usize, cause: &dyn std::fmt::Display| {
            Failure::new(format!("line {number} is damaged ({cause})"))
        };
        // A power cut can leave zeros in place of lines that were never flushed.
        let written = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let end = written.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<_> = written[..end].split_inclusive(|&byte| byte == b'\n').collect();
        let first = lines.first().copied().unwrap_or_default();
        let format = super::format_of(first).map_err(|error| damaged(1, &error))?;
        super::check_format(format, FORMAT)?;
        let header: Header = serde_json::from_slice(first).map_err(|error| damaged(1, &error))?;
        let counts: Counts = serde_json::from_slice(first).map_err(|error| damaged(1, &error))?;

        // What a power cut took did not matter, as whatever outlives a boot is flushed first.
        let is_this_boot = header.host.boot_id == boot_id;
        let is_cut = match format {
            1 => end < bytes.len() && (is_this_boot || lines.len() < 2),
            _ => lines.len() < if is_this_boot { counts.lines } else { counts.flushed },
        };
        if is_cut {
            return Err(damaged(lines.len() + 1, &"it is cut short, or holds a NUL"));
        }
        let mut record = Self { intact: (lines.len(), end as u64), ..Self::new(header) };
        for (line, number) in lines.into_iter().zip(1..).skip(1) {
            let line =
                if format == 1 { upgraded::<Op>(line) } else { serde_json::from_slice(line) };
            match line.map_err(|error| damaged(number, &error))? {
                Line::Started(step)
                | Line::Undone(step)
                | Line::Prior { step, .. }
                | Line::Finished { step, .. }
                | Line::Kept { step, .. }
                    if step >= record.steps.len() =>
                {
                    return Err(damaged(number, &"no such step"));
                }
                line => record.take(line),
            }
        }
        Ok(record)
    }
}

fn upgraded<Op: Stored>(line: &[u8]) -> serde_json::Result<Line<Op>> {
    let mut line: Value = serde_json::from_slice(line)?;
    for step in line.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(operation) = step.get_mut("operation") {
            *operation = Op::upgrade(operation.take()).pop().unwrap_or_default();
        }
        if let Some(Value::Array(undo)) = step.get_mut("undo") {
            *undo = undo.drain(..).flat_map(Op::upgrade).collect();
        }
    }
    serde_json::from_value(line)
}
