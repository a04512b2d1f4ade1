//! `rdmactl watch` on a real kernel.

mod identity;
mod persist;

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::guest::{Background, Guest};

const MTU: &str = "interfaces: {eth0: {mtu: 2000}}";
const JOURNAL: &str = "/var/lib/rdmactl/journal.jsonl";

struct Watch<'a> {
    guest: &'a Guest,
    process: Background,
    config: PathBuf,
    manager: UnixDatagram,
}

impl<'a> Watch<'a> {
    fn start(guest: &'a Guest, yaml: &str, flags: &str) -> Self {
        Self::start_with(guest, "", yaml, flags)
    }

    fn start_with(guest: &'a Guest, variables: &str, yaml: &str, flags: &str) -> Self {
        let (config, manager) = (guest.config(yaml), UnixDatagram::bind("/run/notify").unwrap());
        manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let command = format!("rdmactl watch -f {} {flags}", config.display());
        let process = guest.spawn(&format!("{variables} NOTIFY_SOCKET=/run/notify exec {command}"));
        Self { guest, process, config, manager }
    }

    /// Only events can explain its repairs, as its timer is an hour away.
    fn ready(guest: &'a Guest, yaml: &str) -> Self {
        let watch = Self::start(guest, yaml, "--interval 1h");
        watch.notifies("READY=1");
        watch
    }

    /// Gives the notifications that came before.
    #[track_caller]
    fn notifies(&self, wanted: &str) -> Vec<String> {
        let mut earlier = Vec::new();
        loop {
            let mut buffer = [0; 512];
            let Ok(length) = self.manager.recv(&mut buffer) else {
                panic!("no {wanted} after {earlier:?}\n{}", self.process.stderr());
            };
            match String::from_utf8_lossy(&buffer[..length]) {
                message if message.starts_with(wanted) => return earlier,
                message => earlier.push(message.into_owned()),
            }
        }
    }

    #[track_caller]
    fn logs(&self, text: &str) {
        self.guest
            .wait_until(&format!("watch logs {text:?}"), || self.process.stderr().contains(text));
    }

    fn reload(&self, yaml: &str) {
        self.guest.write(&self.config, yaml);
        self.process.signal(Signal::SIGHUP);
        self.notifies("RELOADING=1");
        self.notifies("READY=1");
    }

    #[track_caller]
    fn repairs_mtu(&self, interface: &str, wanted: u64) {
        self.guest.sh(&format!("ip link set {interface} mtu 1400"));
        self.guest.wait_until("the MTU is back", || self.guest.mtu(interface) == wanted);
    }
}

#[test]
fn a_device_returns_with_its_interface_and_carries_traffic() {
    let guest = Guest::fresh();
    let config = "devices: {lab: {type: rxe, netdev: 'v[ab]', name: 'rxe_{netdev}'}}";
    guest.veth_pair();
    let watch = Watch::ready(&guest, config);
    assert_eq!(guest.devices().len(), 2);

    // More often than a rival may undo a repair.
    for _ in 0..6 {
        guest.sh("ip link del va");
        guest.wait_until("the devices are gone", || guest.devices().is_empty());
        guest.veth_pair();
        guest.wait_until("the devices are back", || guest.devices().len() == 2);
    }
    guest.rping_across();
    assert!(!watch.process.stderr().contains("contested"), "{}", watch.process.stderr());

    guest.sh("rdma link del rxe_va");
    guest.wait_until("the device is back", || guest.devices().contains_key("rxe_va"));
    // A signal would roll back a repair that is still being verified.
    guest.wait_until("the repair has ended", || !Path::new(JOURNAL).exists());
    watch.process.signal(Signal::SIGTERM);
    watch.notifies("STOPPING=1");
    watch.process.wait().exits(0);
    assert_eq!(guest.devices().len(), 2);
}

#[test]
fn readiness_waits_for_an_interface_while_the_rest_is_applied() {
    let guest = Guest::fresh();
    let config = "interfaces: {eth0: {mtu: 2000}, late0: {mtu: 3000}}";
    let watch = Watch::start(&guest, config, "--wait 10m");
    assert_eq!(watch.notifies("STATUS=watching 1 config: 1 problem"), [""; 0]);
    assert_eq!(guest.mtu("eth0"), 2000);

    guest.sh("ip link add late0 type dummy");
    assert_eq!(watch.notifies("READY=1"), ["STATUS=watching 1 config: in sync"]);
    assert_eq!(guest.mtu("late0"), 3000);
}

#[test]
fn readiness_comes_without_an_interface_that_never_does() {
    let guest = Guest::fresh();
    let watch = Watch::start(&guest, "interfaces: {never0: {mtu: 3000}}", "--wait 1s");
    watch.notifies("READY=1");
    watch.logs("never0");
    assert!(
        guest
            .rdmactl(&["watch", "-f", watch.config.to_str().unwrap()])
            .exits(1)
            .stderr
            .contains("another")
    );
}

#[test]
fn the_timer_repairs_drift_that_no_event_announces() {
    let guest = Guest::fresh();
    let sysctl = "/proc/sys/net/ipv4/neigh/default/gc_thresh3";
    let config = "system: {sysctl: {net.ipv4.neigh.default.gc_thresh3: 8192}}";
    let watch = Watch::start(&guest, config, "--interval 500ms");
    watch.notifies("READY=1");
    guest.write(sysctl, "2000");
    guest.wait_until("the sysctl is back", || guest.read(sysctl) == "8192");
}

