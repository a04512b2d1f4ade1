//! devlink parameters. The kernel shows the value that the next reload would take, and not the live one.

mod operation;
mod plan;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

pub use self::operation::{SetParameters, record};
pub(super) use self::plan::plan;
use super::written::{Start, Written};
use crate::model::{Cmode, PciAddress, Seen};
use crate::sys::Host;
use crate::sys::netlink::devlink::{Devlink, Value};
use crate::sys::pci::{self, functions};

pub type Parameters = BTreeMap<String, Parameter>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub mode: Cmode,
    /// As the kernel shows it.
    pub value: Value,
    /// The value in force, where that is known.
    pub live: Option<Value>,
    /// It is permanent, and rdmactl has changed it since the boot.
    pub awaits_reboot: bool,
}

pub fn read(host: &Host, address: &PciAddress) -> Seen<Parameters> {
    Devlink::open(host, address).and_then(|mut devlink| {
        let written = Written::read(host, address);
        let is_current = written.start == start(host, address, &devlink);
        let is_switchdev = devlink.is_switchdev() == Seen::Is(true);
        let parameter = |(name, (mode, value)): (String, (Cmode, Value))| {
            let live = match mode {
                Cmode::Driverinit => {
                    let shown =
                        evident(host, address, &name).filter(|_| !is_switchdev).map(Value::Flag);
                    written.live.get(&name).filter(|_| is_current).cloned().or(shown)
                }
                Cmode::Runtime | Cmode::Permanent => Some(value.clone()),
            };
            let awaits_reboot =
                written.at_boot.get(&name).is_some_and(|own| *own != value.to_string());
            (name, Parameter { mode, value, live, awaits_reboot })
        };
        devlink.parameters().map(|all| all.into_iter().map(parameter).collect()).into()
    })
}

fn start(host: &Host, address: &PciAddress, devlink: &Devlink<'_>) -> Start {
    let link =
        host.locate(pci::entry(address).join("driver")).and_then(|own| own.symlink_metadata());
    Start { binding: link.map_or(0, |own| own.ino()), reload_counts: devlink.reload_counts.clone() }
}

/// The live value of a switch whose effect sysfs shows.
fn evident(host: &Host, address: &PciAddress, name: &str) -> Option<bool> {
    let devices = || functions::entries(host, address, "infiniband");
    match name {
        "enable_eth" => Some(functions::entries(host, address, "net").get().is_some()),
        // A device is also missing without its module, and in a bond.
        "enable_rdma" => devices().get().map(|_| true),
        "enable_roce" => {
            let port = pci::entry(address)
                .join(format!("infiniband/{}/ports/1", devices().ok()?.first()?));
            let is_ethernet = host.attribute(port.join("link_layer")).ok()? == "Ethernet";
            is_ethernet.then(|| host.exists(port.join("gids/0")))
        }
        _ => None,
    }
}
