//! Hand-built frames that cross from `va` to `vb`, past the filters of both.
//!
//! A bridge feeds `va`, so that a VLAN tag travels beside its frame as it does in real traffic.
//! Another takes what `vb` lets in, as a packet socket on `vb` would see frames before tc does.

use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, sockopt};
use nix::sys::time::TimeVal;

use crate::guest::Guest;

const SIGNATURE: &[u8] = b"rdmactl-test";
/// No test has a rule for this.
const EXPERIMENTAL: u16 = 0x88b6;

#[derive(Clone, Debug)]
pub struct Frame {
    pub source_mac: [u8; 6],
    pub destination_mac: [u8; 6],
    /// The priority and the id.
    pub vlan: Option<(u16, u16)>,
    /// In place of the one that the addresses imply.
    pub ethertype: Option<u16>,
    pub source: &'static str,
    pub destination: &'static str,
    pub traffic_class: u8,
    pub ttl: u8,
    pub protocol: u8,
    pub ports: (u16, u16),
    pub tcp_flags: u16,
}

impl Frame {
    pub fn udp_to(port: u16) -> Self {
        Self {
            source_mac: [2, 0, 0, 0, 0, 1],
            destination_mac: [2, 0, 0, 0, 0, 2],
            vlan: None,
            ethertype: None,
            source: "198.51.100.1",
            destination: "198.51.100.2",
            traffic_class: 0,
            ttl: 64,
            protocol: 17,
            ports: (1000, port),
            tcp_flags: 0,
        }
    }

    fn bytes(&self, number: u32) -> Vec<u8> {
        // A TCP header, whose ports are also where UDP and SCTP have theirs.
        let words = [self.ports.0, self.ports.1, 0, 0, 0, 0, 5 << 12 | self.tcp_flags, 0, 0, 0];
        let payload =
            [words.map(u16::to_be_bytes).as_flattened(), SIGNATURE, &number.to_be_bytes()].concat();
        let (length, class) = (payload.len() as u8, self.traffic_class);
        let (ethertype, header) =
            match [self.source, self.destination].map(|text| text.parse().unwrap()) {
                [IpAddr::V4(from), IpAddr::V4(to)] => {
                    let start =
                        [0x45, class, 0, length + 20, 0, 0, 0, 0, self.ttl, self.protocol, 0, 0];
                    (0x0800, [&start[..], &from.octets(), &to.octets()].concat())
                }
                [IpAddr::V6(from), IpAddr::V6(to)] => {
                    let start =
                        [0x60 | class >> 4, class << 4, 0, 0, 0, length, self.protocol, self.ttl];
                    (0x86dd, [&start[..], &from.octets(), &to.octets()].concat())
                }
                _ => panic!("two IP versions in {self:?}"),
            };
        let tag = self.vlan.into_iter().flat_map(|(priority, id)| [0x8100, priority << 13 | id]);
        let types: Vec<u8> =
            tag.chain([self.ethertype.unwrap_or(ethertype)]).flat_map(u16::to_be_bytes).collect();
        [&self.destination_mac[..], &self.source_mac, &types, &header, &payload].concat()
    }
}

pub struct Wire {
    sender: OwnedFd,
    receiver: OwnedFd,
}

impl Wire {
    pub fn new(guest: &Guest) -> Self {
        guest.sh("ip -batch - <<<'link add va type veth peer name vb
                  link add behind up promisc on type bridge
                  link set vb master behind up
                  link add ahead up type bridge
                  link add source type veth peer name feed
                  link set feed master ahead up
                  link set source up
                  link set va master ahead up'");
        let wire = Self { sender: packet_socket("source"), receiver: packet_socket("behind") };
        guest.wait_until("the bridge forwards", || {
            wire.send(&Frame::udp_to(1), 0);
            wire.receive().is_some()
        });
        wire
    }

    /// Whether each frame gets through.
    pub fn passes(&self, frames: &[Frame]) -> Vec<bool> {
        let last = frames.len() as u32;
        let mut passed = vec![false; frames.len()];
        (0..).zip(frames).for_each(|(number, frame)| self.send(frame, number));
        self.send(&Frame { ethertype: Some(EXPERIMENTAL), ..Frame::udp_to(0) }, last);
        loop {
            match self.receive().expect("the closing frame arrives") {
                number if number == last => return passed,
                number => passed[number as usize] = true,
            }
        }
    }

    fn send(&self, frame: &Frame, number: u32) {
        socket::send(self.sender.as_raw_fd(), &frame.bytes(number), MsgFlags::empty()).unwrap();
    }

    fn receive(&self) -> Option<u32> {
        let mut buffer = [0; 2048];
        loop {
            let length =
                match socket::recv(self.receiver.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
                    Err(Errno::EINTR) => continue,
                    received => received.ok()?,
                };
            let (rest, number) = buffer[..length].split_last_chunk()?;
            if rest.ends_with(SIGNATURE) {
                return Some(u32::from_be_bytes(*number));
            }
        }
    }
}

fn packet_socket(interface: &str) -> OwnedFd {
    let mut addresses =
        nix::ifaddrs::getifaddrs().unwrap().filter(|entry| entry.interface_name == interface);
    let address = addresses.find_map(|entry| entry.address?.as_link_addr().copied()).unwrap();
    let flags = SockFlag::SOCK_CLOEXEC;
    let socket =
        socket::socket(AddressFamily::Packet, SockType::Raw, flags, SockProtocol::EthAll).unwrap();
    socket::bind(socket.as_raw_fd(), &address).unwrap();
    socket::setsockopt(&socket, sockopt::ReceiveTimeout, &TimeVal::new(2, 0)).unwrap();
    socket
}
