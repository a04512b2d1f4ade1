//! Reading the settings of a host's interfaces and devices.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Seen, Target, Topology};
use crate::settings::{self, Definition, Readings, Scope, Subject};
use crate::sys::Host;

/// The keys of settings, by interface or device.
pub type Needs = BTreeMap<Target, BTreeSet<&'static str>>;

/// Those that are needed, with those that they consult; or else all.
pub fn observe(host: &Host, topology: &Topology, mut needs: Needs, all: bool) -> Readings {
    if all {
        let interfaces = topology.interfaces.keys().cloned().map(Target::Interface);
        let targets = interfaces.chain(topology.devices.keys().cloned().map(Target::Device));
        needs = targets.map(|target| (target, BTreeSet::new())).collect();
    }
    let hung = topology
        .devices
        .iter()
        .filter_map(|(name, own)| Some((own.pci.as_ref()?, own.timeout(name)?)));
    let hung: BTreeMap<_, _> = hung.collect();
    let mut readings = Readings::default();
    for (target, mut keys) in needs {
        let needed = settings::list::ALL.iter().filter(|own| keys.contains(own.key));
        keys.extend(Vec::from_iter(needed.flat_map(|own| own.consults)));
        let (subject, picks) =
            (Subject::of(&target, topology), |own: &Definition| all || keys.contains(own.key));
        // A driver asks its firmware with the lock on all links held, and nothing ends that wait.
        match subject.interface.and_then(|own| hung.get(own.pci.as_ref()?)) {
            None => settings::observe(host, subject, picks, &mut readings),
            Some(timeout) => {
                for setting in Definition::all(Scope::Interface).filter(|own| picks(own)) {
                    readings.insert(
                        target.clone(),
                        setting.key,
                        Seen::Unknown(timeout.message.clone()),
                    );
                }
            }
        }
    }
    readings
}
