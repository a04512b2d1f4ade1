//! Expectations, snapshots, `export` and `doctor` on a real kernel.

use serde_json::Value;

use crate::guest::{Guest, Run};

const HOST: &str = "
owner: lab
interfaces:
  eth0: {addresses: [192.0.2.1/24], sysctl: {ipv4: {arp_ignore: 1}}}
devices:
  rxe0: {type: rxe, netdev: eth0, mtu: 4096, roce: {tos: 106}}
system: {memlock: unlimited}
flows:
  guard:
    interface: eth0
    matchers: {web: {priority: 1, rules: [{match: {ip-version: 4, protocol: tcp, dst-port: 80}, action: drop}]}}
";

fn codes(run: &Run) -> Vec<String> {
    let findings = run.json()["findings"].take();
    let code = |finding: &Value| finding["code"].as_str().unwrap().to_owned();
    findings.as_array().unwrap().iter().map(code).collect()
}

fn doctor(guest: &Guest) -> Run {
    guest.rdmactl(&["doctor", "--format", "json"])
}

#[test]
fn one_apply_meets_what_it_deferred_and_check_sees_it_break() {
    let guest = Guest::fresh();
    let config = "interfaces: {eth0: {addresses: [192.0.2.1/24]}}
devices: {rxe0: {type: rxe, netdev: eth0, mtu: 4096, expect: {state: active, mtu: 4096, gid: roce-v2-ipv4}}}";
    assert_eq!(codes(&guest.plan(config).exits(0)), ["expectation-deferred"]);
    guest.apply_with(config, &["--wait", "20s"]).exits(0);
    assert_eq!(guest.active_mtu("rxe0"), 4096);

    // The GID comes back at another index.
    guest.sh("ip address flush dev eth0 scope global; ip address add fd00::1/64 dev eth0 nodad; ip link set eth0 mtu 1500");
    guest.wait_until("the old GID has made way", || {
        guest.read("/sys/class/infiniband/rxe0/ports/1/gids/1").starts_with("fd00")
    });
    let only_expected = "devices: {rxe0: {expect: {mtu: 4096, gid: roce-v2-ipv4}}}";
    assert_eq!(codes(&guest.apply(only_expected).exits(2)), ["mtu-unmet", "gid-unmet"]);
    assert_eq!(codes(&guest.plan(config).exits(0)), ["expectation-deferred"; 2]);
    guest.apply_with(config, &["--wait", "20s"]).exits(0);
    let status = guest.rdmactl(&["status", "--format", "json"]).json();
    let index = &status["devices"][0]["ports"][0]["usable_gid"]["index"];
    assert_ne!(*index, 1);
    let gid = guest.read(format!("/sys/class/infiniband/rxe0/ports/1/gids/{index}"));
    assert!(gid.ends_with("ffff:c000:0201"), "{gid}");
}

#[test]
fn a_snapshot_gives_the_answers_of_the_live_host() {
    let guest = Guest::fresh();
    guest.sh(
        "rdmactl snapshot >/dev/null; rdmactl export; rdmactl doctor; rdmactl status --libraries",
    );
    assert!(!guest.module_loaded("ib_core"));

    guest.apply(HOST).exits(0);
    let _user = guest.spawn("exec rping -s -a 192.0.2.1");
    guest.wait_until("rping listens", || guest.sh("rdma resource show cm_id").contains("LISTEN"));
    let drifted = guest.config(
        &(HOST
            .replace("type: rxe, netdev: eth0", "type: rxe, netdev: eth1")
            .replace("port: 80", "port: 81")
            + "modules: [dummy]"),
    );
    let drifted = drifted.to_str().unwrap();
    guest.sh(&format!("rdmactl snapshot -f {drifted} >/tmp/host.json"));
    let commands: [&[&str]; 4] =
        [&["plan", "-f", drifted], &["check", "-f", drifted], &["status"], &["doctor"]];
    let answers = commands.map(|command| {
        let live = guest.rdmactl(&[command, &["--format", "json"]].concat());
        let offline =
            guest.rdmactl(&[command, &["--format", "json", "--from", "/tmp/host.json"]].concat());
        assert_eq!((live.code, live.json()), (offline.code, offline.json()), "{command:?}");
        live.stdout
    });
    assert!(answers[0].contains("(rping)"), "{}", answers[0]);

    guest.sh("runuser -u tester rdmactl snapshot >/tmp/other.json");
    guest.sh("ip link set eth0 mtu 1500; rdmactl snapshot >/tmp/other.json");
    let both = ["--format=text", "--from", "/tmp/host.json", "/tmp/other.json"];
    let text = guest.check_with("devices: {rxe0: {}}", &both).exits(0).stdout;
    assert!(text.contains("RDMA MTUs differ in 192.0.2.0/24: 1024 on"), "{text}");
}

