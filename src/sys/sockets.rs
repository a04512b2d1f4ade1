//! The namespace's TCP and UDP sockets, from /proc/net.

use std::net::{IpAddr, SocketAddr};

use super::Host;

/// The UDP port of RoCE v2.
pub const ROCE_PORT: u16 = 4791;

const ESTABLISHED: &str = "01";

/// The local and the remote end of each established TCP connection.
pub fn connections(host: &Host) -> Vec<(SocketAddr, SocketAddr)> {
    let sockets = table(host, "tcp").into_iter();
    sockets
        .filter_map(|(local, remote, established)| established.then_some((local, remote)))
        .collect()
}

pub fn udp_port_is_bound(host: &Host, port: u16) -> bool {
    table(host, "udp").iter().any(|(local, ..)| local.port() == port)
}

fn table(host: &Host, protocol: &str) -> Vec<(SocketAddr, SocketAddr, bool)> {
    let text = ["", "6"].map(|version| {
        // /proc/net is the main thread's, which another may have left for a namespace.
        let folder = if host.is_live() { "/proc/thread-self/net" } else { "/proc/net" };
        host.text(format!("{folder}/{protocol}{version}")).ok().unwrap_or_default()
    });
    let row = |line: &str| {
        let mut columns = line.split_whitespace().skip(1);
        Some((
            endpoint(columns.next()?)?,
            endpoint(columns.next()?)?,
            columns.next()? == ESTABLISHED,
        ))
    };
    text.iter().flat_map(|text| text.lines()).filter_map(row).collect()
}

/// The address is printed as 32-bit words in the host's byte order.
fn endpoint(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let mut octets = Vec::new();
    for start in (0..address.len()).step_by(8) {
        octets.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip: IpAddr = super::netlink::ip_address(&octets)?;
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}
