//! PCI functions as a config.

use serde_json::{Map, Value, json};

use super::firmware::{self, Card};
use super::observe::Function;
use super::{Eswitch, Observed};
use crate::model::{Adapter, Topology};
use crate::sys::netlink::devlink;
use crate::sys::pci::config::{PCI_ACS_RR, REDIRECT};

/// As PCIe prescribes it after a reset.
const USUAL_READ_REQUEST: u16 = 512;

/// What the physical functions have that differs from the usual.
pub fn export(observed: &Observed, topology: &Topology) -> Value {
    let mut entries = Map::new();
    for (address, own) in &observed.functions {
        let Some(adapter) = topology.adapter(address).filter(|own| own.vf.is_none()) else {
            continue;
        };
        let fields = [
            (
                "max-read-request",
                own.read_request
                    .get()
                    .filter(|&&own| own != USUAL_READ_REQUEST)
                    .map(|own| json!(own)),
            ),
            ("acs-redirect", has_redirect_cleared(own, observed).then_some(false.into())),
            (
                "eswitch",
                own.eswitch.get().filter(|&&own| own != Eswitch::Legacy).map(|own| json!(own)),
            ),
            ("devlink", parameters(own, adapter)),
            ("firmware", observed.cards.get(address).and_then(settings)),
        ];
        let entry = Map::from_iter(
            fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))),
        );
        entries.extend((!entry.is_empty()).then(|| (address.to_string(), entry.into())));
    }
    entries.into()
}

fn has_redirect_cleared(own: &Function, observed: &Observed) -> bool {
    let bridges = own
        .bridges
        .get()
        .into_iter()
        .flatten()
        .filter_map(|own| observed.bridges.get(own)?.acs.get());
    let able = Vec::from_iter(bridges.filter(|own| own.supported & PCI_ACS_RR != 0));
    own.has_iommu && !able.is_empty() && able.iter().all(|own| own.enabled & REDIRECT == 0)
}

/// The kernel tells no defaults, so these are only the ones that turn RDMA on and off.
fn parameters(own: &Function, adapter: &Adapter) -> Option<Value> {
    let switches = own.parameters.get()?.iter().filter(|(name, own)| {
        ["enable_roce", "enable_iwarp", "enable_rdma"].contains(&name.as_str())
            && own.live.as_ref() == Some(&own.value)
            && (adapter.is_driven_by("ice") || own.value == devlink::Value::Flag(false))
    });
    filled(switches.map(|(name, own)| (name.clone(), own.value.to_json())))
}

fn settings(card: &Card) -> Option<Value> {
    let Card::Read { table, .. } = card else { return None };
    let chosen = table.iter().filter(|(_, row)| {
        !row.is_read_only && row.default.as_ref().is_some_and(|own| *own != row.next_boot)
    });
    filled(chosen.map(|(name, row)| (name.clone(), firmware::Value::of_shown(&row.next_boot))))
}

fn filled(fields: impl Iterator<Item = (String, Value)>) -> Option<Value> {
    Some(Map::from_iter(fields)).filter(|own| !own.is_empty()).map(Value::from)
}
