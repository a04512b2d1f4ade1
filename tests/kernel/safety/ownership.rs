use super::*;
use crate::soft_roce::{bound, outline, said};

#[test]
fn prune_deletes_only_what_this_owner_created() {
    let guest = Guest::fresh();
    guest.sh("for name in d1 d2; do ip link add $name type dummy; done; rdma link add by_hand type rxe netdev d1");
    guest.apply("owner: others\ndevices: {theirs: {type: rxe, netdev: d2}}").exits(0);
    let kept = "kept: {type: rxe, netdev: eth0}";
    guest.apply(&format!("devices: {{{kept}, dropped: {{type: rxe, netdev: eth1}}, remade: {{type: rxe, netdev: eth2}}}}")).exits(0);
    guest.sh("rdma link delete remade; rdma link add remade type rxe netdev eth2");

    let config = format!("devices: {{{kept}}}");
    let plan = guest.plan(&config).exits(0);
    assert!(plan.actions().is_empty() && said(&plan, "undeclared").contains("dropped"));
    assert_eq!(plan.findings("unmanaged").len(), 2);
    guest.check(&config).exits(0);

    // A rolled-back prune leaves it ours.
    faulty_apply(&guest, &config, "fail:1", "--prune").exits(1);
    assert_eq!(
        outline(&guest.apply_with(&config, &["--prune"]).exits(0)),
        ["delete device/dropped"]
    );
    assert_eq!(bound(&guest), "by_hand:d1 kept:eth0 remade:eth2 theirs:d2");
}

#[test]
fn only_applies_one_resource_with_what_it_rests_on() {
    let guest = Guest::fresh();
    let config = "devices:
  a: {type: rxe, netdev: eth0, mtu: 4096}
  b: {type: rxe, netdev: eth1}
  c: {type: rxe, netdev: missing}";
    guest.apply_with(config, &["--only", "device/a"]).exits(0);
    assert_eq!(
        (bound(&guest).as_str(), guest.mtu("eth0"), guest.is_up("eth1")),
        ("a:eth0", 4176, false)
    );
    guest.check_with(config, &["--only", "device/a"]).exits(0);
    guest.sh("ip link set eth0 mtu 1500");
    guest.check_with(config, &["--only", "device/a"]).exits(2);
}

#[test]
fn wait_outlasts_an_interface_that_lags() {
    let guest = Guest::fresh();
    let config = "interfaces: {late: {mtu: 2000}}";
    guest.apply_with(config, &["--wait", "300ms"]).exits(1);
    let apply = guest.spawn(&apply_command(&guest, config, "", "--wait 100s"));
    guest.wait_until("it has begun", || std::path::Path::new("/run/rdmactl/holder").exists());
    // Losing the terminal does not end the wait either.
    apply.signal(Signal::SIGHUP);
    guest.sh("sleep 0.5; ip link add late type dummy");
    apply.wait().exits(0);
    assert_eq!(guest.mtu("late"), 2000);
}
