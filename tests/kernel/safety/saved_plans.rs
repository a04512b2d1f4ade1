use super::*;
use crate::soft_roce::said;

const PLAN: &str = "/tmp/host.plan";

#[test]
fn a_saved_plan_applies_only_to_the_host_as_it_was() {
    let guest = Guest::fresh();
    let apply = || guest.rdmactl(&["apply", "--plan", PLAN, "--format", "json"]);
    guest.plan_with(MTUS, &["--out", PLAN]).exits(0);
    let saved = guest.read(PLAN);

    guest.sh("ip link set eth1 mtu 1400");
    let stale = said(&apply().exits(1), "stale-plan");
    assert!(
        stale.contains("mtu 1500 → 2100")
            && stale.contains("mtu 1400 → 2100")
            && !stale.contains("eth0"),
        "{stale}"
    );
    guest.sh("ip link set eth1 mtu 1500");

    guest.sh(&format!("unshare -u bash -ec 'echo node8 >/proc/sys/kernel/hostname; rdmactl plan -f {} --out {PLAN}'", guest.config(MTUS).display()));
    assert!(said(&apply().exits(1), "foreign-plan").contains("node8"));
    guest.write(
        PLAN,
        &saved.replace(&guest.read("/proc/sys/kernel/random/boot_id"), "an-earlier-boot"),
    );
    said(&apply().exits(1), "stale-plan");
    guest.write(PLAN, &saved[..saved.len() / 2]);
    said(&apply().exits(1), "plan-unreadable");
    assert_eq!(mtus(&guest), BEFORE);

    guest.write(PLAN, &saved);
    apply().exits(0);
    assert_eq!(mtus(&guest), AFTER);
    said(&apply().exits(1), "stale-plan");
}
