//! Settings of NCCL and UCX that name what is missing or down. Both skip it, and run slower.

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::PortState;
use crate::model::{
    Code, DeviceList, DeviceVariable, Finding, Interface, ListedDevice, Seen, Topology, text,
};

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let problem = |list: &DeviceList| {
        let DeviceList { variable, place, .. } = list;
        let faults = faults(&snapshot.topology, list);
        (!faults.is_empty()).then(|| {
            let message = format!("{variable} in {place} names {}", text::list(faults));
            let hint =
                "correct the setting, or bring the link up; `rdmactl status` shows the names";
            Finding::warning(Code::NamedDeviceUnusable, message).hint(hint).into()
        })
    };
    snapshot.platform.device_lists.iter().filter_map(problem).collect()
}

fn faults(topology: &Topology, DeviceList { variable, value, .. }: &DeviceList) -> Vec<String> {
    let fault = |item: &ListedDevice<'_>| {
        let ports = topology.ports().filter(|&(own, _, number, _)| item.names_port(own, number));
        let ports =
            ports.map(|(.., port)| port.state.get().is_none_or(|own| *own == PortState::Active));
        let interfaces = topology
            .interfaces
            .iter()
            .filter(|(own, _)| item.names(own))
            .map(|(_, own)| is_up(own));
        let usable: Vec<_> = match variable {
            DeviceVariable::NcclIbHca => ports.collect(),
            DeviceVariable::NcclSocketIfname => interfaces.collect(),
            DeviceVariable::UcxNetDevices => ports.chain(interfaces).collect(),
        };
        let state = if usable.is_empty() { "missing" } else { "down" };
        (!usable.contains(&true))
            .then(|| format!("{:?}, which is {state}", text::shorten(item.typed)))
    };
    let faults: Vec<_> = variable.items(value).iter().map(fault).collect();
    // NCCL needs only one of the interfaces.
    match *variable == DeviceVariable::NcclSocketIfname && faults.contains(&None) {
        true => Vec::new(),
        false => faults.into_iter().flatten().collect(),
    }
}

fn is_up(interface: &Interface) -> bool {
    interface.up != Seen::Is(false) && interface.carrier != Some(false)
}
