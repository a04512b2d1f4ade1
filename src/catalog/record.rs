//! Who reads each key before a step, and how objects are told apart.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Operation, compat};
use crate::engine::{Stored, Undoable};
use crate::model::{Failure, Key, Kind, NamespaceName, Object, ResourceId, Seen, Target};
use crate::resources::interfaces::sriov;
use crate::resources::system::sysctl;
use crate::resources::{adapters, devices, interfaces, modules, system};
use crate::settings::{self, Definition, Scope};
use crate::sys::netlink::link;
use crate::sys::{Host, bus, namespaces};

impl Stored for Operation {
    fn upgrade(operation: Value) -> Vec<Value> {
        compat::upgrade_operation(operation)
    }
}

impl Undoable<Host> for Operation {
    fn record(host: &Host, keys: &[Key]) -> Result<Vec<Vec<Self>>, Failure> {
        let mut links = interfaces::Recorder::default();
        keys.iter().map(|key| record_key(host, key, &mut links)).collect()
    }

    fn absorb(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Restore(own), Self::Restore(next)) => own.absorb(next),
            (Self::Set(own), Self::Set(next)) => own.absorb(next),
            (Self::Vf(own), Self::Vf(next)) => own.absorb(next),
            (Self::Parameters(own), Self::Parameters(next)) => own.absorb(next),
            (Self::Firmware(own), Self::Firmware(next)) => own.absorb(next),
            (Self::Inside(own), Self::Inside(next)) => {
                own.namespace == next.namespace && own.operation.absorb(&next.operation)
            }
            _ => false,
        }
    }

    fn identify(host: &Host, resource: &ResourceId) -> Result<Option<Object>, Failure> {
        if let Some((namespace, resource)) = resource.split_namespace() {
            let found = objects_in(host, &namespace, |host| {
                Ok(Vec::from_iter(Self::identify(host, &resource)?))
            });
            return Ok(found?.pop());
        }
        let instance = match resource.kind {
            Kind::Interface => {
                host.route(|socket| link::get(socket, &resource.name))?.map(|own| own.index.into())
            }
            _ => resource.name.parse().ok().and_then(|name| devices::instance(host, &name)),
        };
        Ok(instance.map(|instance| Object { resource: resource.clone(), instance }))
    }

    fn all_objects(host: &Host, beside: &[Object]) -> Result<Vec<Object>, Failure> {
        let devices = match host.inodes(devices::CLASS) {
            Seen::Unknown(reason) => return Err(Failure::new(reason)),
            found => found.ok().unwrap_or_default(),
        };
        let devices = devices.into_iter().map(|(name, inode)| (Kind::Device.id(name), inode));
        let links = host.route(link::list)?.into_iter();
        let links = links.map(|own| (Kind::Interface.id(own.name), own.index.into()));
        let mut all = Vec::from_iter(
            devices.chain(links).map(|(resource, instance)| Object { resource, instance }),
        );
        for namespace in BTreeSet::from_iter(
            beside.iter().filter_map(|own| Some(own.resource.split_namespace()?.0)),
        ) {
            all.extend(objects_in(host, &namespace, |host| Self::all_objects(host, &[]))?);
        }
        Ok(all)
    }
}

fn record_key(
    host: &Host,
    key: &Key,
    links: &mut interfaces::Recorder,
) -> Result<Vec<Operation>, Failure> {
    Ok(match key {
        Key::Link(name)
        | Key::Mtu(name)
        | Key::State(name)
        | Key::Addresses(name)
        | Key::Address(name, _)
        | Key::Routes(name)
        | Key::Neighbours(name) => links.record(host, name, key)?,
        Key::Table(..) | Key::Rules(_) => Vec::new(),
        Key::Functions(name) => all(sriov::record(host, name)?),
        Key::Vf(name, number) => all(sriov::record_settings(host, name, Some(*number))?),
        Key::Vfs(name) => all(sriov::record_settings(host, name, None)?),
        Key::Adapter(address, part) => adapters::record(host, address, part)?,
        Key::Inside(namespace, key) => {
            let values = namespaces::enter(host, namespace, |host| {
                record_key(host, key, &mut Default::default())
            })?;
            values.into_iter().flatten().map(|own| own.inside(namespace)).collect()
        }
        Key::Device(name) => all(devices::record(host, name)),
        Key::Sysctl(name) => all(sysctl::record(host, name)?),
        Key::Sysctls(name, version) => all(sysctl::record_interface(host, name, *version)?),
        Key::Parameter(module, name) => all([modules::record(host, module, name)?]),
        Key::NetnsMode => all([system::record_netns_mode(host)?]),
        Key::Setting(target, key) => match Definition::find(Scope::of(target), key) {
            Some(setting) => all(settings::record(host, target, setting)?),
            None => Vec::new(),
        },
        Key::Settings(target) => readable_settings(host, target, |_| true),
        Key::SettingsIn(module) => {
            let is_kept = |own: &Definition| own.forgotten_with().as_ref() == Some(module);
            let scopes = settings::list::ALL.iter().filter(|own| is_kept(own));
            let mut targets = Vec::from_iter(scopes.flat_map(|own| all_of(host, own.scope)));
            targets.sort();
            targets.dedup();
            targets.iter().flat_map(|target| readable_settings(host, target, is_kept)).collect()
        }
    })
}

fn objects_in(
    host: &Host,
    namespace: &NamespaceName,
    find: impl FnOnce(&Host) -> Result<Vec<Object>, Failure> + Send,
) -> Result<Vec<Object>, Failure> {
    let inode = namespaces::inode(host, namespace).unwrap_or_default();
    let found = namespaces::enter(host, namespace, find)?.into_iter().flatten();
    Ok(found.map(|own| own.inside((namespace, inode))).collect())
}

fn all(operations: impl IntoIterator<Item = impl Into<Operation>>) -> Vec<Operation> {
    operations.into_iter().map(Into::into).collect()
}

/// Of an interface, or of a device and its ports. Many cannot be read on any one of them, such as
/// RoCE defaults on InfiniBand or in a container, and that must not keep it from being deleted.
fn readable_settings(
    host: &Host,
    of: &Target,
    picks: impl Fn(&Definition) -> bool,
) -> Vec<Operation> {
    let ports = of.device().into_iter().flat_map(|name| {
        let numbers =
            host.list(format!("{}/{name}/ports", devices::CLASS)).ok().unwrap_or_default();
        numbers
            .into_iter()
            .filter_map(|number| Some(Target::Port(name.clone(), number.parse().ok()?)))
    });
    let mut values = Vec::new();
    for target in [of.clone()].into_iter().chain(ports) {
        for setting in Definition::all(Scope::of(&target)).filter(|own| picks(own)) {
            values.extend(all(settings::record(host, &target, setting).unwrap_or_default()));
        }
    }
    values
}

/// The interfaces, or else the devices.
fn all_of(host: &Host, scope: Scope) -> Vec<Target> {
    let names = |class| host.list(class).ok().unwrap_or_default().into_iter();
    match scope {
        Scope::Interface => {
            names(bus::NET).flat_map(|name| name.parse().map(Target::Interface)).collect()
        }
        _ => names(devices::CLASS).flat_map(|name| name.parse().map(Target::Device)).collect(),
    }
}
