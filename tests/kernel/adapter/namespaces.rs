//! Virtual functions in containers.

use super::{
    ALLOW, FIRST_PORT, FIRST_VF, as_tester, assert_mentions, observed, of_first_port, on_eth3,
    shown, with_adapters,
};
use crate::faults::survives_every_fault;
use crate::guest::{Background, Guest};
use crate::soft_roce::said;

const EXAMPLE: &str = include_str!("../../../examples/configs/container-vf.yaml");
const INSIDE: &str = "ip netns exec job1";

fn with_namespace() -> Guest {
    let guest = with_adapters();
    guest.sh("rdma system set netns exclusive; ip netns add job1");
    guest
}

fn inside(guest: &Guest) -> String {
    shown(guest, &format!("{INSIDE} sh -c 'rdma link; ip address show scope global'"))
}

fn hold_inside(guest: &Guest) -> Background {
    let node = guest.sh(&format!("ls {FIRST_VF}/infiniband_verbs"));
    let holder =
        guest.spawn(&format!("exec {INSIDE} sh -c 'exec sleep 600 </dev/infiniband/{node}'"));
    guest.wait_until("it holds the device", || {
        guest.read(format!("/proc/{}/comm", holder.pid())) == "sleep"
    });
    holder
}

#[test]
fn one_apply_takes_an_adapter_from_no_vfs_to_one_in_a_namespace_and_survives_every_fault() {
    let guest = with_namespace();
    survives_every_fault(&guest, "true", EXAMPLE, ALLOW);
    for text in [
        "mlx5_3/1 state ACTIVE",
        "netdev net1",
        "mtu 4192",
        "link/ether 02:00:00:00:01:00",
        "inet 192.0.2.10/24",
    ] {
        assert_mentions(inside(&guest), text);
    }
    assert_mentions(shown(&guest, "ip link show eth3"), "vlan 100, spoof checking on");
    assert!(!guest.devices().contains_key("mlx5_3"));
}

#[test]
fn check_snapshot_and_export_look_inside() {
    let guest = with_namespace();
    guest.sh("ip -n job1 link add eth3 type dummy");
    guest.apply(EXAMPLE).exits(0);
    guest.check(EXAMPLE).exits(0);
    assert_eq!(as_tester(&guest, "check", EXAMPLE).exits(1).json()["status"], "unknown");
    let exported = observed(&guest, "rdmactl snapshot >/tmp/snapshot.json; rdmactl export");
    assert_mentions(&exported, "namespace: job1");
    guest.check_with(EXAMPLE, &["--from", "/tmp/snapshot.json"]).exits(0);

    guest.sh("ip -n job1 address flush dev net1");
    assert_eq!(guest.check(&exported).exits(2).actions().len(), 1);
    guest.apply(EXAMPLE).exits(0);
    assert_mentions(inside(&guest), "192.0.2.10/24");

    // The container's own interfaces are not the config's.
    guest
        .apply(
            &EXAMPLE
                .replace("interfaces:\n", "interfaces:\n  all: {match: {name: eth3}, mtu: 4200}\n"),
        )
        .exits(0);
    assert_mentions(guest.sh("ip -n job1 link show eth3"), "mtu 1500");

    guest.sh("ip -n job1 link set net1 netns 1");
    guest.check(EXAMPLE).exits(2);
    guest.apply(EXAMPLE).exits(0);
    assert_mentions(inside(&guest), "192.0.2.10/24");
}

