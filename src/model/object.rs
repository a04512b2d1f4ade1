//! Telling an interface or a device from another that has, or had, its name.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{DeviceName, InterfaceName, Kind, NamespaceName, ResourceId, SysctlName, Target};

/// An interface or an RDMA device, within one boot and one network namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Object {
    pub resource: ResourceId,
    /// An interface's index, or the inode of a device in sysfs. A rename keeps it.
    pub instance: u64,
}

impl Object {
    pub fn is(&self, other: &Self) -> bool {
        (self.resource.kind, self.instance) == (other.resource.kind, other.instance)
    }

    /// As seen from outside the namespace with this name and inode. Each numbers its own interfaces.
    pub fn inside(self, (namespace, inode): (&NamespaceName, u64)) -> Self {
        Self { resource: self.resource.inside(namespace), instance: self.instance ^ inode << 32 }
    }

    fn split_namespace(&self) -> Option<(NamespaceName, Self)> {
        let (namespace, resource) = self.resource.split_namespace()?;
        Some((namespace, Self { resource, instance: self.instance & u64::from(u32::MAX) }))
    }
}

/// What has become of recorded objects: each one as it was then, and as it is now.
#[derive(Debug, Default)]
pub struct Moves {
    by_name: BTreeMap<ResourceId, String>,
    by_index: BTreeMap<u64, u64>,
    namespaces: BTreeMap<NamespaceName, Self>,
}

impl Moves {
    /// Interfaces that change their names all at once.
    pub fn of_names<'a>(
        renames: impl IntoIterator<Item = (&'a InterfaceName, &'a InterfaceName)>,
    ) -> Self {
        let renames = renames.into_iter();
        let by_name = renames.map(|(from, to)| (Kind::Interface.id(from), to.to_string()));
        Self { by_name: by_name.collect(), ..Self::default() }
    }

    /// Moves each key of a map as `follow` does.
    pub fn keys<K: Ord, V>(&self, map: &mut BTreeMap<K, V>, follow: fn(&Self, &mut K)) {
        let moved = std::mem::take(map).into_iter().map(|(mut key, value)| {
            follow(self, &mut key);
            (key, value)
        });
        *map = moved.collect();
    }

    pub fn members(&self, set: &mut BTreeSet<InterfaceName>) {
        *set = set.iter().map(|name| self.name_of(name)).collect();
    }

    pub fn name_of(&self, interface: &InterfaceName) -> InterfaceName {
        let mut name = interface.clone();
        self.interface(&mut name);
        name
    }

    pub fn insert(&mut self, then: &Object, now: &Object) {
        if let Some(((namespace, then), (_, now))) =
            then.split_namespace().zip(now.split_namespace())
        {
            return self.namespaces.entry(namespace).or_default().insert(&then, &now);
        }
        self.by_name.insert(then.resource.clone(), now.resource.name.clone());
        if then.resource.kind == Kind::Interface {
            self.by_index.insert(then.instance, now.instance);
        }
    }

    pub fn inside(&self, namespace: &NamespaceName) -> Option<&Self> {
        self.namespaces.get(namespace)
    }

    pub fn interface(&self, name: &mut InterfaceName) {
        self.name(Kind::Interface.id(&name), name);
    }

    pub fn device(&self, name: &mut DeviceName) {
        self.name(Kind::Device.id(&name), name);
    }

    pub fn target(&self, target: &mut Target) {
        match target {
            Target::Interface(name) => self.interface(name),
            Target::Device(name) | Target::Port(name, _) => self.device(name),
        }
    }

    pub fn sysctl(&self, name: &mut SysctlName) {
        let Some(mut interface) = name.interface() else { return };
        self.interface(&mut interface);
        *name = name.on_interface(&interface);
    }

    pub fn index(&self, index: &mut u32) {
        let now = self.by_index.get(&u64::from(*index));
        *index = now.and_then(|&now| now.try_into().ok()).unwrap_or(*index);
    }

    fn name<Name: FromStr>(&self, then: ResourceId, name: &mut Name) {
        if let Some(Ok(now)) = self.by_name.get(&then).map(|now| now.parse()) {
            *name = now;
        }
    }
}
