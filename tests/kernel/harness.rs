//! The harness itself, which every other test trusts.

use crate::guest::Guest;

/// Interface indices are left out, as they grow with every reset.
const DUMP: &str = "
    ip -details address | sed -E 's/^[0-9]+: //'
    ip route show table all; ip rule; ip netns; tc qdisc; ethtool -c eth2
    cat /sys/class/net/eth2/device/sriov_numvfs /etc/hostname
    sysctl net.core.rmem_max net.ipv4.conf vm.max_map_count
    cut -d ' ' -f 1 /proc/modules | sort
    cut -d ' ' -f 2 /proc/mounts | sort
    ls /etc /opt /run /tmp /var/lib /usr/bin/rdma
    ps -o comm= -C sleep || true";

#[test]
fn reset_undoes_what_a_test_left() {
    let guest = Guest::fresh();
    let before = guest.sh(DUMP);
    guest.veth_pair();
    guest.sh("
        modprobe -a rdma_rxe rdma_ucm
        rdma link add rxe0 type rxe netdev eth0
        rdma link add rxe1 type rxe netdev lo
        setsid sleep 1000 </dev/infiniband/uverbs0 &
        mount -t configfs configfs /sys/kernel/config
        mkdir /sys/kernel/config/rdma_cm/rxe0
        ip link set eth0 mtu 9000 address 02:00:00:00:00:01 up
        ip address add 198.51.100.1/24 dev eth0
        ip address add 203.0.113.1/32 dev lo
        ip link add link eth0 name eth0.100 type vlan id 100
        ip rule add from 198.51.100.1 table 7
        ip netns add other
        ip link set eth1 netns other
        tc qdisc add dev eth0 clsact
        tc qdisc add dev lo clsact
        ethtool -C eth2 rx-usecs 10
        echo 1 >/sys/class/net/eth2/device/sriov_numvfs
        ip link set eth2 name renamed
        sysctl net.core.rmem_max=999999 net.ipv4.conf.all.forwarding=1 vm.max_map_count=99999
        mkdir /etc/rdmactl /run/rdmactl /var/lib/rdmactl /opt/vendor /tmp/left
        mount -t tmpfs full /var/lib/rdmactl
        echo changed >/etc/hostname
        rm /usr/bin/rdma");

    let guest = Guest::fresh();

    let after = guest.sh(DUMP);
    let difference = similar::TextDiff::from_lines(&before, &after);
    assert!(before == after, "{}", difference.unified_diff());
    assert!(!guest.module_loaded("ib_core"));
}

#[test]
fn rping_crosses_the_veth_pair() {
    let guest = Guest::fresh();
    assert!(guest.devices().is_empty());
    guest.veth_pair();
    guest.sh("
        modprobe rdma_ucm
        rdma link add rxe0 type rxe netdev va
        rdma link add rxe1 type rxe netdev vb");
    assert_eq!(guest.devices()["rxe1"], "vb");
    assert_eq!(guest.addresses("va"), ["192.0.2.1/24"]);
    assert_eq!((guest.mtu("va"), guest.active_mtu("rxe0")), (1500, 1024));
    assert!(guest.is_up("va") && !guest.is_up("eth0"));

    guest.rping_across();

    guest.sh("
        tc qdisc add dev vb clsact
        tc filter add dev vb ingress protocol ip flower ip_proto udp dst_port 4791 action drop");
    assert_ne!(guest.try_rping_across(1).code, 0);
}
