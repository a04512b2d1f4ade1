//! From what went wrong to its likely cause and hint.

use nix::errno::Errno;

use super::ports::Target;
use crate::model::{Code, Failure, Finding, InterfaceName, SoftwareType, text};
use crate::sys::Host;
use crate::sys::verbs::{self, Fault, Message, Side, Stage};

/// With this much, the probe's few hundred KiB are not what the kernel refused.
const AMPLE_MEMLOCK: u64 = 8 << 20;

pub const KERNEL_LOG: &str = "look at the kernel's log and at `rdma statistic`";
pub const TRUST_NO_DATA: &str =
    "do not use this device for real data; check its firmware and PCIe errors";
const ONE_RELEASE: &str =
    "look at the kernel's log, and check that libibverbs and its providers are of one release";
pub const PROVIDER_HINT: &str = "install ibverbs-providers (Debian, Ubuntu), \
    libibverbs (Fedora, RHEL, SUSE) or the vendor's own";
pub const NODE_HINT: &str = "in a container, pass /dev/infiniband in; on a host, check udev";
const RAISE_MEMLOCK: &str = "declare `system: {memlock: unlimited}` and log in again; \
    in a container, raise its memlock ulimit";
const CHECK_ROUTES: &str =
    "check that a link joins the two ports, and their routes, VLANs, `rp_filter` and `arp_ignore`";
pub const RAISE_PATH_MTU: &str =
    "raise the MTU of the switches, bridges and VLANs on the way, or lower the interfaces'";

/// What is known of a probe besides its fault.
pub struct Context<'a> {
    pub host: &'a Host,
    pub ends: [Target<'a>; 2],
    pub closed_to_ipv4: &'a [InterfaceName],
}

impl Context<'_> {
    pub fn diagnose(&self, fault: Fault) -> Finding {
        match fault {
            Fault::NoLibrary(Failure { message, hint, .. }) => {
                Finding { hint, ..Finding::unmet(Code::ProbeNoLibrary, message) }
            }
            Fault::Died(failure) => {
                let message = format!("libibverbs gave no answer: {failure}");
                Finding::unmet(Code::ProbeLibraryDied, message).hint(ONE_RELEASE)
            }
            Fault::NotListed(side) => self.no_access(side).unwrap_or_else(|| {
                let message = format!("libibverbs has no provider for {}", self.end(side).name);
                Finding::unmet(Code::ProbeNoProvider, message).hint(PROVIDER_HINT)
            }),
            Fault::Refused { stage, side, failure } => self.refused(stage, side, failure),
            Fault::UnequalMtus { sender: ours, receiver: theirs } => {
                let [sender, receiver] = self.ends;
                let message = format!("the MTU is {ours} on {sender} and {theirs} on {receiver}");
                let hint = "give both interfaces the same `mtu`";
                Finding::unmet(Code::ProbeMtuMismatch, message).hint(hint)
            }
            Fault::Lost { message, how, largest_delivered } => self
                .too_large(message, largest_delivered)
                .unwrap_or_else(|| self.dropped(message, &how)),
            Fault::Rejected { message, side, status } => {
                let message = format!("{message} ended on {} with {status:?}", self.end(side));
                Finding::unmet(Code::ProbeVerbsError, message).hint(KERNEL_LOG)
            }
            Fault::Corrupt { message, how } => {
                Finding::unmet(Code::ProbeCorrupt, format!("{message} was corrupted: {how}"))
                    .hint(TRUST_NO_DATA)
            }
        }
    }

    fn end(&self, side: Side) -> Target<'_> {
        let [sender, receiver] = self.ends;
        if side == Side::Sender { sender } else { receiver }
    }

    fn no_access(&self, side: Side) -> Option<Finding> {
        verbs::node_refusal(self.host, self.end(side).name).map(closed_node)
    }

    fn refused(&self, stage: Stage, side: Side, failure: Failure) -> Finding {
        use Errno::{EAGAIN, EHOSTUNREACH, ENETUNREACH, ENOMEM, EOPNOTSUPP, EPERM, ETIMEDOUT};
        let unexplained = |hint| Finding::unmet(Code::ProbeVerbsError, &failure.message).hint(hint);
        let errno = failure.errno.map_or(Errno::UnknownErrno, Errno::from_raw);
        match (stage, errno, self.low_memlock()) {
            (Stage::Open, ..) => self.no_access(side).unwrap_or_else(|| unexplained(KERNEL_LOG)),
            (Stage::Register | Stage::Create, ENOMEM | EPERM, Some(limit)) => {
                let message = format!("memlock is too low, at {} KiB ({failure})", limit >> 10);
                Finding::unmet(Code::ProbeMemlock, message).hint(RAISE_MEMLOCK)
            }
            (Stage::Register | Stage::Create, EAGAIN, _) => {
                unexplained("check rdma.max in this process's cgroup")
            }
            (Stage::Create, EOPNOTSUPP, _) => {
                Finding::unmet(Code::ProbeUnsupported, &failure.message)
                    .hint("the probe needs RC and UD; test this device with its vendor's tools")
            }
            (Stage::Connect, ETIMEDOUT | ENETUNREACH | EHOSTUNREACH, _) => {
                let message = format!("the other end's address does not resolve ({failure})");
                Finding::unmet(Code::ProbeUnreachable, message).hint(match self.closed_to_ipv4 {
                    [] => CHECK_ROUTES.to_owned(),
                    interfaces => open_to_ipv4(interfaces),
                })
            }
            _ => unexplained(KERNEL_LOG),
        }
    }

    /// Blames the path's MTU if the lost message had larger packets than any that arrived.
    fn too_large(&self, lost: Message, largest_delivered: Option<u32>) -> Option<Finding> {
        let mtu = self.end(Side::Sender).port.active_mtu.get().map(|mtu| mtu.bytes());
        let packet = lost.bytes.min(mtu.unwrap_or(u32::MAX));
        let bytes = largest_delivered.filter(|&bytes| bytes < packet)?;
        let message =
            format!("the path's MTU is too low: {bytes} bytes arrive, but {lost} does not");
        Some(Finding::unmet(Code::ProbeMtuMismatch, message).hint(RAISE_PATH_MTU))
    }

    fn dropped(&self, lost: Message, how: &str) -> Finding {
        let [sender, receiver] = self.ends;
        let hint = if sender.is(&receiver) {
            KERNEL_LOG.to_owned()
        } else if sender.is_infiniband() {
            "check that both ports are in one subnet and one partition".to_owned()
        } else {
            let netdevs = text::list(self.ends.iter().filter_map(|end| end.port.netdev.as_ref()));
            format!(
                "look for a flow rule or firewall on UDP port 4791 ({netdevs}), then at the switch"
            )
        };
        let message = format!("packets are dropped: {lost} was lost ({how})");
        Finding::unmet(Code::ProbePacketsDropped, message).hint(hint)
    }

    /// The limit in bytes, if it binds this process and could be why memory was refused.
    fn low_memlock(&self) -> Option<u64> {
        const CAP_IPC_LOCK: u64 = 1 << 14;
        let value = |path: &str, label: &str| {
            let text = self.host.text(path).ok()?;
            let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
            rest.split_whitespace().next().map(str::to_owned)
        };
        let capabilities = value("/proc/self/status", "CapEff:")
            .and_then(|digits| u64::from_str_radix(&digits, 16).ok());
        let limit = value("/proc/self/limits", "Max locked memory")?.parse().ok()?;
        // Older versions of siw hold root to the limit too.
        let is_siw =
            self.ends.iter().any(|end| end.device.software.get() == Some(&SoftwareType::Siw));
        ((is_siw || capabilities.unwrap_or(0) & CAP_IPC_LOCK == 0) && limit < AMPLE_MEMLOCK)
            .then_some(limit)
    }
}

