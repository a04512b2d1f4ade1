//! `export`, applied to a twin that has just booted.

use super::{INFINIBAND, assert_mentions, observed, start_ipoib, with_adapters};

#[test]
fn an_export_makes_a_twin_the_same_host() {
    let guest = with_adapters();
    guest.sh(
        "rdma dev set mlx5_0 name swap; rdma dev set mlx5_1 name mlx5_0; rdma dev set swap name mlx5_1
         rdma dev set mlx5_2 name rail2; rdma dev set rail2 adaptive-moderation off
         ip link set eth3 mtu 9000 up; sysctl -q net.ipv4.conf.eth3.arp_ignore=1
         ethtool -C eth3 adaptive-rx off; ethtool -C eth3 rx-usecs 3; ethtool -G eth4 rx 4096
         echo 1 >/sys/class/net/eth4/device/sriov_numvfs; ip link set eth5 mtu 4200 up",
    );
    start_ipoib(&guest);
    // The twin will own what it adds, so the original must too.
    let owned =
        "interfaces: {eth3: {addresses: [192.0.2.1/24]}}\ndevices: {mlx5_1: {roce: {tos: 106}}}";
    guest.apply(owned).exits(0);
    let (yaml, wanted) = (observed(&guest, "rdmactl export"), guest.dump());
    assert!(!yaml.contains("Left out"), "{yaml}");
    assert_mentions(&yaml, "eth5:\n    match: {pci: ");

    let twin = with_adapters();
    let applied = twin.apply_with(&yaml, &["--wait", "10s"]).exits(0);
    twin.assert_host(&wanted, format_args!("{yaml}\n{applied}"));
}

#[test]
fn an_export_pins_no_fault_and_names_what_it_leaves_out() {
    let guest = with_adapters();
    start_ipoib(&guest);
    guest.sh(&format!(
        "echo 1 >{INFINIBAND}/simulation/width; echo 1 >/sys/class/net/eth4/device/simulation/width
         echo connected >/sys/class/net/ib0/mode; ip link add ib0.8001 link ib0 type ipoib pkey 0x8001
         ip link set eth3 up; ip link set eth4 up; ip address add 192.0.2.1/24 dev eth3
         ip address add 198.51.100.1/24 dev eth4 valid_lft 900 preferred_lft 900
         ip route add 10.0.0.0/8 via 192.0.2.254 proto bgp"
    ));

    let yaml = observed(&guest, "rdmactl export");

    for line in [
        "devices.mlx5_1.expect.rate: port 1 runs at 100 Gb/s, and a port of the same model at 400",
        "devices.mlx5_2.expect.rate: port 1 runs at 100 Gb/s, on one lane",
        "interfaces.eth3.routes: these are a daemon's",
        "interfaces.eth4.addresses: 198.51.100.1/24 is a lease",
    ] {
        assert_mentions(&yaml, &format!("# Left out {line}"));
    }
    assert_mentions(&yaml, "ipoib-mode: connected");
    assert_mentions(&yaml, "pkey: ");
    guest.sh(&format!(
        "echo 2 | tee {INFINIBAND}/simulation/width /sys/class/net/eth4/device/simulation/width"
    ));
    guest.check(&yaml).exits(0);
}

#[test]
fn swapped_names_and_a_flow_end_on_the_same_functions_of_a_twin() {
    let guest = with_adapters();
    guest.sh("ip -batch - <<<'link set eth3 name swap
              link set eth4 name eth3
              link set swap name eth4
              link set eth3 mtu 9000'");
    let flow = "flows: {a: {interface: eth3, matchers: {m: {priority: 1, rules: {match: {ip-version: 4, protocol: udp}, action: drop}}}}}";
    guest.apply(flow).exits(0);
    let yaml = observed(&guest, "rdmactl export");
    let function = "readlink /sys/class/net/eth3/device";
    let wanted = guest.sh(function);

    let twin = with_adapters();
    twin.apply(&yaml).exits(0);
    assert_eq!([twin.mtu("eth3"), twin.mtu("eth4")], [9000, 1500]);
    assert_eq!(twin.sh(function), wanted);
    let filters = |name: &str| twin.sh(&format!("tc filter show dev {name} ingress"));
    assert!(filters("eth4").is_empty() && filters("eth3").contains("drop"), "{yaml}");
}
