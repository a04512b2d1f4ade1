//! Asking each kind for its steps.

use std::collections::{BTreeMap, BTreeSet};

use super::{Links, Operation, Snapshot, Spec};
use crate::model::{
    Context, Declared, DeviceName, Draft, InterfaceName, SavedCounters, Severity, Step, Topology,
};
use crate::resources::common::block::Derived;
use crate::resources::common::file;
use crate::resources::{
    adapters, devices, flows, interfaces, libfabric, modules, nccl, persist, system, ucx, urma,
};
use crate::settings;

/// The config as it applies to one host: selectors resolved, and implied state filled in.
#[derive(Debug, Default)]
pub struct Desired<'a> {
    pub modules: modules::Wanted,
    pub parameters: modules::Parameters,
    pub system: system::Wanted,
    pub interfaces: interfaces::Wanted,
    pub functions: interfaces::sriov::Wanted,
    /// They decide which interfaces and devices stay, so their steps are made while resolving.
    pub adapters: adapters::Changes<Operation>,
    pub moves: Vec<Step<Operation>>,
    pub settings: settings::Wanted<'a>,
    pub devices: devices::Wanted<'a>,
    /// For flows, which may refer to an entry under `interfaces`.
    pub labels: BTreeMap<String, Vec<InterfaceName>>,
    pub final_devices: BTreeSet<DeviceName>,
    pub lossless: BTreeMap<DeviceName, Declared<devices::Marking>>,
    pub nccl: Derived,
    pub ucx: Derived,
    pub restarts_a_driver: bool,
}

/// Each planner sees the host as those before it leave it, so their order matters.
/// `snapshot` is the host after `links`, and `present` before. `config_yaml` is the merged config, for `persist`.
pub fn draft(
    spec: &Spec,
    desired: &Desired<'_>,
    (snapshot, links, present): (&Snapshot, &Links, &Topology),
    (prune, since): (bool, Option<&SavedCounters>),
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
        platform: &snapshot.platform,
        since,
        labels: &desired.labels,
        new_links: &links.created(),
        is_settled: !draft
            .findings
            .iter()
            .any(|own| own.severity == Severity::Deferred || own.stops_apply()),
        final_devices: &desired.final_devices,
    };
    modules::plan(&desired.modules, &desired.parameters, &snapshot.modules, context, draft);
    interfaces::links::plan(&links.changes, present, &snapshot.identity, draft);
    // An MTU can reset sysctls, but a link should come up with its ARP sysctls in place.
    draft.plan_and_prepend(
        |draft| interfaces::plan_links(&desired.interfaces, &links.changes, context, draft),
        |draft| {
            system::plan(spec.system.as_ref(), &desired.system, &snapshot.system, context, draft)
        },
    );
    let sysctls = &snapshot.system.sysctls;
    let has_ipv6 =
        |name: &_, draft: &Draft<_>| system::sysctl::has_ipv6(name, sysctls, &draft.planned);
    interfaces::plan_addresses(&desired.interfaces, has_ipv6, context, draft);
    draft.add_steps(desired.adapters.first.clone());
    interfaces::sriov::plan(&desired.functions, &snapshot.functions, draft);
    draft.add_steps(desired.adapters.last.clone());
    draft.add_steps(desired.moves.clone());
    interfaces::managers::warn_of_conflicts(&desired.interfaces, &snapshot.managed_mtus, draft);
    snapshot.managers.warn(&desired.interfaces, draft);
    let name_matches = &snapshot.attachments.name_matches;
    interfaces::managers::warn_of_renames(&links.changes, name_matches, draft);
    devices::plan(&desired.devices, context, draft);
    let mtu_key = |name: &_| Some(desired.interfaces.get(name)?.mtu.as_ref()?.key.clone());
    devices::warn_of_small_vlans(&desired.devices, mtu_key, context, draft);
    settings::plan(&desired.settings, &snapshot.readings, draft);
    if snapshot.runs_lldpad {
        draft.findings.extend(settings::list::dcb::warn_of_lldpad(&desired.settings));
    }
    devices::warn_of_rdma_ndd(&desired.devices, snapshot.runs_rdma_ndd, draft);
    let new_holder = persist::service_to_start(&snapshot.persist, context);
    flows::plan(spec.flows.as_ref(), &snapshot.flows, new_holder, context, draft);
    libfabric::plan(spec.libfabric.as_ref(), &snapshot.libfabric, context, draft);
    nccl::plan(spec.nccl.as_ref(), &desired.nccl, &snapshot.nccl, context, draft);
    ucx::plan(spec.ucx.as_ref(), &desired.ucx, &snapshot.ucx, context, draft);
    urma::plan(spec.urma.as_ref(), &snapshot.urma, context, draft);
    persist::plan(config_yaml, &snapshot.persist, context, draft);
    file::plan_leftovers(&snapshot.owned_files, context, draft);
}
