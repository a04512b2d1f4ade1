//! The MAC address and the GUIDs that a function goes by, in whichever network namespace it is.

use super::{driver, entry, functions};
use crate::model::{PciAddress, Seen};
use crate::sys::netlink::vf::Value;
use crate::sys::{Host, identity, namespaces};

/// For each function in turn. Absent for one without a driver of the kernel's.
pub fn in_use(host: &Host, addresses: &[PciAddress]) -> Vec<Seen<Vec<Value>>> {
    let is_hidden = |address: &&PciAddress| functions::is_elsewhere(host, address);
    let hidden = Vec::from_iter(addresses.iter().filter(is_hidden));
    let read_hidden =
        |host: &Host| Vec::from_iter(hidden.iter().map(|&own| (own, read(host, own))));
    let elsewhere = if hidden.is_empty() {
        Vec::new()
    } else {
        namespaces::in_others_with_sysfs(host, read_hidden)
    };
    let of = |address: &PciAddress| match driver::kernels_own(host, address) {
        None => Seen::Absent,
        Some(_) if hidden.contains(&address) && !identity::is_root() => {
            Seen::Unknown("only root can look into another network namespace".to_owned())
        }
        Some(_) => {
            let found =
                elsewhere.iter().filter(|(own, _)| *own == address).flat_map(|(_, own)| own);
            Seen::Is(read(host, address).into_iter().chain(found.copied()).collect())
        }
    };
    addresses.iter().map(of).collect()
}

fn read(host: &Host, address: &PciAddress) -> Vec<Value> {
    let number = |class: &str, file: &str| {
        let name = functions::entries(host, address, class).ok()?.into_iter().next()?;
        let text = host.attribute(entry(address).join(class).join(name).join(file)).ok()?;
        u128::from_str_radix(&text.replace(':', ""), 16).ok().map(|own| own as u64)
    };
    // A bond gives its members its own address.
    let mac = number("net", "bonding_slave/perm_hwaddr").or_else(|| number("net", "address"));
    let values = [
        mac.map(u64::to_be_bytes).map(|[_, _, own @ ..]| Value::Mac(own)),
        number("infiniband", "node_guid").map(Value::NodeGuid),
        number("infiniband", "ports/1/gids/0").map(Value::PortGuid),
    ];
    values.into_iter().flatten().collect()
}
