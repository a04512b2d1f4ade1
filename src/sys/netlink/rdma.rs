//! RDMA netlink (nldev). The numbers are from rdma/rdma_netlink.h.

use std::collections::BTreeSet;
use std::net::IpAddr;

use nix::errno::Errno;
use nix::libc::{AF_INET, AF_INET6};

use super::{Attributes, Message, Socket, field};
use crate::model::{DeviceName, Failure, InterfaceName, SoftwareType};

/// `RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)`.
const fn nldev(command: u16) -> u16 {
    5 << 10 | command
}

const RDMA_NLDEV_CMD_GET: u16 = nldev(1);
const RDMA_NLDEV_CMD_SET: u16 = nldev(2);
const RDMA_NLDEV_CMD_NEWLINK: u16 = nldev(3);
const RDMA_NLDEV_CMD_DELLINK: u16 = nldev(4);
const RDMA_NLDEV_CMD_PORT_GET: u16 = nldev(5);
const RDMA_NLDEV_CMD_SYS_SET: u16 = nldev(7);
const RDMA_NLDEV_CMD_RES_QP_GET: u16 = nldev(10);
const RDMA_NLDEV_CMD_RES_CM_ID_GET: u16 = nldev(11);
const RDMA_NLDEV_CMD_RES_PD_GET: u16 = nldev(14);
const RDMA_NLDEV_CMD_RES_CTX_GET: u16 = nldev(22);

const RDMA_NLDEV_ATTR_DEV_INDEX: u16 = 1;
const RDMA_NLDEV_ATTR_DEV_NAME: u16 = 2;
const RDMA_NLDEV_ATTR_PORT_INDEX: u16 = 3;
const RDMA_NLDEV_ATTR_NODE_GUID: u16 = 6;
const RDMA_NLDEV_ATTR_RES_QP: u16 = 19;
const RDMA_NLDEV_ATTR_RES_LQPN: u16 = 21;
const RDMA_NLDEV_ATTR_RES_TYPE: u16 = 26;
const RDMA_NLDEV_ATTR_RES_PID: u16 = 28;
const RDMA_NLDEV_ATTR_RES_KERN_NAME: u16 = 29;
const RDMA_NLDEV_ATTR_RES_CM_ID: u16 = 30;
const RDMA_NLDEV_ATTR_RES_SRC_ADDR: u16 = 33;
const RDMA_NLDEV_ATTR_RES_PD: u16 = 46;
const RDMA_NLDEV_ATTR_NDEV_NAME: u16 = 51;
const RDMA_NLDEV_ATTR_LINK_TYPE: u16 = 65;
const RDMA_NLDEV_SYS_ATTR_NETNS_MODE: u16 = 66;
const RDMA_NLDEV_ATTR_DEV_PROTOCOL: u16 = 67;
const RDMA_NLDEV_NET_NS_FD: u16 = 68;
const RDMA_NLDEV_ATTR_DEV_DIM: u16 = 84;
const RDMA_NLDEV_ATTR_RES_CTX: u16 = 86;
const RDMA_NLDEV_ATTR_DEV_TYPE: u16 = 99;

const RDMA_DEVICE_TYPE_SMI: u8 = 1;
const IB_QPT_UD: u8 = 4;

/// The command that lists a kind of resource, and the attribute that holds the list.
const RESOURCES: [(u16, u16); 4] = [
    (RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP),
    (RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID),
    (RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD),
    (RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX),
];

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Registered {
    pub index: u32,
    pub name: DeviceName,
    pub guid: Option<u64>,
    /// None before Linux 5.3.
    pub adaptive_moderation: Option<bool>,
    /// Whether it speaks InfiniBand, RoCE, iWARP or the like.
    pub has_protocol: bool,
    pub is_smi: bool,
}

/// Who holds a resource.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Process(u32),
    Kernel(String),
    /// Dead, or in another pid namespace.
    Hidden,
}

/// What is open on a device.
pub struct Resources {
    pub holders: BTreeSet<Holder>,
    /// The local addresses of its connections. None if a queue pair was set up without the
    /// connection manager, or a listener takes any address.
    pub addresses: Option<BTreeSet<IpAddr>>,
}

