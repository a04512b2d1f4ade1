//! Soft-RoCE made inside a network namespace, which only the newest kernels serve.

use crate::guest::Guest;

#[test]
fn check_and_doctor_warn_exactly_where_no_traffic_passes() {
    let guest = Guest::fresh();
    let config =
        guest.config("devices: {rxe0: {type: rxe, netdev: va}, rxe1: {type: rxe, netdev: vb}}");
    let in_pod =
        |script: &str| guest.try_sh(&format!("ip netns exec pod bash -e <<'END'\n{script}\nEND"));
    guest.sh("modprobe -a rdma_rxe rdma_ucm ib_uverbs; ip netns add pod");
    in_pod(
        "ip link set lo up; ip link add va up type veth peer name vb; ip link set vb up
         ip address add 192.0.2.1/24 dev va; ip address add 192.0.2.2/24 dev vb
         sysctl -q net.ipv4.conf.{va,vb}.{accept_local,arp_ignore}=1
         rdma link add rxe0 type rxe netdev va; rdma link add rxe1 type rxe netdev vb",
    )
    .exits(0);

    let pings = in_pod(
        "timeout 9 rping -s -a 192.0.2.2 -C 3 &
         until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
         timeout 5 rping -c -I 192.0.2.1 -a 192.0.2.2 -C 3 -v",
    );
    let passes = pings.stdout.contains("rdma-ping-2");
    assert_eq!(passes, guest.kernel() >= (7, 3), "{pings}");
    for command in [format!("check -f {}", config.display()), "doctor".to_owned()] {
        let run = in_pod(&format!("rdmactl {command} --format json"));
        assert_eq!(run.findings("rxe-in-namespace").len(), if passes { 0 } else { 2 }, "{run}");
    }
}
