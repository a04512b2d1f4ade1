//! Asking each kind for its steps.

use std::collections::{BTreeMap, BTreeSet};

use super::{Operation, Snapshot, Spec, restoration};
use crate::model::{Context, DeviceName, Draft, InterfaceName};
use crate::resources::common::file;
use crate::resources::{
    devices, flows, interfaces, libfabric, modules, persist, system, ucx, urma,
};

/// The config as it applies to one host: selectors resolved, and implied state filled in.
#[derive(Debug, Default)]
pub struct Desired<'a> {
    pub modules: modules::Wanted,
    pub parameters: modules::Parameters,
    pub system: system::Wanted,
    pub interfaces: interfaces::Wanted,
    pub interface_settings: interfaces::settings::Wanted,
    pub devices: devices::Wanted<'a>,
    pub labels: BTreeMap<String, Vec<InterfaceName>>,
    pub final_devices: BTreeSet<DeviceName>,
}

/// The order here only breaks ties. `config_yaml` is the merged config, for `persist`.
pub fn draft(
    spec: &Spec,
    desired: &Desired<'_>,
    snapshot: &Snapshot,
    prune: bool,
    config_yaml: &str,
    draft: &mut Draft<Operation>,
) {
    let context = Context {
        owner: &spec.owner(),
        owned: &snapshot.owned,
        prune,
        persist: spec.persists(),
        identity: &snapshot.identity,
        topology: &snapshot.topology,
        labels: &desired.labels,
        final_devices: &desired.final_devices,
    };
    modules::plan(&desired.modules, &desired.parameters, &snapshot.modules, context, draft);
    // A link should come up with its ARP sysctls in place.
    system::plan(spec.system.as_ref(), &desired.system, &snapshot.system, context, draft);
    interfaces::plan(&desired.interfaces, &snapshot.attachments, context, draft);
    interfaces::settings::plan(
        &desired.interface_settings,
        &snapshot.interface_settings,
        context,
        draft,
    );
    interfaces::managers::warn_of_conflicts(&desired.interfaces, &snapshot.managed_mtus, draft);
    devices::plan(&desired.devices, context, draft);
    devices::settings::plan(&desired.devices, &snapshot.device_settings, context, draft);
    draft.steps.iter_mut().for_each(|step| restoration::complete_undo(step, desired, snapshot));
    flows::plan(spec.flows.as_ref(), &snapshot.flows, context, draft);
    libfabric::plan(spec.libfabric.as_ref(), &snapshot.libfabric, context, draft);
    ucx::plan(spec.ucx.as_ref(), &snapshot.ucx, context, draft);
    urma::plan(spec.urma.as_ref(), &snapshot.urma, context, draft);
    persist::plan(config_yaml, &snapshot.persist, context, draft);
    file::plan_leftovers(&snapshot.owned_files, context, draft);
}