#[test]
fn a_user_in_the_container_counts_for_every_action_and_for_revert() {
    let guest = with_namespace();
    guest.apply(EXAMPLE).exits(0);
    let (before, holder) = (guest.dump(), hold_inside(&guest));
    let pid = format!("pid {}", holder.pid());
    for config in [
        EXAMPLE.replace("01:00", "01:01"),
        EXAMPLE.replace("vfs: 2", "vfs: 3"),
        EXAMPLE.replace("    name: net1\n    state: up", "    name: net1\n    state: down"),
    ] {
        assert_mentions(guest.apply(&config).exits(1).stdout, &pid);
    }
    assert_mentions(guest.revert().exits(1).stdout, &pid);
    // These do not name the namespace.
    for config in [
        on_eth3("sriov: {vfs: 0}"),
        on_eth3("sriov: {each: {vlan-id: 7}}"),
        on_eth3("state: down"),
        on_eth3("mtu: 1500"),
        of_first_port("eswitch: switchdev"),
        of_first_port("devlink: {io_eq_size: 256}"),
        "modules: {simulated_adapter: {state: absent}}".to_owned(),
    ] {
        assert_mentions(
            guest.apply(&config).exits(1).stdout,
            "0000:02:10.0 may be in use in another network namespace",
        );
    }
    guest.assert_host(&before, "after the refusals");

    // The user keeps the namespace alive when its name goes, or is given to another.
    for change in ["ip netns delete job1", "ip netns add job1"] {
        guest.sh(change);
        assert_mentions(
            guest.revert().exits(1).stdout,
            "may be in use in another network namespace",
        );
    }
    assert_mentions(guest.sh(&format!("nsenter -t {} -n rdma link", holder.pid())), "mlx5_3");
}

#[test]
fn an_interface_that_was_handed_on_without_its_device_counts_as_in_use() {
    let guest = with_namespace();
    guest.sh(&format!("ip netns add job2; ip link set eth3 up; echo 1 >{FIRST_PORT}/sriov_numvfs"));
    let config = "interfaces: {eth3: {sriov: {functions: {0: {mac: '02:00:00:00:01:00', vlan-id: 100}}}}}\n\
                  devices: {job: {match: {parent: eth3, vf: 0}, namespace: job1}}";
    guest.apply(config).exits(0);
    guest.sh("ip -n job1 link set eth5 netns job2; ip -n job2 address add 192.0.2.77/24 dev eth5");

    for refused in [guest.revert(), guest.apply(&config.replace("01:00", "01:01"))] {
        assert_mentions(refused.exits(1).stdout, "may be in use in another network namespace");
    }
    assert_mentions(guest.sh("ip -n job2 address show eth5"), "192.0.2.77/24");
    assert_mentions(
        said(&guest.check(config).exits(2), "interface-missing"),
        "neither in the namespace job1",
    );
}

#[test]
fn a_revert_does_not_take_a_device_from_its_interface_in_a_third_namespace() {
    let guest = with_namespace();
    guest.sh(&format!("ip netns add job2; echo 1 >{FIRST_PORT}/sriov_numvfs"));
    guest.apply("devices: {job: {match: {parent: eth3, vf: 0}, namespace: job1}}").exits(0);
    guest.sh("ip -n job1 link set eth5 netns job2");
    assert_mentions(guest.revert().exits(1).stdout, "may be in use in another network namespace");
    assert_mentions(inside(&guest), "mlx5_3");

    guest.sh("ip -n job2 link set eth5 netns job1");
    guest.revert().exits(0);
    assert_mentions(guest.sh("rdma link"), "netdev eth5");
}

#[test]
fn a_new_mac_takes_the_vf_out_and_back_and_is_undone_after_a_kill() {
    let guest = with_namespace();
    guest.apply(EXAMPLE).exits(0);
    let (before, file) = (guest.dump(), guest.config(&EXAMPLE.replace("01:00", "01:01")));
    let apply = format!("rdmactl apply --allow-disruption -f {}", file.display());
    // The third step puts it back in.
    guest.try_sh(&format!("RDMACTL_FAULT=kill:3 {apply}")).exits(137);
    guest.revert_with(ALLOW).exits(0);
    guest.assert_host(&before, "after the revert");
    guest.sh(&apply);
    assert_mentions(inside(&guest), "link/ether 02:00:00:00:01:01");
    assert_mentions(inside(&guest), "192.0.2.10/24");
}

