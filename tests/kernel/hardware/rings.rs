//! Ring sizes.

use super::assert_settled;
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::safety::refused_as_disruptive;
use crate::soft_roce::said;

const RINGS: &str = "interfaces: {eth2: {rings: {rx: 1024, tx: max}}}";
const AT_BOOT: &str = "256 256";

/// The sizes of the receive and the transmit ring. The maxima come first in the report.
fn rings(guest: &Guest) -> String {
    guest.sh("ethtool -g eth2 | sed -n '/^Current/,$s/^[RT]X:\\s*//p' | xargs")
}

#[test]
fn sets_a_size_and_the_maximum_and_survives_every_fault() {
    let guest = Guest::fresh();
    assert_eq!(rings(&guest), AT_BOOT);
    let setup = "ip link set eth2 up; ip address add 192.0.2.1/24 dev eth2
        ip route add 203.0.113.0/24 via 192.0.2.254";
    survives_every_fault(&guest, setup, RINGS, &[]);
    assert_eq!(rings(&guest), "1024 4096");
    assert_settled(&guest, RINGS);
}

#[test]
fn refuses_a_size_above_the_maximum_and_an_interface_without_rings() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 type dummy");
    let above = guest.apply("interfaces: {eth2: {rings: {rx: 8192, tx: 512}}}").exits(1);
    assert!(said(&above, "setting-out-of-range").contains("4096"));
    let lacking = guest.plan("interfaces: {d0: {rings: {rx: 1024}}}").exits(1);
    assert!(said(&lacking, "setting-unsupported").contains("d0"));
    assert_eq!(rings(&guest), AT_BOOT);
}

#[test]
fn resizing_under_an_rdma_user_is_disruptive() {
    let guest = Guest::fresh();
    guest.sh("modprobe ib_uverbs; ip link set eth2 up; rdma link add rxe0 type rxe netdev eth2");
    let holder = guest.hold_device();
    let refused = refused_as_disruptive(&guest, RINGS);
    assert!(said(&refused, "disruptive").contains(&format!("pid {}", holder.pid())));
    assert_eq!(rings(&guest), AT_BOOT);

    drop(holder);
    guest.apply(RINGS).exits(0);
    assert_eq!(rings(&guest), "1024 4096");
}
