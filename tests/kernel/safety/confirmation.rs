use super::*;
use crate::soft_roce::said;

fn timer_ends(guest: &Guest) {
    guest.wait_until("the timer ends", || {
        guest.try_sh("pgrep -f '^rdmactl __undo-timer'").code == 1
    });
}

#[test]
fn an_unconfirmed_apply_is_undone_after_its_whole_login_is_killed() {
    let guest = Guest::fresh();
    guest.sh("ip link set eth0 up; ip address add 192.0.2.1/24 dev eth0; ip route add default via 192.0.2.254");
    let apply =
        apply_command(&guest, "interfaces: {eth0: {state: down}}", "", "--confirm-within 2s");
    let login = guest
        .try_sh(&format!("({apply}) | cat; ip -brief link show eth0 >&2; kill -KILL 0"))
        .exits(137);
    assert!(login.stderr.contains("DOWN"), "{login}");
    timer_ends(&guest);
    assert!(guest.is_up("eth0") && guest.sh("ip route").contains("default via 192.0.2.254"));
    assert_eq!(history(&guest), ["unconfirmed"]);
    guest.rdmactl(&["confirm"]).exits(1);
}

#[test]
fn a_confirmed_apply_stays_and_holds_others_off_until_then() {
    let guest = Guest::fresh();
    guest.apply_with(MTUS, &["--confirm-within", "10m"]).exits(0);
    said(&guest.check(MTUS).exits(0), "unconfirmed");
    said(&guest.apply("interfaces: {eth0: {mtu: 3000}}").exits(1), "unconfirmed");
    guest.rdmactl(&["confirm"]).exits(0);
    timer_ends(&guest);
    assert_eq!((mtus(&guest), history(&guest)), (AFTER, vec!["applied".to_owned()]));
}

#[test]
fn the_timer_is_armed_before_the_first_write() {
    let guest = Guest::fresh();
    faulty_apply(&guest, MTUS, "kill:1", "--confirm-within 10m").exits(137);
    timer_ends(&guest);
    assert_eq!((mtus(&guest), history(&guest)), (BEFORE, vec!["recovered".to_owned()]));
}

#[test]
fn the_timer_undoes_the_apply_though_the_ownership_file_is_damaged() {
    let guest = Guest::fresh();
    guest.apply_with(MTUS, &["--confirm-within", "3s"]).exits(0);
    guest.write("/var/lib/rdmactl/ownership.json", "{\"records\": [");
    assert_eq!(mtus(&guest), AFTER);
    guest.wait_until("the timer undoes the apply", || mtus(&guest) == BEFORE);
}
