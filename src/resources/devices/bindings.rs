//! Which interface each port is bound to. sysfs gives a name; only netlink tells whether that
//! interface is in our namespace.

use std::collections::BTreeMap;

use crate::model::{DeviceName, Interface, InterfaceName};
use crate::sys::Host;
use crate::sys::netlink::Socket;
use crate::sys::netlink::rdma::{self, Registered};

pub type Netdevs = BTreeMap<u32, InterfaceName>;

pub struct Netlink {
    socket: Socket,
    devices: BTreeMap<DeviceName, Registered>,
}

impl Netlink {
    pub fn open(host: &Host) -> Option<Self> {
        let mut socket = host.rdma().ok()?;
        let devices = rdma::devices(&mut socket)
            .ok()?
            .into_iter()
            .map(|device| (device.name.clone(), device))
            .collect();
        Some(Self { socket, devices })
    }

    pub fn device(&self, name: &DeviceName) -> Option<&Registered> {
        self.devices.get(name)
    }

    /// `named` is our interface of the name that sysfs gives for a software device.
    pub fn netdevs(
        &mut self,
        name: &DeviceName,
        named: Option<(&InterfaceName, &Interface)>,
    ) -> Option<Result<Netdevs, String>> {
        let Some(device) = self.devices.get(name) else {
            return Some(Err(
                "the kernel is deleting the device, and waits for its users to close it".to_owned(),
            ));
        };
        // Asking for a port is slow, and the name and the address together leave no doubt.
        if let Some((netdev, _)) =
            named.filter(|(_, interface)| is_made_from(device.guid, interface))
        {
            return Some(Ok([(1, netdev.clone())].into()));
        }
        rdma::port_netdevs(&mut self.socket, device.index)
            .ok()
            .map(|netdevs| Ok(netdevs.into_iter().collect()))
    }
}

/// A software device's GUID is the EUI-64 of its interface's MAC. All loopbacks have the same.
fn is_made_from(guid: Option<u64>, interface: &Interface) -> bool {
    let Some([a, b, c, 0xff, 0xfe, d, e, f]) = guid.map(u64::to_be_bytes) else { return false };
    let mac = [a ^ 2, b, c, d, e, f];
    let octets = interface
        .mac
        .iter()
        .flat_map(|text| text.split(':'))
        .map(|octet| u8::from_str_radix(octet, 16).ok());
    mac != [0; 6] && octets.eq(mac.map(Some))
}
