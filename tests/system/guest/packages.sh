# shellcheck shell=bash
# Runs at both boots of tests/system/packages's guest, in the folder that holds the packages.

repository=$1 fixtures=$2 version=$3
# shellcheck source=tests/system/lib/checks.sh
source "$repository/tests/system/lib/checks.sh"
trap '(($? == 0)) || journalctl --no-pager -n 40 -b -u rdmactl' EXIT

service_version() {
    "/proc/$(systemctl show --value -p MainPID rdmactl)/exe" --version | cut -d' ' -f2
}

has_device() {
    [[ $(rdma link show rxe0/1) == *'netdev eth0'* && $(</sys/class/net/eth0/mtu) == 4200 ]]
}

direct_rules() {
    awk '/^rule/ {count++} /^destroy rule/ {count--} END {print count + 0}' /run/mlx5/log
}

# upgrades COMMAND...: the previous release persists a config, and the command then replaces it.
upgrades() {
    exits 0 rdmactl apply -f - <<<'{persist: true, interfaces: {eth0: {mtu: 4200}}, devices: {rxe0: {type: rxe, netdev: eth0}}}'
    is "$(service_version)" 0.1.0
    exits 0 "$@"
    is "$(service_version)" "$version"
    has_device
    exits 0 rdmactl check
    rdma link del rxe0
    eventually has_device
}

is_removed() {
    exits 4 systemctl status rdmactl
    is "$(find /etc/systemd /usr/bin -name '*rdmactl*')" ''
    has_device
}

first_boot() {
    # Each reload of systemd runs these, which takes long under emulation.
    local generator
    mkdir -p /etc/systemd/system-generators /run/mlx5
    for generator in /usr/lib/systemd/system-generators/*; do
        ln -sf /dev/null /etc/systemd/system-generators/"${generator##*/}"
    done

    proving "the archive's binary persists direct rules in one apply, with no holder running"
    install "$fixtures/mlx5/current.so" /usr/local/lib/libmlx5.so.1
    ldconfig -X
    load-adapter
    modprobe ib_uverbs
    udevadm settle
    rdma dev set "$(ls /sys/bus/pci/devices/0000:02:00.0/infiniband)" name rail0
    exits 0 x86_64/bin/rdmactl apply -f - <<'YAML'
persist: true
flows:
  guard:
    backend: mlx5-dr
    device: rail0
    matchers:
      block: {priority: 1, rules: [{match: {ip-version: 4, protocol: udp, dst-port: 9}, action: drop}]}
YAML
    is "$(direct_rules)" 1
    exits 0 x86_64/bin/rdmactl revert --allow-disruption
    is "$(direct_rules) $(find /etc /usr/local -name '*rdmactl?*')" '0 '
    rmmod simulated_adapter
    rm -r /usr/local/lib/libmlx5.so.1 /var/lib/rdmactl
    ldconfig -X

    proving 'the .deb replaces the previous release under a persisted config'
    exits 0 dpkg --install previous/*.deb
    upgrades dpkg --install "rdmactl_${version}_amd64.deb"

    # At the next boot these two load before rdmactl runs.
    [[ -d /sys/module/igb ]]
    echo ib_core >/etc/modules-load.d/test.conf
    exits 0 rdmactl apply --allow-disruption -f - <<'YAML'
persist: true
owner: modules
modules:
  igb: {state: absent}
  ib_core: {parameters: {send_queue_size: 256}}
YAML
    reboot
}

second_boot() {
    proving "a boot brings the previous release's config back, and modprobe.d has done its part"
    has_device
    [[ ! -d /sys/module/igb ]]
    is "$(</sys/module/ib_core/parameters/send_queue_size)" 256
    exits 1 journalctl -b -u rdmactl --grep 'ib_core|igb'
    exits 0 rdmactl check -f /etc/rdmactl/persisted/modules.yaml
    exits 0 rdmactl apply --prune -f - <<<'owner: modules'
    exits 0 dpkg --remove rdmactl
    is_removed

    proving 'rpm installs the previous release, upgrades it and removes it'
    rdma link del rxe0
    rm -r /var/lib/rdmactl /etc/rdmactl
    cp -a "$fixtures"/trixie-packages/rpm/usr /
    # Its database does not know Debian's packages.
    exits 0 rpm --install --nodeps previous/*.rpm
    upgrades rpm --upgrade --nodeps "rdmactl-$version-1.x86_64.rpm"
    is "$(rpm --query rdmactl) $(systemctl is-enabled rdmactl)" "rdmactl-$version-1.x86_64 enabled"
    exits 0 rpm --verify --nodeps rdmactl
    exits 0 rpm --erase rdmactl
    is_removed
}

if ((RDMACTL_GUEST_BOOT == 1)); then first_boot; else second_boot; fi
