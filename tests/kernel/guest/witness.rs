//! The kernel's state as other tools than rdmactl report it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::Guest;

impl Guest {
    /// What `ip -details -json address show` says of one interface.
    #[track_caller]
    pub fn interface(&self, name: &str) -> Value {
        let script = format!("ip -details -json address show dev '{name}'");
        self.try_sh(&script).exits(0).json()[0].take()
    }

    #[track_caller]
    pub fn mtu(&self, interface: &str) -> u64 {
        self.interface(interface)["mtu"].as_u64().unwrap()
    }

    /// The administrative state, whether or not there is a carrier.
    #[track_caller]
    pub fn is_up(&self, interface: &str) -> bool {
        items(&self.interface(interface)["flags"]).any(|flag| flag == "UP")
    }

    /// Sorted, as `192.0.2.1/24`, and without the link-local ones that the kernel adds.
    #[track_caller]
    pub fn addresses(&self, interface: &str) -> Vec<String> {
        let mut addresses: Vec<String> = items(&self.interface(interface)["addr_info"])
            .filter(|address| address["scope"] != "link")
            .map(|address| format!("{}/{}", text(&address["local"]), address["prefixlen"]))
            .collect();
        addresses.sort();
        addresses
    }

    /// What `ip` says of one address, which is given without its prefix length.
    #[track_caller]
    pub fn address(&self, interface: &str, address: &str) -> Value {
        let report = self.interface(interface);
        let found = items(&report["addr_info"]).find(|found| found["local"] == address).cloned();
        found.unwrap_or_else(|| panic!("no {address} in {report}"))
    }

    /// Each RDMA device's interface, or an empty string where it has none.
    #[track_caller]
    pub fn devices(&self) -> BTreeMap<String, String> {
        // `rdma` would load it.
        if !self.module_loaded("ib_core") {
            return BTreeMap::new();
        }
        items(&self.try_sh("rdma -j link show").exits(0).json())
            .map(|link| (text(&link["ifname"]), text(&link["netdev"])))
            .collect()
    }

    /// The RDMA MTU of a device's first port, in bytes.
    #[track_caller]
    pub fn active_mtu(&self, device: &str) -> u64 {
        let report = self.sh(&format!("ibv_devinfo -d '{device}'"));
        let mut words = report.split_whitespace();
        words.find(|word| *word == "active_mtu:");
        let mtu = words.next().and_then(|word| word.parse().ok());
        mtu.unwrap_or_else(|| panic!("no active_mtu in:\n{report}"))
    }

    pub fn module_loaded(&self, module: &str) -> bool {
        Path::new(&format!("/sys/module/{module}/initstate")).exists()
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().expect("a JSON list").iter()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