#[test]
fn a_device_goes_from_one_namespace_to_another_and_an_ended_one_leaves_revert_nothing_to_do_there()
{
    let guest = with_namespace();
    guest.sh("ip netns add job2");
    let before = guest.dump().without("job1");
    guest.apply(EXAMPLE).exits(0);
    let both = EXAMPLE.replace("namespace: job1", "namespace: job2")
        + "  other: {match: {parent: eth3, vf: 1}, namespace: job1}\n";
    guest.apply_with(&both, ALLOW).exits(0);
    assert_mentions(guest.sh("ip -n job2 address"), "192.0.2.10/24");
    assert_mentions(inside(&guest), "mlx5_4");
    guest.revert_with(ALLOW).exits(0);
    assert_mentions(inside(&guest), "192.0.2.10/24");

    guest.sh("ip netns delete job1");
    guest.wait_until("the device is back", || {
        guest.devices().get("mlx5_3").is_some_and(|own| !own.is_empty())
    });
    guest.revert_with(ALLOW).exits(0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn an_interface_gets_its_name_back_whatever_it_was_called_inside() {
    let guest = with_namespace();
    guest.sh(&format!("echo 1 >{FIRST_PORT}/sriov_numvfs; ip link set eth5 name storage; ip -n job1 link add storage type dummy"));
    let before = guest.dump();
    guest.apply("devices: {mlx5_3: {namespace: job1}}").exits(0);
    assert_mentions(inside(&guest), "netdev eth");
    guest.revert().exits(0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn an_infiniband_vf_moves_with_or_without_ipoib() {
    for setup in ["true", "modprobe ib_ipoib"] {
        let guest = with_namespace();
        guest.sh(&format!("echo 1 >{}/sriov_numvfs; {setup}", super::INFINIBAND));
        survives_every_fault(
            &guest,
            "true",
            "devices: {job: {match: {parent: '03:00.0'}, namespace: job1}}",
            &[],
        );
        assert_mentions(inside(&guest), "mlx5_3/1");
        assert_eq!(guest.sh("ip -n job1 link").contains("link/infiniband"), setup != "true");
    }
}

#[test]
fn a_missing_namespace_and_shared_mode_are_blockers() {
    let guest = with_adapters();
    guest.sh(&format!("echo 1 >{FIRST_PORT}/sriov_numvfs"));
    let config = "devices: {mlx5_3: {namespace: job1}}";
    assert_mentions(said(&guest.apply(config).exits(1), "namespace-missing"), "ip netns add job1");
    guest.sh("ip netns add job1");
    assert_mentions(
        said(&guest.apply(config).exits(1), "namespace-unsupported"),
        "netns-mode: exclusive",
    );
    guest.sh("ip netns attach own 1");
    let own = guest.plan("devices: {mlx5_3: {namespace: own}}").exits(1);
    assert_mentions(said(&own, "namespace-unsupported"), "that rdmactl runs in");
}

#[test]
fn watch_waits_for_the_namespace_and_never_writes_firmware() {
    let guest = with_adapters();
    guest.sh("install-mstconfig");
    let file = guest.config(&EXAMPLE.replace("eswitch: legacy", "firmware: {ATS_ENABLED: true}"));
    let watch =
        guest.spawn(&format!("exec rdmactl watch -f {} --interval 1h --wait 0s", file.display()));
    guest.wait_until("it has made the VFs", || watch.stderr().contains("watching 1 config"));
    assert_mentions(watch.stderr(), "never writes firmware");
    assert!(!guest.sh("ip address").contains("192.0.2.10"));
    for _ in 0..2 {
        guest.sh("ip netns add job1");
        guest.wait_until("the VF is set up inside", || inside(&guest).contains("192.0.2.10/24"));
        guest.sh("ip netns delete job1");
        guest.wait_until("the device is back", || guest.devices().contains_key("mlx5_3"));
    }
    assert!(!guest.read("/var/lib/mstconfig-stand-in/calls").contains("set"));
}
