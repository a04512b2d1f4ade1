# shellcheck shell=bash
# Runs at each boot of tests/system/firmware's guest: firmware.sh REPOSITORY

# shellcheck source=tests/system/lib/checks.sh
source "$1/tests/system/lib/checks.sh"
trap '(($? == 0)) || journalctl --no-pager -n 60 -b -u rdmactl' EXIT

config=/root/host.yaml
port=/sys/bus/pci/devices/0000:02:00.0
vf=/sys/bus/pci/devices/0000:02:10.2

# The simulated adapter takes from a parameter what a card takes from its firmware.
use_adapter() {
    echo "options simulated_adapter total_vfs=$1" >/etc/modprobe.d/firmware.conf
    printf '%s\n' virtio_net igb simulated_adapter >/etc/modules-load.d/adapter.conf
}

firmware_vfs() {
    mstconfig -d 02:00.0 -e query NUM_OF_VFS | awk '/NUM_OF_VFS / {print $(NF - 1), $NF}'
}

refuses() {
    exits 1 rdmactl apply -f - <<<"$1"
    printed "$2"
}

first_boot() {
    local generator
    # Each reload of systemd runs these, which takes long under emulation.
    mkdir -p /etc/systemd/system-generators
    for generator in /usr/lib/systemd/system-generators/*; do
        ln -s /dev/null /etc/systemd/system-generators/"${generator##*/}"
    done
    install -m 755 /guest/bin/rdmactl /usr/bin/
    install-mstconfig
    mstconfig -d 02:00.0 -y set NUM_OF_VFS=1 >/dev/null
    mstconfig --stand-in-reboot
    use_adapter 1
    load-adapter
    udevadm settle

    proving 'VFs that the firmware does not allow yet wait for the reboot'
    cat >"$config" <<'END'
persist: true
system: {netns-mode: exclusive}
adapters:
  "0000:02:00.0": {firmware: {SRIOV_EN: true, NUM_OF_VFS: 4}}
interfaces:
  uplink: {match: {pci: "0000:02:00.0"}, sriov: {vfs: 3, functions: {0: {mac: "02:00:00:00:01:00"}}}}
  job: {match: {device: {ref: job}}, name: net1, addresses: [192.0.2.10/24]}
devices:
  job: {match: {parent: {ref: uplink}, vf: 0}, namespace: job1}
END
    exits 0 rdmactl apply -f "$config" --format json
    printed '"reboot_required":true' awaits-reboot
    is "$(firmware_vfs) $(<"$port/sriov_numvfs")" '1 4 0'
    use_adapter 4
}

second_boot() {
    proving 'they appear after it with no second apply, and one goes to its namespace under udev'
    eventually grep -qx 3 "$port/sriov_numvfs"
    ip netns add job1
    eventually journalctl --quiet -b -u rdmactl --grep 'in sync'
    exits 0 rdmactl check -f "$config"
    exits 0 ip -n job1 address show net1
    printed 02:00:00:00:01:00 192.0.2.10/24
    systemctl stop rdmactl
    ip netns delete job1
    eventually ip link show net1

    proving 'a VF that is bound to vfio is a user, and keeps its bridge isolating'
    modprobe vfio-pci
    echo "${vf##*/}" >"$vf/driver/unbind"
    echo vfio-pci >"$vf/driver_override"
    echo "${vf##*/}" >/sys/bus/pci/drivers/vfio-pci/bind
    refuses 'adapters: {"02:00.1": {acs-redirect: false}}' 'isolates what is bound to vfio: 0000:02:10.2'
    local fields
    for fields in 'sriov: {vfs: 1}' 'sriov: {functions: {1: {mac: "02:00:00:00:01:01"}}}' 'sriov: {each: {vlan-id: 9}}'; do
        refuses "interfaces: {pf: {match: {pci: '02:00.0'}, $fields}}" '0000:02:10.2 may be in use by a virtual machine'
    done
    refuses 'adapters: {"02:00.0": {eswitch: switchdev}}' 'by a virtual machine'
    exits 0 rdmactl apply -f - <<<'adapters: {"03:00.0": {acs-redirect: false}}'
    # UCX may hang on a device whose queues it cannot map, as are the simulated ones.
    exits 0 unshare -m sh -c 'mount -t tmpfs none /dev/infiniband; rdmactl export'
    printed 'acs-redirect: false'
    exits 0 rdmactl revert

    proving 'a kernel in lockdown blocks PCIe settings'
    echo integrity >/sys/kernel/security/lockdown
    refuses 'adapters: {"03:00.0": {max-read-request: 4096}}' 'locked down'

    proving 'revert writes the former firmware settings, also after the reboot'
    exits 0 rdmactl revert --format json
    printed '"reboot_required":true'
    is "$(firmware_vfs)" '4 1'
}

case $RDMACTL_GUEST_BOOT in
    1) first_boot ;;
    *) second_boot ;;
esac
((RDMACTL_GUEST_BOOT == 2)) || reboot
