# shellcheck shell=bash
# Runs at each boot of tests/system/boot's guest, in the folder that holds the packages.

repository=$1
# shellcheck source=tests/system/lib/checks.sh
source "$repository/tests/system/lib/checks.sh"
trap '(($? == 0)) || journalctl --no-pager -n 40 -b -u rdmactl -u cloud-final -u cloud-init-main' EXIT

devices() {
    rdma -j link show | jq -r 'map("\(.ifname)@\(.netdev)") | sort | join(" ")'
}

service_program() {
    readlink "/proc/$(systemctl show --value -p MainPID rdmactl)/exe"
}

add_veth_pair() {
    ip link add va type veth peer name vb
    sysctl -qw net.ipv4.conf.{va,vb}.accept_local=1
}

has_lab_devices() {
    [[ $(devices) == *'rxe_va@va rxe_vb@vb' && ! -e /var/lib/rdmactl/journal.jsonl ]]
}

# rping SERVER CLIENT: it can exit 0 after a failed transfer, so its last ping is the proof.
pings() {
    timeout 60 rping -s -a "$1" -C 3 &>/dev/null &
    eventually sh -c 'rdma resource show cm_id | grep -q LISTEN'
    exits 0 timeout 60 rping -c -I "$2" -a "$1" -C 3 -v
    printed rdma-ping-2
    wait $! || true
}

seed_cloud_init() {
    local seed=/var/lib/cloud/seed/nocloud
    mkdir -p $seed
    cp /mnt/*.deb /root/rdmactl.deb
    echo 'instance-id: test' >$seed/meta-data
    # The example would also take eth1, which the other owner has.
    sed -e "s|url=.*|url=copy:/root/rdmactl.deb|; s|sha256=.*|sha256=$(sha256sum </root/rdmactl.deb | cut -d' ' -f1)|" \
        -e 's|"e\*"|"e*0"|' "$repository/integrations/cloud-init/user-data.yaml" >$seed/user-data
    # The guest has no mirror for package_update, and the other modules only take time.
    printf '%s\n' 'network: {config: disabled}' 'cloud_init_modules: [write_files]' \
        'cloud_config_modules: [runcmd]' 'cloud_final_modules: [scripts_user]' \
        >/etc/cloud/cloud.cfg.d/99-test.cfg
    rm /etc/cloud/cloud-init.disabled /etc/systemd/system-generators/cloud-init-generator
}

with_a_lone_binary() {
    cat >/root/lab.yaml <<'YAML'
persist: true
owner: lab
interfaces:
  eth0: {state: up}
  eth1: {mtu: 4200, addresses: [198.51.100.1/24]}
  va: {addresses: [192.0.2.1/24]}
  vb: {addresses: [192.0.2.2/24]}
devices:
  rxe1: {type: rxe, netdev: eth1}
  pair: {type: rxe, netdev: "v[ab]", name: "rxe_{netdev}"}
YAML
    # Each reload of systemd runs these, which takes long under emulation.
    local generator
    mkdir -p /etc/systemd/system-generators
    for generator in /usr/lib/systemd/system-generators/*; do
        ln -s /dev/null /etc/systemd/system-generators/"${generator##*/}"
    done

    proving 'the service undoes a killed apply that started it, and so stops itself'
    exits 137 env RDMACTL_FAULT=kill:5 rdmactl apply -f - <<<'persist: true'
    eventually journalctl -b -u rdmactl --grep 'was interrupted, and has been undone'
    eventually sh -c '! [ -e /run/rdmactl-service ] && ! [ -e /var/lib/rdmactl/journal.jsonl ]'
    is "$(find /etc /usr/local -name '*rdmactl?*' -o -path '*/persisted/*')" ''

    proving 'a lone binary persists, and gives hotplug at once'
    add_veth_pair
    exits 0 rdmactl apply -f /root/lab.yaml
    exits 0 journalctl -b _PID=1 --grep 'rdmactl.service'
    [[ $output != *rdmactl.service:[0-9]* ]] # That is how systemd complains of a line.
    ip link del va
    add_veth_pair
    eventually has_lab_devices
    exits 0 rdmactl check

    # The next boots have no va; they need not wait half a minute for it.
    mkdir /etc/systemd/system/rdmactl.service.d
    { printf '[Service]\nExecStart=\n' && systemctl cat rdmactl | sed -n '/^ExecStart=/s/30s/2s/p'; } >/root/wait.conf
    mv /root/wait.conf /etc/systemd/system/rdmactl.service.d/
    rm /guest/bin/rdmactl
    seed_cloud_init
}