pub fn devices(socket: &mut Socket) -> Result<Vec<Registered>, Failure> {
    socket.dump(&Message::new(RDMA_NLDEV_CMD_GET, 0, &[]), parse_device)
}

pub fn device(socket: &mut Socket, index: u32) -> Result<Registered, Failure> {
    socket.get(&about(RDMA_NLDEV_CMD_GET, index), parse_device)
}

pub fn parse_device(body: &[u8]) -> Option<Registered> {
    let attributes = Attributes(body);
    let guid = attributes.get(RDMA_NLDEV_ATTR_NODE_GUID).and_then(|value| field(value, 0));
    Some(Registered {
        index: attributes.u32(RDMA_NLDEV_ATTR_DEV_INDEX)?,
        name: attributes.string(RDMA_NLDEV_ATTR_DEV_NAME)?.parse().ok()?,
        guid: guid.map(u64::from_ne_bytes),
        adaptive_moderation: attributes.switch(RDMA_NLDEV_ATTR_DEV_DIM),
        has_protocol: attributes.get(RDMA_NLDEV_ATTR_DEV_PROTOCOL).is_some(),
        is_smi: attributes.get(RDMA_NLDEV_ATTR_DEV_TYPE) == Some(&[RDMA_DEVICE_TYPE_SMI]),
    })
}

/// Each port that has an interface in our namespace.
pub fn port_netdevs(socket: &mut Socket, index: u32) -> Result<Vec<(u32, InterfaceName)>, Failure> {
    socket.dump(&about(RDMA_NLDEV_CMD_PORT_GET, index), |body| {
        let netdev = Attributes(body).string(RDMA_NLDEV_ATTR_NDEV_NAME)?.parse().ok()?;
        Some((Attributes(body).u32(RDMA_NLDEV_ATTR_PORT_INDEX)?, netdev))
    })
}

/// Each interface of our namespace that has a port, with that one's device. This asks the
/// firmware of all but the `skipped` devices.
pub fn bindings(
    socket: &mut Socket,
    skipped: &[&DeviceName],
) -> Result<Vec<(InterfaceName, DeviceName)>, Failure> {
    let mut found = Vec::new();
    for device in devices(socket)?.into_iter().filter(|own| !skipped.contains(&&own.name)) {
        let netdevs = port_netdevs(socket, device.index)?.into_iter();
        found.extend(netdevs.map(|(_, netdev)| (netdev, device.name.clone())));
    }
    Ok(found)
}

pub fn create(
    socket: &mut Socket,
    name: &DeviceName,
    software: SoftwareType,
    netdev: &InterfaceName,
) -> Result<(), Failure> {
    let message = Message::new(RDMA_NLDEV_CMD_NEWLINK, 0, &[])
        .string(RDMA_NLDEV_ATTR_DEV_NAME, name)
        .string(RDMA_NLDEV_ATTR_LINK_TYPE, &software.to_string())
        .string(RDMA_NLDEV_ATTR_NDEV_NAME, netdev);
    socket.request(&message)
}

/// Blocks, beyond the reach of any signal, for as long as a process holds the device open.
pub fn delete(socket: &mut Socket, index: u32) -> Result<(), Failure> {
    socket.request(&about(RDMA_NLDEV_CMD_DELLINK, index))
}

pub fn rename(socket: &mut Socket, index: u32, name: &DeviceName) -> Result<(), Failure> {
    socket.request(&about(RDMA_NLDEV_CMD_SET, index).string(RDMA_NLDEV_ATTR_DEV_NAME, name))
}

/// This closes all that is open on the device.
pub fn move_to(socket: &mut Socket, index: u32, namespace: u32) -> Result<(), Failure> {
    socket.request(&about(RDMA_NLDEV_CMD_SET, index).u32(RDMA_NLDEV_NET_NS_FD, namespace))
}

pub fn set_adaptive_moderation(socket: &mut Socket, index: u32, on: bool) -> Result<(), Failure> {
    socket.request(&about(RDMA_NLDEV_CMD_SET, index).bytes(RDMA_NLDEV_ATTR_DEV_DIM, &[on.into()]))
}

