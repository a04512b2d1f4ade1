//! A driver that rdmactl does not know by name.

use super::{assert_mentions, start_ipoib, with_adapters};
use crate::soft_roce::said;

#[test]
fn sysfs_ties_a_module_to_its_devices_and_they_come_back_as_they_were() {
    let guest = with_adapters();
    start_ipoib(&guest);
    guest.sh("ip link set ib0 mtu 2000; ip link set eth3 name rail0 mtu 9000 up; ip address add 192.0.2.1/24 dev rail0
              ethtool -C rail0 adaptive-rx off; ethtool -C rail0 rx-usecs 3; rdma dev set mlx5_1 name storage");
    let config = "modules: {simulated_adapter: {state: absent}}";
    let before = guest.dump();

    // An open descriptor does not pin the module.
    let holder = guest.hold("storage");
    let refusal = said(&guest.apply(config).exits(1), "disruptive");
    assert_mentions(&refusal, &format!("storage is in use by pid {}", holder.pid()));
    assert_mentions(&refusal, "rail0");
    drop(holder);

    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    assert!(guest.devices().is_empty());
    let reverted = guest.revert().exits(0);
    guest.assert_host(&before, reverted);
}
