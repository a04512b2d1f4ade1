//! From what went wrong to its likely cause and cure.

use nix::errno::Errno;

use super::ports::Target;
use crate::model::{Failure, Finding, InterfaceName, text};
use crate::sys::Host;
use crate::sys::verbs::{self, Fault, Message, Side, Stage};

/// With this much, the probe's few hundred KiB are not what the kernel refused.
const AMPLE_MEMLOCK: u64 = 8 << 20;

pub struct Scene<'a> {
    pub host: &'a Host,
    pub ends: [Target<'a>; 2],
    pub closed_to_ipv4: &'a [InterfaceName],
}

impl Scene<'_> {
    pub fn diagnose(&self, fault: Fault) -> Finding {
        let [sender, receiver] = self.ends;
        match fault {
            Fault::NoLibrary(Failure { message, hint, .. }) => {
                Finding { hint, ..Finding::unmet("probe-no-library", message) }
            }
            Fault::Died(failure) => Finding::unmet(
                "probe-library-died",
                format!("libibverbs gave no answer: {failure}"),
            )
            .hint(
                "look at the kernel's log, \
                           and check that libibverbs and its providers come from one release",
            ),
            Fault::NotListed(side) => self.no_access(side).unwrap_or_else(|| {
                let name = self.end(side).name;
                let message = format!(
                    "libibverbs does not list {name}: its user-space provider \
                                       is missing"
                );
                Finding::unmet("probe-no-provider", message).hint(
                    "install ibverbs-providers (Debian, Ubuntu), libibverbs (Fedora, RHEL, \
                     SUSE) or the vendor's own",
                )
            }),
            Fault::Refused { stage: Stage::Open, side, failure } => self
                .no_access(side)
                .unwrap_or_else(|| self.refused(Stage::Open, self.end(side), failure)),
            Fault::Refused { stage, side, failure } => self.refused(stage, self.end(side), failure),
            Fault::UnequalMtus { sender: ours, receiver: theirs } => Finding::unmet(
                "probe-mtu-mismatch",
                format!("the RDMA MTU is {ours} on {sender} and {theirs} on {receiver}"),
            )
            .hint("declare the same `mtu` for both devices"),
            Fault::Lost { message, how, largest_delivered } => {
                self.lost(message, &how, largest_delivered)
            }
            Fault::Rejected { message, side, status } => {
                let message = format!("{message} ended on {} with \"{status}\"", self.end(side));
                Finding::unmet("probe-verbs-error", message).hint(KERNEL_LOG)
            }
            Fault::Corrupt { message, how } => {
                Finding::unmet("probe-corrupt", format!("{message} was corrupted: {how}")).hint(
                    "trust this device with no data; check its firmware, driver and PCIe errors",
                )
            }
        }
    }

    fn end(&self, side: Side) -> Target<'_> {
        let [sender, receiver] = self.ends;
        if side == Side::Sender { sender } else { receiver }
    }

    fn no_access(&self, side: Side) -> Option<Finding> {
        let failure = verbs::node_refusal(self.host, self.end(side).name)?;
        let cure = if failure.is(Errno::ENOENT) {
            "in a container, pass /dev/infiniband in; on a host, check udev"
        } else {
            "let this user read and write it, as rdma-core's udev rules do"
        };
        Some(Finding::unmet("probe-no-access", failure.message).hint(cure))
    }

    fn refused(&self, stage: Stage, target: Target, failure: Failure) -> Finding {
        use Errno::{EAGAIN, EHOSTUNREACH, ENETUNREACH, ENOMEM, EOPNOTSUPP, EPERM, ETIMEDOUT};
        let errno = failure.errno.map_or(Errno::UnknownErrno, Errno::from_raw);
        match (stage, errno, self.low_memlock()) {
            (Stage::Register | Stage::Create, ENOMEM | EPERM | EAGAIN, Some(limit)) => {
                Finding::unmet(
                    "probe-memlock",
                    format!("memlock is too low, at {} KiB ({failure})", limit >> 10),
                )
                .hint(
                    "declare `system: {memlock: unlimited}` and log in again; in a container, \
                   raise its memlock ulimit",
                )
            }
            (Stage::Open | Stage::Register | Stage::Create, EAGAIN, _) => {
                Finding::unmet("probe-verbs-error", failure.message)
                    .hint("check rdma.max in this process's cgroup")
            }
            (Stage::Create, EOPNOTSUPP, _) => Finding::unmet("probe-unsupported", failure.message)
                .hint("the probe needs RC and UD; test this device with its vendor's tools"),
            (Stage::Connect, ETIMEDOUT | ENETUNREACH | EHOSTUNREACH, _) => Finding::unmet(
                "probe-unreachable",
                format!("{target} cannot resolve the other end's address ({failure})"),
            )
            .hint(match self.closed_to_ipv4 {
                [] => "check that a link joins the two ports, and their routes, VLANs, \
                       `rp_filter` and `arp_ignore`"
                    .to_owned(),
                interfaces => open_to_ipv4(interfaces),
            }),
            _ => Finding::unmet("probe-verbs-error", failure.message).hint(KERNEL_LOG),
        }
    }

    fn lost(&self, message: Message, how: &str, largest_delivered: Option<u32>) -> Finding {
        let [sender, receiver] = self.ends;
        // Past the MTU, messages grow and their packets do not.
        let fits_a_packet =
            |bytes| sender.port.active_mtu.get().is_none_or(|mtu| bytes < mtu.bytes());
        if let Some(bytes) =
            largest_delivered.filter(|&bytes| bytes < message.bytes && fits_a_packet(bytes))
        {
            return Finding::unmet(
                "probe-mtu-mismatch",
                format!(
                    "{bytes} bytes arrive, but {message} does not: the path's MTU is below \
                         the ports'"
                ),
            )
            .hint(
                "raise the MTU of the switches, bridges and VLANs on the way, \
                   or lower the interfaces'",
            );
        }
        let netdevs = [sender, receiver].map(|target| target.port.netdev.as_ref());
        let cure = if sender.is(&receiver) {
            KERNEL_LOG.to_owned()
        } else if sender.is_infiniband() {
            "check that both ports are in one subnet and one partition".to_owned()
        } else {
            let netdevs = text::list(netdevs.into_iter().flatten());
            format!(
                "look for flow rules or a firewall that drop UDP port 4791 (interfaces: \
                 {netdevs}), then at the switch"
            )
        };
        Finding::unmet(
            "probe-packets-dropped",
            format!("packets are dropped: {message} was lost ({how})"),
        )
        .hint(cure)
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
        (capabilities.unwrap_or(0) & CAP_IPC_LOCK == 0 && limit < AMPLE_MEMLOCK).then_some(limit)
    }
}

