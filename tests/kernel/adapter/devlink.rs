//! devlink parameters, and the reload that some need.

use super::{
    ALLOW, FIRST_PORT, assert_mentions, bond, observed, of_first_port, shown, with_adapters,
    with_driver,
};
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::soft_roce::said;

const SET: &str = "devlink dev param set pci/0000:02:00.0 cmode driverinit name";

fn simulated(guest: &Guest, file: &str) -> String {
    guest.read(format!("{FIRST_PORT}/simulation/{file}"))
}

#[test]
fn a_pending_value_is_never_read_as_live() {
    let guest = with_adapters();
    let config = of_first_port("devlink: {io_eq_size: 256}");
    guest.sh(&format!("{SET} io_eq_size value 256"));
    guest.check(&config).exits(2);
    guest.apply(&config).exits(0);
    assert_eq!(["io_eq_size", "reloads"].map(|own| simulated(&guest, own)), ["256", "1"]);
    assert_eq!(guest.apply(&config).exits(0).actions().len(), 0);

    // Someone reloads with another value, and then writes the declared one again.
    guest.sh(&format!("{SET} io_eq_size value 512; devlink dev reload pci/0000:02:00.0; {SET} io_eq_size value 256"));
    guest.check(&config).exits(2);

    // sysfs shows this one, so a host that has it needs no reload.
    guest.check(&of_first_port("devlink: {enable_roce: true}")).exits(0);
    guest.sh(&format!("{SET} enable_roce value false"));
    guest.check(&of_first_port("devlink: {enable_roce: false}")).exits(2);
    assert_mentions(
        said(&guest.plan(&config).exits(1), "conflict"),
        "would also make enable_roce false",
    );
}

#[test]
fn a_reload_heeds_users_keeps_the_state_and_survives_every_fault() {
    let guest = with_driver("mlx5");
    guest.sh(&format!("echo 1 >{FIRST_PORT}/sriov_numvfs"));
    let config = of_first_port("devlink: {io_eq_size: 256, flow_steering_mode: smfs}");
    for device in ["mlx5_0", "mlx5_3"] {
        let holder = guest.hold(device);
        assert_mentions(
            said(&guest.apply(&config).exits(1), "disruptive"),
            &format!("pid {}", holder.pid()),
        );
    }
    let setup = "ip link set eth3 down; ip link set eth3 name data mtu 4200 up; ip address add 192.0.2.1/24 dev data
                 ip route add default via 192.0.2.9; ethtool -G data rx 4096; rdma dev set mlx5_0 name rail0
                 ip link set data vf 0 vlan 5; ip link set eth5 mtu 2000";
    survives_every_fault(&guest, setup, &config, &[]);
    assert_eq!(simulated(&guest, "io_eq_size"), "256");
    assert_eq!(
        (guest.mtu("data"), guest.mtu("eth5"), &guest.devices()["rail0"][..]),
        (4200, 2000, "data")
    );
    assert_mentions(shown(&guest, "ip route; ethtool -g data"), "default via 192.0.2.9 dev data");
}

#[test]
fn roce_is_turned_off_and_on_with_what_is_declared_of_the_device() {
    let guest = with_driver("mlx5");
    let has_gids =
        || guest.try_sh(&format!("ls {FIRST_PORT}/infiniband/*/ports/1/gids/0")).code == 0;
    survives_every_fault(
        &guest,
        "rdma dev set mlx5_0 name rail0",
        &of_first_port("devlink: {enable_roce: false}"),
        &[],
    );
    assert!(!has_gids());
    assert_mentions(observed(&guest, "rdmactl export"), "enable_roce: false");
    guest
        .apply(
            &(of_first_port("devlink: {enable_roce: on}") + "\ndevices: {rail0: {lossless: true}}"),
        )
        .exits(0);
    assert!(has_gids());
    assert_eq!(crate::hardware::tos(&guest, "rail0"), "106");
}

#[test]
fn what_the_driver_would_refuse_is_a_blocker() {
    let guest = with_adapters();
    for (fields, code, text) in [
        ("enable_rocee: true", "setting-unsupported", "enable_roce,"),
        ("enable_roce: 7", "setting-out-of-range", "true or false"),
        ("io_eq_size: big", "setting-out-of-range", "a number"),
    ] {
        assert_mentions(
            said(&guest.plan(&of_first_port(&format!("devlink: {{{fields}}}"))).exits(1), code),
            text,
        );
    }
    bond(&guest);
    let refused = guest.plan(&of_first_port("devlink: {io_eq_size: 256}")).exits(1);
    assert_mentions(said(&refused, "setting-unsupported"), "bond0");
}

#[test]
fn ice_changes_between_roce_and_iwarp_at_once() {
    let guest = with_driver("ice");
    assert_mentions(
        said(&guest.plan(&of_first_port("devlink: {enable_iwarp: true}")).exits(1), "conflict"),
        "not both",
    );
    let config = of_first_port("devlink: {enable_iwarp: true, enable_roce: false}");
    let holder = guest.hold(&guest.sh(&format!("ls {FIRST_PORT}/infiniband")));
    assert_eq!(guest.apply(&config).exits(1).findings("disruptive").len(), 1);
    drop(holder);
    survives_every_fault(&guest, "true", &config, ALLOW);
}

#[test]
fn a_permanent_parameter_is_pending_until_a_reboot() {
    let guest = with_driver("bnxt_en");
    let config = of_first_port("devlink: {enable_sriov: false}");
    assert_eq!(guest.apply(&config).exits(0).json()["reboot_required"], true);
    assert_eq!(guest.check(&config).exits(2).findings("firmware-pending").len(), 1);
    assert_eq!(guest.revert().exits(0).json()["reboot_required"], false);
    assert_mentions(
        guest.sh("devlink dev param show pci/0000:02:00.0 name enable_sriov"),
        "value true",
    );
}