at_the_first_boot_of_cloud_init() {
    proving 'cloud-init installs the package and applies its config'
    exits 0 cloud-init status --wait
    exits 0 cloud-init schema --config-file "$repository/integrations/cloud-init/user-data.yaml"

    proving 'a missing interface stopped neither the boot nor the rest, and two owners share the service'
    is "$(devices)" 'rxe1@eth1 rxe_eth0@eth0'
    exits 0 journalctl -b -u rdmactl
    printed 'rxe on eth1' 'watching 2 configs'
    exits 0 rdmactl check -f /etc/rdmactl/host.yaml
    exits 2 rdmactl check -f /root/lab.yaml

    # With the pair optional, the packaged unit has nothing to wait for.
    add_veth_pair
    sed -i '/^  v[ab]:\|pair:/s/: {/: {optional: true, /' /root/lab.yaml
    exits 0 rdmactl apply -f /root/lab.yaml
    rm -r /etc/systemd/system/rdmactl.service.d /usr/local/libexec/rdmactl-*
}

with_the_package() {
    proving 'a later boot brings the devices back, and cloud-init stays clean'
    is "$(devices)" 'rxe1@eth1 rxe_eth0@eth0'
    is "$(service_program)" /usr/bin/rdmactl
    is "$(</sys/class/net/eth1/mtu)" 4200
    pings 198.51.100.1 198.51.100.1
    exits 0 cloud-init status --wait
    exits 0 journalctl -b --grep 'ordering cycle|Started rdmactl'
    [[ $output != *cycle* ]]

    proving 'devices follow their interfaces'
    add_veth_pair
    eventually has_lab_devices
    ip link del va
    add_veth_pair
    eventually has_lab_devices
    pings 192.0.2.2 192.0.2.1
    exits 0 systemctl reload rdmactl
    exits 0 rxe_cfg rxe-net
    printed va

    proving 'removing the package stops the service and leaves the devices; installing it again resumes'
    exits 0 dpkg --remove rdmactl
    exits 4 systemctl status rdmactl
    is "$(find /etc/systemd /usr/bin -name '*rdmactl*')" ''
    has_lab_devices
    rdma link del rxe_eth0
    exits 0 dpkg --install /root/*.deb
    is "$(systemctl is-enabled rdmactl) $(devices)" 'enabled rxe1@eth1 rxe_eth0@eth0 rxe_va@va rxe_vb@vb'

    proving 'pruning the last owner stops the service, and a purge leaves only what the user wrote'
    exits 0 rdmactl apply --prune -f - <<<'owner: lab'
    exits 0 systemctl is-active rdmactl
    exits 0 rdmactl apply --prune -f - <<<'owner: default'
    exits 3 systemctl is-active rdmactl
    is "$(devices)" ''
    exits 0 dpkg --purge rdmactl
    is "$(find /etc/rdmactl /var/lib -maxdepth 2 -path '*/rdmactl/*')" /etc/rdmactl/host.yaml
}

case $RDMACTL_GUEST_BOOT in
    1) with_a_lone_binary ;;
    2) at_the_first_boot_of_cloud_init ;;
    *) with_the_package ;;
esac
((RDMACTL_GUEST_BOOT == 3)) || reboot
