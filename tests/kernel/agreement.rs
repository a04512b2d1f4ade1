//! What `plan` passes, one `apply` does; and what the kernel would refuse, `plan` refuses.

use serde_json::Value;

use crate::guest::{Guest, Run, assert_mentions};
use crate::soft_roce::said;

const FOREVER: u64 = u32::MAX as u64;

#[track_caller]
fn applies_as_planned(guest: &Guest, config: &str) -> Run {
    let plan = guest.plan(config).exits(0);
    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    guest.check(config).exits(0);
    plan
}

/// Both must refuse before any step. Gives the plan.
#[track_caller]
fn blocked(guest: &Guest, config: &str) -> Run {
    let plan = guest.plan(config).exits(1);
    assert!(has_severity(&plan, "blocker"), "{plan}");
    let refused = guest.apply_with(config, &["--allow-disruption"]).exits(1);
    let has_run = |action: &Value| action["outcome"] != "skipped" && action["outcome"] != "planned";
    assert!(!refused.actions().iter().any(has_run), "{refused}");
    plan
}

fn has_severity(run: &Run, severity: &str) -> bool {
    run.json()["findings"].as_array().unwrap().iter().any(|found| found["severity"] == severity)
}

fn ipv6(guest: &Guest, interface: &str, name: &str) -> String {
    guest.read(format!("/proc/sys/net/ipv6/conf/{interface}/{name}"))
}

fn flow_on(interface: &str) -> String {
    format!(
        "flows: {{guard: {{interface: {interface}, matchers: {{all: {{priority: 1,
           rules: [{{match: {{ip-version: 4, protocol: udp}}, action: drop}}]}}}}}}}}"
    )
}

#[test]
fn an_ipv6_mtu_that_is_right_already_is_set_again_after_the_links_mtu() {
    let guest = Guest::fresh();
    guest.veth_pair();
    guest.write("/proc/sys/net/ipv6/conf/va/mtu", "1300");
    applies_as_planned(&guest, "interfaces: {va: {mtu: 1400, sysctl: {ipv6: {mtu: 1300}}}}");
    assert_eq!((guest.mtu("va"), ipv6(&guest, "va", "mtu").as_str()), (1400, "1300"));
}

#[test]
fn the_ipv6_mtu_of_a_vlan_is_set_after_its_own_mtu_or_its_parents() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy; ip link add va link d0 up type vlan id 7");
    applies_as_planned(&guest, "interfaces: {va: {mtu: 1400, sysctl: {ipv6: {mtu: 1300}}}}");
    assert_eq!((guest.mtu("va"), ipv6(&guest, "va", "mtu").as_str()), (1400, "1300"));
    applies_as_planned(&guest, "interfaces: {d0: {mtu: 1350}, va: {sysctl: {ipv6: {mtu: 1300}}}}");
    assert_eq!((guest.mtu("va"), ipv6(&guest, "va", "mtu").as_str()), (1350, "1300"));
}

#[test]
fn one_apply_raises_the_mtu_past_1280_and_then_configures_ipv6() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 mtu 1200 up type dummy");
    let config = "interfaces:
        d0: {mtu: 1500, addresses: '2001:db8::1/64', sysctl: {ipv6: {hop_limit: 32}}}";
    applies_as_planned(&guest, config);
    assert_eq!(ipv6(&guest, "d0", "hop_limit"), "32");
    assert_eq!(guest.addresses("d0"), ["2001:db8::1/64"]);
}

#[test]
fn ipv6_sysctls_and_addresses_are_blocked_where_the_mtu_ends_below_1280() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy; ip link add d0.7 link d0 up type vlan id 7
              ip link add small mtu 1200 up type dummy");
    for interfaces in [
        "d0: {mtu: 1200, sysctl: {ipv6: {hop_limit: 32}}}",
        "d0: {mtu: 1200, sysctl: {ipv6: {hop_limit: 64}}}",
        "d0: {mtu: 1200}, d0.7: {sysctl: {ipv6: {hop_limit: 32}}}",
        "d0: {mtu: 1200}, d0.7: {addresses: '2001:db8::1/64'}",
        "small: {sysctl: {ipv6: {hop_limit: 32}}}",
        "small: {addresses: '2001:db8::1/64'}",
    ] {
        blocked(&guest, &format!("interfaces: {{{interfaces}}}"));
    }
    assert_eq!(guest.mtu("d0"), 1500);
}

#[test]
fn an_ipv6_address_is_blocked_where_ipv6_stays_disabled() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy; sysctl -qw net.ipv6.conf.d0.disable_ipv6=1");
    let config =
        |more: &str| format!("interfaces: {{d0: {{addresses: '2001:db8::1/64', {more}}}}}");
    assert!(said(&blocked(&guest, &config("")), "ipv6-disabled").contains("d0"));

    applies_as_planned(&guest, &config("sysctl: {ipv6: {disable_ipv6: 0}}"));
    said(&blocked(&guest, &config("sysctl: {ipv6: {disable_ipv6: 1}}")), "ipv6-disabled");
    assert_eq!(guest.addresses("d0"), ["2001:db8::1/64"]);
}

#[test]
fn a_deferral_does_not_hide_a_typo_in_a_flows_interface() {
    let guest = Guest::fresh();
    for deferring in [
        "modules: [ib_umad]",
        "modules: {igb: {parameters: {debug: 1}}}",
        "interfaces: {eth2: {sriov: {vfs: 1}}, vfs: {match: {driver: igbvf}, mtu: 1400}}",
    ] {
        for typo in ["eht0", "etg0"] {
            let plan = blocked(&guest, &format!("{deferring}\n{}", flow_on(typo)));
            assert!(said(&plan, "flow-target-missing").contains(typo));
        }
    }
    assert_eq!(guest.read("/sys/class/net/eth2/device/sriov_numvfs"), "0");
}