#[test]
fn an_export_plans_nothing_and_builds_the_host_again() {
    const DUMP: &str = "ip -4 -oneline address show eth0 | cut -d' ' -f2-7
        cat /sys/class/net/eth0/mtu /sys/class/infiniband/rxe0/parent /proc/sys/net/ipv4/conf/eth0/arp_ignore
        grep -hv '^#' /etc/security/limits.d/90-rdmactl.conf
        tc filter show dev eth0 ingress | grep -e dst_port -e gact";
    let guest = Guest::fresh();
    guest.apply(HOST).exits(0);
    let before = guest.sh(DUMP);
    let yaml = guest.sh("rdmactl export");
    assert!(yaml.contains("tos: 106") && !yaml.contains("Left out"), "{yaml}");
    assert!(guest.plan(&yaml).exits(0).actions().is_empty());

    let guest = Guest::fresh();
    guest.apply(&yaml).exits(0);
    assert_eq!(guest.sh(DUMP), before);
}

#[test]
fn doctor_prints_configs_that_cure_what_it_finds() {
    let guest = Guest::fresh();
    guest.sh("ip link set eth0 mtu 4096; ip link set eth1 up
        ip address add 192.0.2.1/24 dev eth0; ip address add 192.0.2.2/24 dev eth1
        modprobe -a rdma_rxe ib_uverbs
        rdma link add rxe0 type rxe netdev eth0; rdma link add rxe1 type rxe netdev eth1");
    let cure = |wanted: &[&str]| {
        let run = doctor(&guest).exits(2);
        assert_eq!(codes(&run), wanted, "{run}");
        for code in wanted {
            guest.apply(run.findings(code)[0]["config"].as_str().unwrap()).exits(0);
        }
    };
    let await_port = |device: &str| {
        let link = format!("rdma link show {device}/1");
        guest.wait_until("the port is active", || guest.sh(&link).contains("ACTIVE"));
    };
    await_port("rxe1");
    cure(&["module-not-loaded", "port-down", "mtu-just-short"]);
    assert_eq!(guest.active_mtu("rxe0"), 4096);
    await_port("rxe0");
    cure(&["arp-flux"]);
    assert_eq!(guest.read("/proc/sys/net/ipv4/conf/eth1/arp_ignore"), "1");
    doctor(&guest).exits(0);

    let limited = guest.try_sh("ulimit -l 64; rdmactl doctor --format json").exits(2);
    assert_eq!(codes(&limited), ["memlock-low"]);
    guest.write("/etc/security/limits.d/site.conf", "* - memlock unlimited\n");
    cure(&["memlock-mismatch"]);
    assert_eq!(codes(&doctor(&guest)), ["memlock-not-live"]);
    guest.sh("ulimit -l unlimited; rdmactl doctor");

    guest.sh("rm /usr/lib/*/libibverbs/librxe-*");
    assert!(!guest.sh("ibv_devices 2>&1").contains("rxe0"));
    for command in ["doctor", "status"] {
        assert!(guest.rdmactl(&[command]).stdout.contains("ibverbs-providers"), "{command}");
    }
}

#[test]
fn the_ci_runner_example_gives_a_device_that_moves_data() {
    let guest = Guest::fresh();
    let config =
        guest.read(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/configs/ci-runner.yaml"));
    guest.apply_with(&config, &["--wait", "20s"]).exits(0);
    assert_eq!(guest.devices()["rxe0"], "eth0");
    guest.sh("timeout 30 rping -s -a 198.18.0.1 -C 1 &
        until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
        timeout 30 rping -c -a 198.18.0.1 -C 1");
    assert!(guest.plan(&config).exits(0).actions().is_empty());
}
