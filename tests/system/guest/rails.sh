# shellcheck shell=bash
# Runs at each boot of tests/system/rails's guest: rails.sh REPOSITORY NETWORK-MANAGER-FILES

repository=$1
# shellcheck source=tests/system/lib/checks.sh
source "$repository/tests/system/lib/checks.sh"
# shellcheck source=tests/system/guest/managers.sh
source "$repository/tests/system/guest/managers.sh"
trap '(($? == 0)) || journalctl --no-pager -n 60 -b -u rdmactl' EXIT

roce=$repository/examples/configs/rails-roce.yaml
infiniband=$repository/examples/configs/rails-infiniband.yaml
tuning=$repository/examples/configs/rails-tuning.yaml
addresses=(02:00.0 02:00.1 03:00.0 04:00.0 05:00.0 06:00.0 07:00.0 08:00.0)

# Loads the adapters now and at each boot, with this bus as the InfiniBand one.
use_adapters() {
    echo "options simulated_adapter infiniband_bus=$1 driver=ofed" >/etc/modprobe.d/link-layer.conf
    # udev asks for the real driver, which could take the simulated one's name while that is unloaded.
    printf 'blacklist %s\n' mlx5_core mlx5_ib >>/etc/modprobe.d/link-layer.conf
    # In this order the guest's own interfaces keep their names.
    printf '%s\n' virtio_net igb simulated_adapter >/etc/modules-load.d/adapter.conf
    load-adapter
    udevadm settle
}

# has_rails PREFIX SUFFIX: rail N has its device and its interface, and its address on the one with the suffix.
has_rails() {
    local rail name all_addresses rules routes
    all_addresses=$(ip -4 -o address) rules=$(ip rule) routes=$(ip route show table all)
    for rail in "${!addresses[@]}"; do
        name=$1$rail$2
        [[ -d /sys/bus/pci/devices/0000:${addresses[rail]}/infiniband/rail$rail ]] || return
        [[ -d /sys/bus/pci/devices/0000:${addresses[rail]}/net/$1$rail ]] || return
        [[ $(<"/sys/class/infiniband/rail$rail/node_desc") == "rdmactl-guest rail$rail" ]] || return
        [[ $all_addresses =~ $name\ +inet\ 10\.$((rail + 1))\.3\.7/16 ]] || return
        [[ $rules == *"from 10.$((rail + 1)).3.7 lookup $((rail + 101))"* ]] || return
        [[ $routes == *"10.$((rail + 1)).0.0/16 dev $name table $((rail + 101))"* ]] || return
    done
}

has_roce_rails() {
    eventually has_rails rdma ''
    exits 0 ip route get 10.3.9.9 from 10.8.3.7
    printed 'via 10.8.0.1 dev rdma7 table 108'
    is "$(</sys/class/net/rdma7/mtu) $(</proc/sys/net/ipv4/conf/rdma7/arp_ignore)" '4192 1'
    exits 0 cat /etc/nccl.conf
    printed NCCL_IB_HCA==rail0:1,rail1:1,rail2:1,rail3:1,rail4:1,rail5:1,rail6:1,rail7:1 NCCL_IB_TC=106
}

is_tuned() {
    eventually rdmactl check -f "$roce" -f "$tuning"
    exits 0 dcb -N -b - <<<$'pfc show dev rdma7\napp show dev rdma7\nets show dev rdma7'
    printed '2:off 3:on 4:off' 'dscp-prio 26:3 48:6' 'tc-bw 0:10 '
    exits 0 sh -c 'printf "%s rdma7\n" -a -g -l -k --show-priv-flags | xargs -L 1 ethtool | xargs'
    printed 'RX: off TX: off' 'settings: RX: 4096' 'Combined: 16' 'ntuple-filters: on' 'rx_cqe_compress : on'
    is "$(</sys/class/net/rdma7/ecn/roce_rp/enable/2) $(</sys/class/infiniband/rail7/tc/1/traffic_class)" '0 Global tclass=106'
}

has_infiniband_rails() {
    eventually has_rails ibr .8001
    exits 0 ip -details link show ibr7.8001
    printed 'mtu 2044' 'pkey 0x8001'
    # UCX may hang on a device whose queues it cannot map, as are the simulated ones.
    exits 0 unshare -m sh -c 'mount -t tmpfs none /dev/infiniband; ucx_info -c'
    printed UCX_NET_DEVICES=rail0:1,rail1:1
    eventually rdmactl check -f "$infiniband"
}

first_boot() {
    # Each reload of systemd runs these, which takes long under emulation.
    local generator
    mkdir -p /etc/systemd/system-generators
    for generator in /usr/lib/systemd/system-generators/*; do
        [[ $generator == */netplan ]] || ln -s /dev/null /etc/systemd/system-generators/"${generator##*/}"
    done
    install -m 755 /guest/bin/rdmactl /usr/bin/
    start_managers "$1"
    live_with_managers

    proving 'the example names, addresses and routes eight RoCE rails'
    use_adapters 255
    exits 0 rdmactl apply -f "$roce" -f "$tuning"
    has_roce_rails
    is_tuned
}

second_boot() {
    proving 'the RoCE rails are back after a reboot'
    has_roce_rails
    is_tuned
    is_at_peace_after_a_reboot

    proving 'they are lossless and tuned again after a change by hand, and after a reload of the driver'
    systemctl start rdmactl
    dcb app del dev rdma7 dscp-prio 48:6
    is_tuned
    rmmod simulated_adapter
    modprobe simulated_adapter
    has_roce_rails
    is_tuned

    proving 'the example for InfiniBand makes a partition on each of eight rails'
    systemctl stop rdmactl
    udevadm settle
    rmmod simulated_adapter
    use_adapters 0
    exits 0 rdmactl apply -f "$infiniband"
    has_infiniband_rails
}

case $RDMACTL_GUEST_BOOT in
    1) first_boot "$2" ;;
    2) second_boot ;;
    *)
        proving 'the InfiniBand rails are back after a reboot'
        has_infiniband_rails
        ;;
esac
((RDMACTL_GUEST_BOOT == 3)) || reboot
