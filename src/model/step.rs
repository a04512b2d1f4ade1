//! What planners produce: steps that state facts, from which the engine derives their order.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    DeviceName, Finding, InterfaceName, KeyPath, Kind, ModuleName, Removed, ResourceId, Topology,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Loaded(ModuleName),
    Exists(ResourceId),
    Up(InterfaceName),
    Free(Slot),
    /// Met by any provider of as much or more.
    MtuAtLeast(InterfaceName, u32),
    /// Met by any provider of as much or less.
    MtuAtMost(InterfaceName, u32),
    /// A stage of work on a resource. It only orders: where no step provides it, it holds.
    Done(ResourceId, &'static str),
}

impl Fact {
    /// The software devices that a change of this resource would destroy have been deleted.
    pub fn cleared(resource: ResourceId) -> Self {
        Self::Done(resource, "clearing")
    }

    /// The least and the greatest fact whose provider meets a need for this one.
    pub fn implied_by(&self) -> (Self, Self) {
        match self {
            Self::MtuAtLeast(name, _) => (self.clone(), Self::MtuAtLeast(name.clone(), u32::MAX)),
            Self::MtuAtMost(name, _) => (Self::MtuAtMost(name.clone(), 0), self.clone()),
            _ => (self.clone(), self.clone()),
        }
    }
}

impl std::fmt::Display for Fact {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Loaded(module) => write!(formatter, "{module} to be loaded"),
            Self::Exists(resource) => write!(formatter, "{resource} to exist"),
            Self::Up(name) => write!(formatter, "{name} to be up"),
            Self::Free(Slot::Name(name)) => write!(formatter, "the name {name} to be free"),
            Self::Free(Slot::Interface(name, software)) => {
                write!(formatter, "{name} to have no {software} device")
            }
            Self::MtuAtLeast(name, mtu) => write!(formatter, "an MTU of at least {mtu} on {name}"),
            Self::MtuAtMost(name, mtu) => write!(formatter, "an MTU of at most {mtu} on {name}"),
            Self::Done(resource, stage) => write!(formatter, "the {stage} of {resource}"),
        }
    }
}

/// Something that only one RDMA device can have at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Name(DeviceName),
    Interface(InterfaceName, super::SoftwareType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

impl std::fmt::Display for Verb {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        })
    }
}

/// `mtu 1500 → 4176`.
impl std::fmt::Display for Change {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |value: &Value| match value {
            Value::Null => "none".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        write!(formatter, "{} {} → {}", self.field, show(&self.before), show(&self.after))
    }
}

/// One action. What is not serialized matters only until the steps are ordered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step<Op> {
    pub resource: ResourceId,
    pub verb: Verb,
    pub operation: Op,
    /// Run in this order, these put back all that the operation changed, on the side too.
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
    /// A later step of the same plan replaces its effect, so `revert` does not look for it.
    pub transient: bool,
    /// Devices whose users it would cut off. It is disruptive if they have any.
    #[serde(skip)]
    pub cuts_off: Vec<DeviceName>,
    #[serde(skip)]
    pub needs: Vec<Fact>,
    #[serde(skip)]
    pub provides: Vec<Fact>,
    #[serde(skip)]
    pub removes: Vec<Fact>,
}

impl<Op> Step<Op> {
    pub fn new(verb: Verb, resource: ResourceId, operation: impl Into<Op>) -> Self {
        Self {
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
            cuts_off: Vec::new(),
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

    /// The kernel removes these as the step runs, and much of their state with them.
    pub fn destroys(mut self, lost: &Removed, topology: &Topology) -> Self {
        let dependents = lost.interfaces.iter().flat_map(|name| topology.devices_on(name));
        self.cuts_off.extend(dependents.map(|(name, _)| name).chain(&lost.devices).cloned());
        self.removes
            .extend(lost.interfaces.iter().map(|name| Fact::Exists(Kind::Interface.id(name))));
        if lost.is_empty() {
            return self;
        }
        self.disruptive(format!("it removes {lost}, which cannot be undone in full"))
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

    /// The same step, with its operations wrapped in the type that holds every kind's.
    pub fn widen<Wide: From<Op>>(self) -> Step<Wide> {
        Step {
            operation: self.operation.into(),
            undo: self.undo.into_iter().map(Wide::from).collect(),
            resource: self.resource,
            verb: self.verb,
            entry: self.entry,
            changes: self.changes,
            summary: self.summary,
            reason: self.reason,
            notes: self.notes,
            diff: self.diff,
            disruptions: self.disruptions,
            transient: self.transient,
            cuts_off: self.cuts_off,
            needs: self.needs,
            provides: self.provides,
            removes: self.removes,
        }
    }

    /// Ties a finding to this step's resource and entry.
    pub fn blame(&self, finding: Finding) -> Finding {
        Finding { keys: self.entry.iter().cloned().collect(), ..finding }.on(self.resource.clone())
    }

    pub fn is_disruptive(&self) -> bool {
        !self.disruptions.is_empty()
    }
}

/// Steps and findings in no particular order, as the kinds' planners add them.
#[derive(Debug)]
pub struct Draft<Op> {
    pub steps: Vec<Step<Op>>,
    pub findings: Vec<Finding>,
    /// Pairs of a resource and one that it rests on, so that `--only` selects both.
    pub reliances: Vec<(ResourceId, ResourceId)>,
    /// The drop-ins that some kind has dealt with. The owner's others are left over.
    pub declared_files: Vec<std::path::PathBuf>,
}

impl<Op> Default for Draft<Op> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            findings: Vec::new(),
            reliances: Vec::new(),
            declared_files: Vec::new(),
        }
    }
}

impl<Op> Draft<Op> {
    pub fn step(&mut self, step: Step<Op>) {
        self.steps.push(step);
    }

    pub fn add_finding(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub fn relies(&mut self, resource: ResourceId, on: ResourceId) {
        self.reliances.push((resource, on));
    }

    /// Whether a step so far changes a resource of one of these kinds.
    pub fn changes_any(&self, kinds: &[Kind]) -> bool {
        self.steps.iter().any(|step| kinds.contains(&step.resource.kind))
    }
}