#[test]
fn sighup_reloads_and_a_bad_config_leaves_the_last_good_one() {
    let guest = Guest::fresh();
    let watch = Watch::ready(&guest, MTU);
    watch.reload("interfaces: {eth0: {mtu: 3000}}");
    assert_eq!(guest.mtu("eth0"), 3000);

    watch.reload("interfaces: {eth0: {mut: 4000}}");
    watch.logs("reload-failed");
    watch.repairs_mtu("eth0", 3000);
}

#[test]
fn backs_off_from_a_rival_and_goes_on_with_the_rest() {
    let guest = Guest::fresh();
    let config = "interfaces: {eth0: {mtu: 2000}, eth1: {mtu: 2000}}";
    let watch = Watch::ready(&guest, config);
    for _ in 0..4 {
        watch.repairs_mtu("eth0", 2000);
    }
    watch.logs("the setting `mtu` of interface/eth0 keeps being changed");

    guest.sh("ip link set eth0 mtu 1400");
    watch.logs("backing-off");
    watch.repairs_mtu("eth1", 2000);
    guest.wait_until("it tries again", || guest.mtu("eth0") == 2000);
    watch.logs("no repair for 20s");
}

#[test]
fn a_repair_that_fails_does_not_stop_the_others() {
    let guest = Guest::fresh();
    // With its UDP port taken, rdma_rxe cannot load.
    let squatter = std::net::UdpSocket::bind("0.0.0.0:4791").unwrap();
    let config = format!("{MTU}\ndevices: {{rxe1: {{type: rxe, netdev: eth1}}}}");
    let watch = Watch::ready(&guest, &config);
    guest.wait_until("the rest is applied", || guest.mtu("eth0") == 2000);
    assert!(guest.devices().is_empty());

    drop(squatter);
    watch.reload(&config);
    assert_eq!(guest.devices()["rxe1"], "eth1");
}

#[test]
fn leaves_a_device_in_use_alone() {
    let guest = Guest::fresh();
    guest.sh("modprobe -a rdma_rxe ib_uverbs; rdma link add rxe0 type rxe netdev eth1");
    let user = guest.spawn("exec sleep 600 </dev/infiniband/uverbs0");
    guest
        .wait_until("it is in use", || guest.read(format!("/proc/{}/comm", user.pid())) == "sleep");
    let watch = Watch::ready(&guest, &format!("{MTU}\ndevices: {{rxe0: {{state: absent}}}}"));
    watch.logs("disruptive");
    assert_eq!(guest.mtu("eth0"), 2000);
    assert_eq!(guest.devices()["rxe0"], "eth1");
}

#[test]
fn pauses_for_an_unconfirmed_apply_and_keeps_its_repairs_out_of_revert() {
    let guest = Guest::fresh();
    let watch = Watch::ready(&guest, MTU);
    guest.apply_with("interfaces: {eth1: {mtu: 3000}}", &["--confirm-within", "10m"]).exits(0);
    watch.notifies("STATUS=paused: an apply awaits confirmation");
    guest.sh("ip link set eth0 mtu 1400; sleep 1");
    assert_eq!(guest.mtu("eth0"), 1400);

    guest.rdmactl(&["confirm"]).exits(0);
    guest.wait_until("it resumes", || guest.mtu("eth0") == 2000);
    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!((guest.mtu("eth0"), guest.mtu("eth1")), (2000, 1500));
    guest.rdmactl(&["revert"]).exits(1);
}

#[test]
fn does_not_undo_an_apply_or_a_revert() {
    let guest = Guest::fresh();
    guest.apply(MTU).exits(0);
    let watch = Watch::ready(&guest, MTU);
    guest.rdmactl(&["revert"]).exits(0);
    watch.logs("stays as the undoing of apply 1 left it");
    assert_eq!(guest.mtu("eth0"), 1500);
    watch.reload(MTU);
    assert_eq!(guest.mtu("eth0"), 2000);

    guest.apply("interfaces: {eth0: {mtu: 3000}}").exits(0);
    watch.logs("stays as apply 2 left it");
    assert_eq!(guest.mtu("eth0"), 3000);
    // What is no longer as the operator left it is drift again.
    watch.repairs_mtu("eth0", 2000);
}

#[test]
fn undoes_an_apply_that_was_killed() {
    let guest = Guest::fresh();
    let watch = Watch::ready(&guest, MTU);
    let other = guest.config("interfaces: {eth1: {mtu: 3000}}");
    guest
        .try_sh(&format!("RDMACTL_FAULT=kill:1 exec rdmactl apply -f {}", other.display()))
        .exits(137);
    watch.logs("recovered");
    assert_eq!(guest.mtu("eth1"), 1500);
    assert!(!Path::new(JOURNAL).exists());
}

#[test]
fn is_not_woken_while_nothing_happens() {
    let guest = Guest::fresh();
    let watch = Watch::ready(&guest, MTU);
    let switches =
        || guest.sh(&format!("grep -h ctxt /proc/{}/task/*/status", watch.process.pid()));
    guest.wait_until("it sleeps through two seconds", || {
        let before = switches();
        std::thread::sleep(Duration::from_secs(2));
        switches() == before
    });
}
