//! The SSH connection over which this process was started.

use std::net::{IpAddr, SocketAddr};

use super::Host;

const VARIABLE: &str = "SSH_CONNECTION";
const ANCESTOR_LIMIT: usize = 64;

/// Its local address and its far end. sudo and su drop the variable, so ancestors are asked too.
pub fn connection(host: &Host) -> Option<(IpAddr, SocketAddr)> {
    let parent = |pid: &String| {
        let status = host.text(format!("/proc/{pid}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let of_process = |pid: String| {
        let environment = host.text(format!("/proc/{pid}/environ")).ok()?;
        environment
            .split('\0')
            .find_map(|own| parse(own.strip_prefix(VARIABLE)?.strip_prefix('=')?))
    };
    std::iter::successors(Some("self".to_owned()), parent).take(ANCESTOR_LIMIT).find_map(of_process)
}

/// "CLIENT PORT SERVER PORT".
pub fn parse(value: &str) -> Option<(IpAddr, SocketAddr)> {
    let address = |word: &str| Some(word.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical());
    let [client, port, server, _] = value.split(' ').collect::<Vec<_>>()[..] else { return None };
    Some((address(server)?, SocketAddr::new(address(client)?, port.parse().ok()?)))
}