#[test]
fn a_flow_on_an_interface_that_the_plan_destroys_is_a_conflict() {
    let guest = Guest::fresh();
    guest.sh("ip link add eth2.7 link eth2 type vlan id 7");
    for interface in ["eth2", "eth2.7"] {
        let config = format!("modules: {{igb: {{state: absent}}}}\n{}", flow_on(interface));
        assert!(said(&blocked(&guest, &config), "conflict").contains(interface));
    }
    assert!(guest.module_loaded("igb"));
}

#[test]
fn a_flow_on_an_interface_that_a_reload_brings_back_is_applied_afterwards() {
    let guest = Guest::fresh();
    let index = guest.interface("eth2")["ifindex"].clone();
    let config = format!("modules: {{igb: {{parameters: {{debug: 1}}}}}}\n{}", flow_on("eth2"));
    let plan = applies_as_planned(&guest, &config);
    assert!(has_severity(&plan, "deferred"), "{plan}");
    assert_ne!(guest.interface("eth2")["ifindex"], index);
    assert!(guest.sh("tc filter show dev eth2 ingress").contains("ip_proto udp"));
}

fn with_a_lease() -> Guest {
    let guest = Guest::fresh();
    guest.sh("ip link set eth0 up; rdma link add rxe0 type rxe netdev eth0
              ip address add 192.0.2.1/24 dev eth0 valid_lft 9000 preferred_lft 8000
              ip address add 198.51.100.1/24 dev eth0");
    guest
}

#[test]
fn export_leaves_a_lease_out() {
    let export = with_a_lease().rdmactl(&["export"]).exits(0);
    let config: Value = serde_yaml::from_str(&export.stdout).unwrap();
    let config = config.to_string();
    assert!(config.contains("198.51.100.1/24") && !config.contains("192.0.2.1"), "{export}");
}

#[test]
fn declaring_a_leased_address_makes_it_permanent_until_that_is_undone() {
    let guest = with_a_lease();
    let lifetime = || guest.address("eth0", "192.0.2.1")["valid_life_time"].as_u64().unwrap();
    let (before, config) = (guest.dump(), "interfaces: {eth0: {addresses: 192.0.2.1/24}}");
    guest.check(config).exits(2);
    applies_as_planned(&guest, config);
    assert_eq!(lifetime(), FOREVER);

    assert_mentions(guest.sh("rdmactl revert"), "lifetime of 192.0.2.1/24 forever");
    assert!((8700..=9000).contains(&lifetime()), "{} s are left", lifetime());
    guest.assert_host(&before, "after revert");
}

#[test]
fn a_new_vlan_may_get_the_mtu_that_its_bridge_takes_from_a_port() {
    let guest = Guest::fresh();
    guest.sh(
        "ip link add d0 up type dummy; ip link add br0 up type bridge; ip link set d0 master br0",
    );
    let config = |addresses: &str| {
        format!(
            "interfaces: {{d0: {{mtu: 1200}}, v5: {{type: vlan, parent: br0, vlan-id: 5, addresses: [{addresses}]}}}}"
        )
    };
    let refused = guest.plan(&config("'fd50::1/64'")).exits(1);
    assert_mentions(
        said(&refused, "mtu-too-small"),
        "v5 cannot hold fd50::1/64 with an MTU of 1200",
    );
    guest.apply_with(&config("10.50.0.1/24"), &["--allow-disruption"]).exits(0);
    assert_eq!(guest.interface("v5")["mtu"], 1200);
}

#[test]
fn an_ipv6_mtu_outlasts_a_carrier_that_comes_through_a_stack_of_links() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 type dummy; ip link add br0 type bridge; ip link set d0 master br0
              ip link set br0 up; ip link add link br0 name v1 up type vlan id 1
              ip link add link v1 name v2 up type vlan id 2");
    guest.wait_until("v2 has no carrier", || guest.read("/sys/class/net/v2/carrier") == "0");
    applies_as_planned(&guest, "interfaces: {d0: {state: up}, v2: {sysctl: {ipv6: {mtu: 1400}}}}");
    guest.wait_until("v2 has started", || guest.interface("v2")["operstate"] == "UP");
    assert_eq!(guest.read("/proc/sys/net/ipv6/conf/v2/mtu"), "1400");
}

#[test]
fn a_dormant_link_gets_its_ipv6_mtu_without_a_wait() {
    let guest = Guest::fresh();
    guest.sh("ip link add va type veth peer name vb; ip link set va mode dormant
              ip link set va up; ip link set vb up");
    guest.wait_until("va is dormant", || guest.interface("va")["operstate"] == "DORMANT");
    let config = guest.config("interfaces: {va: {sysctl: {ipv6: {mtu: 1400}}}}");
    let sleeps = |command: &str| {
        guest.sh(&format!("strace -qq -o /tmp/calls -e signal=none -e trace=/sleep {command}"));
        guest.read("/tmp/calls").lines().count()
    };
    assert_eq!(sleeps(&format!("rdmactl apply -f {}", config.display())), 0);
    assert_eq!(guest.read("/proc/sys/net/ipv6/conf/va/mtu"), "1400");
    assert_eq!(sleeps("rdmactl revert"), 0);
    assert_eq!(guest.read("/proc/sys/net/ipv6/conf/va/mtu"), "1500");
}