/// Whether every network namespace sees every device.
pub fn set_shared(socket: &mut Socket, shared: bool) -> Result<(), Failure> {
    let message = Message::new(RDMA_NLDEV_CMD_SYS_SET, 0, &[]);
    socket.request(&message.bytes(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, &[shared.into()]))
}

/// Leaves out what kernel clients keep on every idle device: protection domains, the
/// management queue pairs and IPoIB's datagram queue pairs.
pub fn resources(socket: &mut Socket, index: u32) -> Result<Resources, Failure> {
    let mut entries = Vec::new();
    for (command, list) in RESOURCES {
        match socket.dump(&about(command, index), |body| Some(parse_entries(list, body))) {
            // Older kernels cannot list contexts.
            Err(failure) if failure.is(Errno::EINVAL) || failure.is(Errno::EOPNOTSUPP) => {}
            dump => entries.extend(dump?.into_iter().flatten()),
        }
    }
    Ok(sum_up(entries))
}

/// One reply, taken as that of each kind of resource.
#[cfg(any(test, fuzzing))]
pub fn parse_resources(body: &[u8]) -> Resources {
    sum_up(RESOURCES.iter().flat_map(|&(_, list)| parse_entries(list, body)).collect())
}

fn sum_up(entries: Vec<Entry>) -> Resources {
    let of = |list| entries.iter().filter(move |entry: &&Entry| entry.list == list);
    let managed: BTreeSet<_> = of(RDMA_NLDEV_ATTR_RES_CM_ID).map(|id| id.queue_pair).collect();
    let all_managed = of(RDMA_NLDEV_ATTR_RES_QP).all(|pair| managed.contains(&pair.queue_pair));
    let addresses = of(RDMA_NLDEV_ATTR_RES_CM_ID).map(|id| id.address).collect::<Option<_>>();
    Resources {
        addresses: if all_managed && !managed.is_empty() { addresses } else { None },
        holders: entries.into_iter().map(|entry| entry.holder).collect(),
    }
}

struct Entry {
    list: u16,
    holder: Holder,
    queue_pair: Option<u32>,
    address: Option<IpAddr>,
}

fn parse_entries(list: u16, body: &[u8]) -> Vec<Entry> {
    let entries = Attributes(body).nest(list).into_iter();
    entries.filter_map(|(_, entry)| parse_entry(list, Attributes(entry))).collect()
}

fn parse_entry(list: u16, entry: Attributes<'_>) -> Option<Entry> {
    let holder = match entry.string(RDMA_NLDEV_ATTR_RES_KERN_NAME) {
        None => entry.u32(RDMA_NLDEV_ATTR_RES_PID).map_or(Holder::Hidden, Holder::Process),
        Some("ib_core" | "mlx5_ib" | "mlx4_ib") => return None,
        Some("ib_ipoib") if entry.get(RDMA_NLDEV_ATTR_RES_TYPE) == Some(&[IB_QPT_UD]) => {
            return None;
        }
        Some(_) if list == RDMA_NLDEV_ATTR_RES_PD => return None,
        Some(module) => Holder::Kernel(module.to_owned()),
    };
    let address = entry.get(RDMA_NLDEV_ATTR_RES_SRC_ADDR).and_then(socket_address);
    let address = address.map(|ip| ip.to_canonical()).filter(|ip| !ip.is_unspecified());
    Some(Entry { list, holder, queue_pair: entry.u32(RDMA_NLDEV_ATTR_RES_LQPN), address })
}

/// The address in a `struct sockaddr_in` or `sockaddr_in6`.
fn socket_address(bytes: &[u8]) -> Option<IpAddr> {
    match u16::from_ne_bytes(field(bytes, 0)?).into() {
        AF_INET => field::<4>(bytes, 4).map(IpAddr::from),
        AF_INET6 => field::<16>(bytes, 8).map(IpAddr::from),
        _ => None,
    }
}

fn about(command: u16, index: u32) -> Message {
    Message::new(command, 0, &[]).u32(RDMA_NLDEV_ATTR_DEV_INDEX, index)
}
