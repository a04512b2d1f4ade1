//! RDMA netlink (nldev). The numbers are from rdma/rdma_netlink.h.

use nix::errno::Errno;

use super::{Attributes, Message, Socket};
use crate::model::{DeviceName, Failure, InterfaceName, SoftwareType};

const CLIENT: u16 = 5 << 10;
const GET: u16 = CLIENT | 1;
const SET: u16 = CLIENT | 2;
const NEW_LINK: u16 = CLIENT | 3;
const DELETE_LINK: u16 = CLIENT | 4;
const GET_PORT: u16 = CLIENT | 5;
const SET_SYSTEM: u16 = CLIENT | 7;

const DEVICE_INDEX: u16 = 1;
const DEVICE_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const NODE_GUID: u16 = 6;
const PID: u16 = 28;
const KERNEL_NAME: u16 = 29;
const NETDEV_NAME: u16 = 51;
const LINK_TYPE: u16 = 65;
const NETNS_MODE: u16 = 66;
const ADAPTIVE_MODERATION: u16 = 84;

/// For queue pairs, connection ids, protection domains and contexts: the command that lists them,
/// and the attribute that holds the list.
const RESOURCES: [(u16, u16); 4] =
    [(CLIENT | 10, 19), (CLIENT | 11, 30), (CLIENT | 14, 46), (CLIENT | 22, 86)];
const PROTECTION_DOMAINS: u16 = 46;

pub struct Registered {
    pub index: u32,
    pub name: DeviceName,
    pub guid: Option<u64>,
    /// None before Linux 5.3.
    pub adaptive_moderation: Option<bool>,
}

/// Who holds a resource.
#[derive(PartialEq, Eq)]
pub enum Holder {
    Process(u32),
    Kernel(String),
    /// Dead, or in another pid namespace.
    Hidden,
}

pub fn devices(socket: &mut Socket) -> Result<Vec<Registered>, Failure> {
    socket.dump(&Message::new(GET, 0, &[]), |body| {
        let attributes = Attributes(body);
        Some(Registered {
            index: attributes.u32(DEVICE_INDEX)?,
            name: attributes.string(DEVICE_NAME)?.parse().ok()?,
            guid: attributes
                .get(NODE_GUID)
                .and_then(|value| super::field(value, 0))
                .map(u64::from_ne_bytes),
            adaptive_moderation: attributes.get(ADAPTIVE_MODERATION).map(|on| on != [0]),
        })
    })
}

pub fn index_of(socket: &mut Socket, name: &DeviceName) -> Result<Option<u32>, Failure> {
    Ok(devices(socket)?.into_iter().find(|device| device.name == *name).map(|device| device.index))
}

/// Each port that has an interface in our namespace.
pub fn port_netdevs(socket: &mut Socket, index: u32) -> Result<Vec<(u32, InterfaceName)>, Failure> {
    socket.dump(&Message::new(GET_PORT, 0, &[]).u32(DEVICE_INDEX, index), |body| {
        let attributes = Attributes(body);
        Some((attributes.u32(PORT_INDEX)?, attributes.string(NETDEV_NAME)?.parse().ok()?))
    })
}

pub fn create(
    socket: &mut Socket,
    name: &DeviceName,
    software: SoftwareType,
    netdev: &InterfaceName,
) -> Result<(), Failure> {
    let message = Message::new(NEW_LINK, 0, &[]).string(DEVICE_NAME, name);
    socket.request(&message.string(LINK_TYPE, &software.to_string()).string(NETDEV_NAME, netdev))
}

/// Blocks, beyond the reach of any signal, for as long as a process holds the device open.
pub fn delete(socket: &mut Socket, index: u32) -> Result<(), Failure> {
    socket.request(&Message::new(DELETE_LINK, 0, &[]).u32(DEVICE_INDEX, index))
}

pub fn rename(socket: &mut Socket, index: u32, name: &DeviceName) -> Result<(), Failure> {
    socket.request(&Message::new(SET, 0, &[]).u32(DEVICE_INDEX, index).string(DEVICE_NAME, name))
}

pub fn set_adaptive_moderation(socket: &mut Socket, index: u32, on: bool) -> Result<(), Failure> {
    let message = Message::new(SET, 0, &[]).u32(DEVICE_INDEX, index);
    socket.request(&message.bytes(ADAPTIVE_MODERATION, &[on.into()]))
}

/// Whether every network namespace sees every device.
pub fn set_shared(socket: &mut Socket, shared: bool) -> Result<(), Failure> {
    socket.request(&Message::new(SET_SYSTEM, 0, &[]).bytes(NETNS_MODE, &[shared.into()]))
}

/// Who holds resources of a device, leaving out what kernel clients keep on every idle device:
/// protection domains and the management queue pairs.
pub fn holders(socket: &mut Socket, index: u32) -> Result<Vec<Holder>, Failure> {
    let mut holders = Vec::new();
    for (command, list) in RESOURCES {
        let dump = socket.dump(&Message::new(command, 0, &[]).u32(DEVICE_INDEX, index), |body| {
            let entries =
                Attributes(body).nest(list).into_iter().map(|(_, entry)| Attributes(entry));
            Some(entries.filter_map(|entry| holder(list, entry)).collect::<Vec<_>>())
        });
        match dump {
            // Older kernels cannot list contexts.
            Err(failure) if failure.is(Errno::EINVAL) || failure.is(Errno::EOPNOTSUPP) => {}
            dump => holders.extend(dump?.into_iter().flatten()),
        }
    }
    holders.dedup();
    Ok(holders)
}

fn holder(list: u16, entry: Attributes<'_>) -> Option<Holder> {
    let Some(module) = entry.string(KERNEL_NAME) else {
        return Some(entry.u32(PID).map_or(Holder::Hidden, Holder::Process));
    };
    let idle = list == PROTECTION_DOMAINS || ["ib_core", "mlx5_ib", "mlx4_ib"].contains(&module);
    (!idle).then(|| Holder::Kernel(module.to_owned()))
}
