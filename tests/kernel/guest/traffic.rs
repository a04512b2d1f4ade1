//! RDMA traffic that really crosses a link.

use super::{Guest, Run};

impl Guest {
    /// Creates `va` (192.0.2.1/24) and `vb` (192.0.2.2/24), joined and up, with no RDMA device.
    pub fn veth_pair(&self) {
        // Both addresses are local, so each end would otherwise drop the other's packets.
        self.sh("ip -batch - <<<'link add va type veth peer name vb
                 address add 192.0.2.1/24 dev va
                 address add 192.0.2.2/24 dev vb
                 link set va up
                 link set vb up'
                 echo 1 >/proc/sys/net/ipv4/conf/va/accept_local
                 echo 1 >/proc/sys/net/ipv4/conf/vb/accept_local");
    }

    /// Pings from 192.0.2.1 to 192.0.2.2, which must succeed. It loads no module, so `rdma_ucm`
    /// must be there, and a device under each address.
    #[track_caller]
    pub fn rping_across(&self) {
        self.try_rping_across(30).exits(0);
    }

    /// The client's run, which exits 124 if it is stuck after `seconds`, as when packets are dropped.
    #[track_caller]
    pub fn try_rping_across(&self, seconds: u32) -> Run {
        let mut server = self.spawn("exec rping -s -a 192.0.2.2 -C 10");
        let listener = format!("state LISTEN ps TCP pid {} ", server.pid());
        self.wait_until("rping listens", || {
            assert!(server.is_running(), "rping -s: {}", server.stderr());
            self.sh("rdma resource show cm_id").contains(&listener)
        });
        // Without -I the kernel loops the traffic back, and it never touches the link.
        // rping can exit 0 after a failed transfer, so its last ping is the proof.
        self.try_sh(&format!(
            "pings=$(timeout {seconds} rping -c -I 192.0.2.1 -a 192.0.2.2 -C 10 -v -V)
             grep rdma-ping-9 <<<\"$pings\""
        ))
    }
}