const KERNEL_LOG: &str = "look at the kernel's log and at `rdma statistic`";

pub fn open_to_ipv4(interfaces: &[InterfaceName]) -> String {
    format!(
        "IPv4 passes between two interfaces of one host only with `sysctl: {{ipv4: \
         {{accept_local: 1}}}}`; declare it for {}",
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

    fn cause(fault: Fault, memlock: &str, capabilities: &str) -> &'static str {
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
        Scene { host: &host, ends: samples::targets(&topology), closed_to_ipv4: &[] }
            .diagnose(fault)
            .code
    }

    #[test]
    fn blames_memlock_only_when_it_is_low_and_binds() {
        let failure = Errno::ENOMEM.into();
        let fault = Fault::Refused { stage: Stage::Register, side: Side::Sender, failure };
        assert_eq!(cause(fault.clone(), "65536", "0"), "probe-memlock");
        for (memlock, capabilities) in [("unlimited", "0"), ("67108864", "0"), ("65536", "4000")] {
            assert_eq!(cause(fault.clone(), memlock, capabilities), "probe-verbs-error");
        }
    }

    #[test]
    fn blames_the_mtu_only_when_smaller_packets_arrived() {
        let lost = |bytes, largest_delivered| {
            let message =
                Message { transport: Transport::Reliable, operation: Operation::Send, bytes };
            cause(Fault::Lost { message, how: String::new(), largest_delivered }, "0", "0")
        };
        assert_eq!(lost(2048, Some(64)), "probe-mtu-mismatch");
        assert_eq!(lost(4096, Some(2048)), "probe-mtu-mismatch");
        assert_eq!(lost(1, None), "probe-packets-dropped");
        assert_eq!(lost(64, Some(65536)), "probe-packets-dropped");
        assert_eq!(lost(65536, Some(4097)), "probe-packets-dropped");
    }
}
