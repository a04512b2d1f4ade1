//! The host as a series of operations leaves it.
//!
//! Planners ask it for the values that their steps will meet. The guard plays a finished plan, or
//! an undo, on it to learn who is cut off and what must be recorded.

mod addresses;
mod arp;
mod awaited;
mod dependents;
mod drivers;
mod functions;
mod gateways;
mod impact;
mod ipvlan;
mod links;
mod losses;
mod mtu;
mod play;
mod routing;
mod stacking;
mod starting;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};

pub use self::awaited::Cause;
use self::awaited::{Arrival, Removal};
pub use self::dependents::{Event, Node};
pub use self::drivers::needs_ib_core;
pub use self::functions::NOT_IN_SWITCHDEV;
pub use self::impact::Impact;
use self::mtu::Mtus;
use self::stacking::Index;
use super::{
    Attachments, DeviceName, Interface, InterfaceName, IpVersion, Key, Kind, ModuleName, Object,
    PciAddress, ResourceId, SysctlName, Topology, Usage,
};

#[derive(Debug, Default)]
pub struct Planned {
    /// Its MTUs stay as observed; `mtus` has the new ones.
    topology: Arc<Topology>,
    usage: Usage,
    index: OnceCell<Index>,
    held: Option<addresses::Held>,
    /// The names under which renamed devices were observed.
    observed_names: BTreeMap<DeviceName, DeviceName>,
    mtus: Mtus,
    /// The sysctls that have been written, by a step or by the kernel.
    sysctls: BTreeMap<SysctlName, Written>,
    /// The interfaces whose sysctls the kernel has set back to the defaults.
    reset: BTreeSet<(InterfaceName, IpVersion)>,
    /// The dead IPv6 hops that the kernel would not take again. A low MTU deletes them.
    unreachable_hops: Vec<(InterfaceName, String)>,
    /// The fields of settings that steps or drivers have written. Null where the value is not foreseen.
    fields: BTreeMap<Key, Map<String, Value>>,
    created: BTreeSet<InterfaceName>,
    /// What a driver has re-created, and so has another identity.
    recreated: BTreeSet<ResourceId>,
    /// Whether each function whose eswitch mode has been set is in switchdev mode.
    switchdev: BTreeMap<PciAddress, bool>,
    /// The devices and interfaces that have come back from another namespace, by PCI address.
    returned: BTreeSet<ResourceId>,
    loaded: BTreeSet<ModuleName>,
    unloaded: BTreeSet<ModuleName>,
    /// The resource of each step so far.
    changed: Vec<ResourceId>,
    /// The last of those steps to bear on each key.
    last_changes: BTreeMap<Key, usize>,
    /// What the plan will remove, known before any step is made.
    removed: BTreeMap<ResourceId, Removal>,
    /// The actions that may bring new interfaces or devices.
    awaited: Vec<Arrival>,
}

/// A new value of a sysctl.
#[derive(Clone, Debug)]
pub struct Written {
    /// None where it cannot be foreseen.
    pub value: Option<String>,
    /// Like "writing net.ipv4.ip_forward".
    pub cause: String,
}

impl Planned {
    pub fn new(topology: Arc<Topology>, usage: Usage) -> Self {
        Self { topology, usage, ..Self::default() }
    }

    /// For an MTU, ask `mtu`.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    pub fn into_attachments(self) -> Attachments {
        self.usage.attachments
    }

    /// For its MTU, ask `mtu`.
    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.topology.interfaces.get(name)
    }

    pub fn is_up(&self, name: &str) -> Option<bool> {
        self.interface(name)?.up.get().copied()
    }

    /// What has overwritten a sysctl's observed value, if anything has.
    pub fn written(&self, name: &SysctlName) -> Option<Written> {
        let reset = || {
            let (interface, version) = (name.interface()?, name.version()?);
            let action = if self.creates(&interface) { "creating" } else { "changing the MTU of" };
            let cause = format!("{action} {interface}");
            self.reset.contains(&(interface, version)).then_some(Written { value: None, cause })
        };
        self.sysctls.get(name).cloned().or_else(reset)
    }

    pub fn written_fields(&self, setting: &Key) -> Option<&Map<String, Value>> {
        self.fields.get(setting)
    }

    pub fn write_fields(&mut self, setting: Key, fields: Map<String, Value>) {
        self.fields.entry(setting).or_default().extend(fields);
    }

    /// Whether a step has loaded the module, for the first time or again.
    pub fn loads(&self, module: &ModuleName) -> bool {
        self.loaded.contains(module)
    }

    /// Whether a step has taken the module out, for good or to load it again.
    pub fn unloads(&self, module: &ModuleName) -> bool {
        self.unloaded.contains(module)
    }

    /// The identity of an object that was observed, under the name that it has by now.
    pub fn object(&self, resource: &ResourceId) -> Option<Object> {
        let instance = match resource.kind {
            _ if self.recreated.contains(resource) => return None,
            Kind::Interface => self.interface(&resource.name)?.index?.into(),
            _ => self.topology.devices.get(resource.name.as_str())?.instance?,
        };
        Some(Object { resource: resource.clone(), instance })
    }

    /// The resources that steps change, in the order of their planning.
    pub fn changed(&self) -> impl Iterator<Item = &ResourceId> {
        self.changed.iter()
    }

    pub fn changes_any(&self, kinds: &[Kind]) -> bool {
        self.changed().any(|resource| kinds.contains(&resource.kind))
    }

    /// The number and the resource of the last step that bears on a key.
    pub fn last_change(&self, key: &Key) -> Option<(usize, &ResourceId)> {
        let &number = self.last_changes.get(key)?;
        Some((number, self.changed.get(number)?))
    }

    /// The resource of a step that bears on one of these keys of an interface, or of one above or
    /// beneath it.
    pub fn change_near(
        &self,
        name: &InterfaceName,
        keys: &[fn(InterfaceName) -> Key],
    ) -> Option<&ResourceId> {
        if self.last_changes.is_empty() {
            return None;
        }
        let near = self.beneath(name).into_iter().chain(self.spread(name, Event::Carrier));
        let mut all = near.flat_map(|name| keys.iter().map(move |key| key(name.clone())));
        all.find_map(|key| Some(self.last_change(&key)?.1))
    }

    /// The resource of a step that changes a number of virtual functions.
    pub fn change_of_functions(&self) -> Option<&ResourceId> {
        let key = self.last_changes.keys().find(|key| matches!(key, Key::Functions(_)))?;
        Some(self.last_change(key)?.1)
    }

    /// Gives the step's number.
    pub(super) fn note_change(&mut self, resource: &ResourceId, keys: &[Key]) -> usize {
        let number = self.changed.len();
        self.changed.push(resource.clone());
        self.last_changes.extend(keys.iter().map(|key| (key.clone(), number)));
        number
    }

    fn interface_mut(&mut self, name: &str) -> Option<&mut Interface> {
        Arc::make_mut(&mut self.topology).interfaces.get_mut(name)
    }
}
