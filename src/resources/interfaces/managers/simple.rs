//! The managers whose files name an interface outright.

use super::Found;
use crate::sys::drop_ins;

impl Found<'_> {
    pub(super) fn network_manager(&mut self) {
        for path in drop_ins::paths(self.host, &["/etc/NetworkManager/system-connections"], "") {
            let text = self.text(&path);
            let of_link = |key| {
                let sections = ["ethernet", "802-3-ethernet", "infiniband"];
                sections.into_iter().find_map(|section| drop_ins::value(&text, section, key))
            };
            let by_address = || {
                let mac = Some(of_link("mac-address")?.to_lowercase());
                let mut interfaces = self.topology.interfaces.iter();
                let found = interfaces.find(|(_, own)| own.driver.is_some() && own.mac == mac);
                found.map(|(name, _)| name.as_str())
            };
            let name = drop_ins::value(&text, "connection", "interface-name").or_else(by_address);
            if let (Some(name), Some(Ok(mtu))) = (name, of_link("mtu").map(str::parse))
                && drop_ins::value(&text, "connection", "autoconnect") != Some("false")
            {
                self.add(name, "NetworkManager", &path, mtu);
            }
        }
    }

    pub(super) fn ifupdown(&mut self) {
        let included = drop_ins::paths(self.host, &["/etc/network/interfaces.d"], "");
        for path in std::iter::once("/etc/network/interfaces".to_owned()).chain(included) {
            let mut stanza = None;
            for line in self.text(&path).lines() {
                let mut words = line.split_whitespace();
                match (words.next(), words.next(), stanza) {
                    (Some("iface"), name, _) => stanza = name,
                    (Some("mtu"), Some(mtu), Some(name)) => {
                        self.add(name, "ifupdown", &path, mtu.parse().unwrap_or(0));
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) fn ifcfg(&mut self) {
        let folders = ["/etc/sysconfig/network-scripts", "/etc/sysconfig/network"];
        for path in drop_ins::paths(self.host, &folders, "") {
            let Some((_, suffix)) = path.rsplit_once("/ifcfg-") else { continue };
            let text = self.text(&path);
            let value = |key| Some(drop_ins::value(&text, "", key)?.trim_matches(['"', '\'']));
            let is_backup = ["~", ".bak", ".old", ".orig"].iter().any(|end| path.ends_with(end));
            if !is_backup && let Some(Ok(mtu)) = value("MTU").map(str::parse) {
                self.add(value("DEVICE").unwrap_or(suffix), "ifcfg", &path, mtu);
            }
        }
    }
}
