//! What planners produce: one action each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AdapterPart, Effect, Fact, Finding, Item, Key, KeyPath, Kind, NamespaceName, Object, Operation,
    PciAddress, ResourceId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub field: String,
    pub before: Value,
    pub after: Value,
}

impl Change {
    pub fn shown(value: &Value) -> String {
        match value {
            Value::Null => "none".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}

/// `mtu 1500 → 4176`.
impl std::fmt::Display for Change {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{} {} → {}",
            self.field,
            Self::shown(&self.before),
            Self::shown(&self.after)
        )
    }
}

/// One action. What is not serialized matters only until the steps are ordered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step<Op> {
    pub resource: ResourceId,
    pub verb: Verb,
    pub operation: Op,
    /// The inverse of creating or deleting something. Values are recorded just before the step.
    pub undo: Vec<Op>,
    /// The config key that caused it; none when pruning.
    pub entry: Option<KeyPath>,
    pub changes: Vec<Change>,
    /// Shown in place of `changes`, such as "rxe on eth0".
    pub summary: Option<String>,
    /// Why, where the config does not say so outright.
    pub reason: Option<String>,
    /// Further lines for the plan, such as what the kernel will change besides.
    pub notes: Vec<String>,
    /// A unified diff of a file.
    pub diff: Option<String>,
    /// Why it needs `--allow-disruption`.
    pub disruptions: Vec<String>,
    /// What no undo brings back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub irreversible: Vec<String>,
    /// What its undo must warn of, as it may not be as it was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undo_may_miss: Vec<String>,
    /// A later step of the same plan takes it back, so `revert` does not look for its result.
    pub transient: bool,
    /// A driver re-creates its objects, in the step and in its undo. The guard fills this in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recreates: bool,
    #[serde(skip)]
    pub effects: Vec<Effect>,
    /// The guard fills this in.
    #[serde(skip)]
    pub reach: Reach,
    /// It waits for the plan's earlier changes of these.
    #[serde(skip)]
    pub after: Vec<Key>,
    #[serde(skip)]
    pub needs: Vec<Fact>,
    #[serde(skip)]
    pub provides: Vec<Fact>,
    #[serde(skip)]
    pub removes: Vec<Fact>,
}

/// What to read just before a step runs, so that it can be undone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// What the step or its undo may change.
    pub keys: Vec<Key>,
    /// The state of the objects that it removes.
    pub removed: Vec<Key>,
    /// Those of `keys` that it loses and must not change. They are put back as a part of it.
    pub kept: Vec<Key>,
    /// The values of `kept` that the driver replaces or forbids, and only an undo puts back.
    pub given_up: Vec<Item>,
    /// The objects that it was planned for.
    pub objects: Vec<Object>,
}

impl Reach {
    /// As seen from outside the namespace that it was found in.
    pub fn inside(self, namespace: &NamespaceName) -> Self {
        let [keys, removed, kept] = [self.keys, self.removed, self.kept]
            .map(|all| all.into_iter().map(|key| key.inside(namespace)).collect());
        let given_up =
            self.given_up.into_iter().map(|own| Item { key: own.key.inside(namespace), ..own });
        Self { keys, removed, kept, given_up: given_up.collect(), objects: Vec::new() }
    }
}

impl<Op> Step<Op> {
    pub fn new<Host>(
        verb: Verb,
        resource: ResourceId,
        operation: impl Into<Op> + Operation<Host>,
    ) -> Self {
        // An interface must have been made, and have its name, before anything is done to it.
        let interfaces = operation.objects().into_iter().filter(|own| own.kind == Kind::Interface);
        Self {
            after: interfaces.filter_map(|own| own.name.parse().ok()).map(Key::Link).collect(),
            effects: operation.effects(),
            resource,
            verb,
            operation: operation.into(),
            undo: Vec::new(),
            entry: None,
            changes: Vec::new(),
            summary: None,
            reason: None,
            notes: Vec::new(),
            diff: None,
            disruptions: Vec::new(),
            transient: false,
            recreates: false,
            irreversible: Vec::new(),
            undo_may_miss: Vec::new(),
            reach: Reach::default(),
            needs: Vec::new(),
            provides: Vec::new(),
            removes: Vec::new(),
        }
    }

    pub fn undo(mut self, operation: impl Into<Op>) -> Self {
        self.undo.push(operation.into());
        self
    }

    pub fn entry(mut self, key: &KeyPath) -> Self {
        self.entry = Some(key.entry());
        self
    }

    pub fn change(mut self, field: &str, before: impl Serialize, after: impl Serialize) -> Self {
        self.changes.push(Change {
            field: field.to_owned(),
            before: serde_json::to_value(before).unwrap_or_default(),
            after: serde_json::to_value(after).unwrap_or_default(),
        });
        self
    }

    pub fn summary(mut self, summary: impl Into<String>) -> Self {
        self.summary = Some(summary.into());
        self
    }

    pub fn reason(mut self, reason: impl Into<Option<String>>) -> Self {
        self.reason = reason.into();
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn disruptive(mut self, why: impl Into<String>) -> Self {
        self.disruptions.push(why.into());
        self
    }

    pub fn after(mut self, key: Key) -> Self {
        self.after.push(key);
        self
    }

    /// The steps on a physical function and on its virtual ones run in the order of their planning.
    pub fn in_turn_on(mut self, function: Option<PciAddress>) -> Self {
        self.effects
            .extend(function.map(|own| Effect::Write(Key::Adapter(own, AdapterPart::Driver))));
        self
    }

    pub fn needs(mut self, fact: Fact) -> Self {
        self.needs.push(fact);
        self
    }

    pub fn provides(mut self, fact: Fact) -> Self {
        self.provides.push(fact);
        self
    }

    pub fn removes(mut self, fact: Fact) -> Self {
        self.removes.push(fact);
        self
    }

    /// Ties a finding to this step's resource and entry.
    pub fn blame(&self, finding: Finding) -> Finding {
        Finding { keys: self.entry.iter().cloned().collect(), ..finding }.on(self.resource.clone())
    }

    /// A list that has grown by one item has room for four.
    pub(super) fn shrink_to_fit(&mut self) {
        self.undo.shrink_to_fit();
        self.changes.shrink_to_fit();
        (self.effects, self.after) = Default::default();
        [&mut self.needs, &mut self.provides].into_iter().for_each(Vec::shrink_to_fit);
    }

    pub fn is_disruptive(&self) -> bool {
        !self.disruptions.is_empty()
    }
}
