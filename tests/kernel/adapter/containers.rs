//! A container's view of the host's adapters.

use super::{assert_mentions, doctor, findings, status_of, with_adapters};
use crate::guest::Guest;

const IN_POD: &str = "ip netns exec pod";

fn add_macvlan(guest: &Guest, parent: &str, name: &str, address: &str) {
    guest.sh(&format!(
        "ip link add new link {parent} netns pod type macvlan mode bridge; ip -n pod link set new name {name}
         ip -n pod address add {address}/24 dev {name}; ip -n pod link set {name} up"
    ));
}

#[test]
fn a_pod_finds_its_gid_behind_empty_slots_and_takes_none_of_the_hosts() {
    let guest = with_adapters();
    guest.sh("ip link set eth3 up; ip netns add pod; for last in {1..6}; do ip address add 198.51.100.$last/32 dev eth3; done");
    // The pod's interface has the name of the host's.
    add_macvlan(&guest, "eth3", "eth3", "192.0.2.7");
    let has_gid = format!(
        "{IN_POD} sh -c 'grep -s ffff:c000:0207 /sys/class/infiniband/mlx5_0/ports/1/gids/*'"
    );
    guest.wait_until("the pod has a GID", || guest.try_sh(&has_gid).stdout.lines().count() == 2);
    guest.sh("for last in {2..6}; do ip address del 198.51.100.$last/32 dev eth3; done");
    guest.wait_until("the slots are empty", || {
        guest.read("/sys/class/infiniband/mlx5_0/ports/1/gids/13").ends_with("0000:0000:0000")
    });

    let usable =
        |prefix| status_of(&guest, prefix, "mlx5_0")["ports"][0]["usable_gid"]["address"].take();
    assert_eq!([usable(IN_POD), usable("")], ["192.0.2.7", "198.51.100.1"]);
    let expecting = |kind: &str| {
        let file = guest.config(&format!("devices: {{mlx5_0: {{expect: {{gid: {kind}}}}}}}"));
        guest.try_sh(&format!("{IN_POD} rdmactl check -f {}", file.display())).code
    };
    assert_eq!(["roce-v2-ipv4", "roce-v2-ipv6"].map(expecting), [0, 2]);
}

#[test]
fn doctor_names_each_device_of_a_pod_on_which_it_has_no_gid() {
    let guest = with_adapters();
    guest.sh("ip netns add pod
              for port in 3 4; do ip link set eth$port up; ip address add 10.$port.0.1/24 dev eth$port; done");
    guest.wait_for_gid("", "10.4.0.1");
    doctor(&guest, "").exits(0);

    let bare = doctor(&guest, IN_POD).exits(2);
    assert_eq!(findings(&bare), ["no-usable-gid device/mlx5_0", "no-usable-gid device/mlx5_1"]);
    assert_mentions(&bare.stdout, "container");

    add_macvlan(&guest, "eth3", "net1", "10.3.0.7");
    guest.wait_for_gid(IN_POD, "10.3.0.7");
    assert_eq!(findings(&doctor(&guest, IN_POD).exits(2)), ["no-usable-gid device/mlx5_1"]);

    // A pod that was not given a device's node is not meant to use it. The host is.
    guest.sh("rm /dev/infiniband/uverbs1");
    doctor(&guest, IN_POD).exits(0);
    let on_host = doctor(&guest, "").exits(2);
    assert_eq!(findings(&on_host), ["device-node-missing device/mlx5_1"]);
    assert_mentions(guest.sh("rdmactl status"), "there is no /dev/infiniband/uverbs1");
}

#[test]
fn doctor_names_a_pods_own_port_without_an_address_beside_one_that_works() {
    let guest = with_adapters();
    guest.sh("ip netns add pod; ip link set eth4 netns pod; ip -n pod link set eth4 up");
    guest.wait_until("it is active", || guest.sh("rdma link show mlx5_1/1").contains("ACTIVE"));
    let found = findings(&doctor(&guest, "ip netns exec pod"));
    guest.sh("ip -n pod link set eth4 netns 1");
    assert!(found.contains(&"no-usable-gid device/mlx5_1".to_owned()), "{found:?}");
}
