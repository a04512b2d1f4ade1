//! What writing a setting does besides.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Setting;

/// What it does to the target. That decides whose users are asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disturbance {
    #[default]
    None,
    /// The link loses its carrier for a moment.
    ResetsLink,
    /// The driver takes the link down, and then up even if it was down.
    RestartsLink,
}

#[derive(Default)]
pub struct Consequences {
    pub(super) disturbance: Disturbance,
    /// By key, the fields of the target's other settings that the driver changes too.
    pub(super) overwrites: Vec<(&'static str, Value)>,
    pub(super) notes: Vec<String>,
    pub(super) undo_may_miss: Vec<String>,
}

impl From<Disturbance> for Consequences {
    fn from(disturbance: Disturbance) -> Self {
        Self { disturbance, ..Self::default() }
    }
}

impl Consequences {
    /// A field is null where its new value cannot be foreseen.
    pub fn overwrites<S: Setting>(&mut self, fields: Value) {
        self.overwrites.push((S::KEY, fields));
    }

    /// State that nobody can read, and that an undo may leave otherwise than it was.
    pub fn undo_may_miss(&mut self, what: String) {
        self.undo_may_miss.push(what);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}