/// The finding for a file in /dev/infiniband that cannot be opened.
pub fn closed_node(failure: Failure) -> Finding {
    let hint = if failure.is(Errno::ENOENT) {
        NODE_HINT
    } else {
        "let this user read and write it, as rdma-core's udev rules do"
    };
    Finding::unmet(Code::ProbeNoAccess, failure.message).hint(hint)
}

/// The hint for interfaces that drop each other's IPv4 packets.
pub fn open_to_ipv4(interfaces: &[InterfaceName]) -> String {
    format!(
        "IPv4 passes between two interfaces of one host only with \
         `sysctl: {{ipv4: {{accept_local: 1}}}}`; declare it for {}",
        text::list(interfaces)
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::samples;
    use super::*;
    use crate::model::{RdmaMtu, Seen};
    use crate::sys::verbs::{Operation, Transport};

    fn cause(fault: Fault, memlock: &str, capabilities: &str) -> Code {
        let root = tempfile::tempdir().unwrap();
        let process = root.path().join("proc/self");
        fs::create_dir_all(&process).unwrap();
        fs::create_dir(root.path().join("sys")).unwrap();
        fs::write(process.join("limits"), format!("Max locked memory  {memlock}  1  bytes\n"))
            .unwrap();
        fs::write(process.join("status"), format!("CapEff:\t{capabilities}\n")).unwrap();
        let host = Host::captured(root.path()).unwrap();
        let mut topology = samples::topology(&[], &[]);
        for port in topology.devices.values_mut().flat_map(|device| device.ports.values_mut()) {
            port.active_mtu = Seen::Is(RdmaMtu::try_from(4096).unwrap());
        }
        Context { host: &host, ends: samples::targets(&topology), closed_to_ipv4: &[] }
            .diagnose(fault)
            .code
    }

    #[test]
    fn blames_memlock_only_when_it_is_low_and_binds() {
        let failure = Errno::ENOMEM.into();
        let fault = Fault::Refused { stage: Stage::Register, side: Side::Sender, failure };
        assert_eq!(cause(fault.clone(), "65536", "0"), Code::ProbeMemlock);
        for (memlock, capabilities) in [("unlimited", "0"), ("67108864", "0"), ("65536", "4000")] {
            assert_eq!(cause(fault.clone(), memlock, capabilities), Code::ProbeVerbsError);
        }
    }

    #[test]
    fn blames_the_mtu_only_when_smaller_packets_arrived() {
        let lost = |bytes, largest_delivered| {
            let message =
                Message { transport: Transport::Reliable, operation: Operation::Send, bytes };
            cause(Fault::Lost { message, how: String::new(), largest_delivered }, "0", "0")
        };
        assert_eq!(lost(2048, Some(64)), Code::ProbeMtuMismatch);
        assert_eq!(lost(4096, Some(2048)), Code::ProbeMtuMismatch);
        assert_eq!(lost(1, None), Code::ProbePacketsDropped);
        assert_eq!(lost(64, Some(65536)), Code::ProbePacketsDropped);
        assert_eq!(lost(65536, Some(4097)), Code::ProbePacketsDropped);
    }
}
