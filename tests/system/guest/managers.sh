# shellcheck shell=bash
# A part of rails.sh. netplan has eth0, which is the management interface, and eth1 by its MAC address.
# NetworkManager has eth2. rdmactl renames eth1 to eth1a, and adds an address, a route and a rule to it and to eth2.

managed=/root/managed.yaml

start_managers() {
    cp -a "$1"/{etc,usr,var} /
    systemctl reload dbus
    mkdir -p /etc/NetworkManager/{conf.d,system-connections}
    printf '%s\n' '[main]' 'no-auto-default=*' dns=none '[keyfile]' 'unmanaged-devices=except:interface-name:eth2' \
        >/etc/NetworkManager/conf.d/test.conf
    install -m 600 /dev/stdin /etc/NetworkManager/system-connections/eth2.nmconnection <<'END'
[connection]
id=eth2
type=ethernet
interface-name=eth2
[ipv4]
method=manual
address1=172.18.0.7/24
[ipv6]
method=disabled
END
    local mac
    mac=$(</sys/class/net/eth1/address)
    install -m 600 /dev/stdin /etc/netplan/10-test.yaml <<END
network:
  version: 2
  ethernets:
    eth0: {addresses: [172.16.3.7/16], optional: true}
    eth1: {match: {macaddress: "$mac"}, addresses: [172.17.0.7/24], optional: true}
END
    cat >$managed <<END
persist: true
owner: managed
interfaces:
  renamed: {match: {mac: "$mac"}, name: eth1a}
  rails:
    match: {name: [eth1a, eth2]}
    expect: {count: 2}
    addresses: ["192.168.{index+1}.7/24"]
    routes: [{to: 192.168.0.0/16, via: "192.168.{index+1}.1"}]
    source-routing: {table: "{index+201}"}
END
    systemctl enable --quiet --no-reload NetworkManager systemd-networkd
    systemctl mask --quiet --no-reload {NetworkManager,systemd-networkd}-wait-online rdma-ndd
    netplan apply 2>/dev/null
    systemctl start NetworkManager
    eventually has_addresses 172.16.3.7 172.17.0.7 172.18.0.7
}

has_addresses() {
    local address listed
    listed=$(ip -4 -o address)
    for address; do [[ $listed == *" $address/"* ]] || return; done
}

has_all() {
    has_addresses 172.17.0.7 172.18.0.7 192.168.1.7 192.168.2.7 &&
        [[ $(ip route get 192.168.9.9 from 192.168.1.7) == *'via 192.168.1.1 dev eth1a table 201'* ]] &&
        [[ $(ip route get 192.168.9.9 from 192.168.2.7) == *'via 192.168.2.1 dev eth2 table 202'* ]]
}

# Both sides have what they declare, and then neither changes anything. On the way, `watch` may
# back off from a repair that met a manager at work.
is_at_peace() {
    eventually has_all
    eventually rdmactl check -f $managed
    local changes
    changes=$(timeout 4 ip -4 monitor address route rule | grep -E '192\.168\.|172\.1[78]\.' || true)
    is "$changes" ''
    has_all
}

repairs() {
    journalctl -b -u rdmactl -o cat | grep -c "add $1" || true
}

# rename_link FROM TO [FLAG]. A new link needs a chosen MAC address, or udev changes it meanwhile.
rename_link() {
    rdmactl apply -f - "${@:3}" <<<"interfaces: {it: {match: {mac: '$(<"/sys/class/net/$1/address")'}, name: $2}}"
}

live_with_managers() {
    proving 'the file that networkd took counts, however it matches'
    printf '%s\n' '[Match]' "# Name=old \\" "Name=absent \\" d1 Type=ether Driver=dummy MACAddress=0200.0000.00d1 \
        '[Network]' Address=172.21.0.7/24 >/run/systemd/network/d1.network
    printf '%s\n' '[Match]' Name=gained >/run/systemd/network/gained.network
    networkctl reload
    ip link add d1 address 02:00:00:00:00:d1 type dummy
    eventually has_addresses 172.21.0.7
    exits 1 rename_link d1 other
    printed 'matches d1 and not other' 'may take 172.21.0.7/24'
    ip link del d1

    proving 'an idle link that networkd gains would cost the rails their rules'
    ip link add d2 address 02:00:00:00:00:d2 type dummy
    ip rule add from 192.168.9.7 table 209 protocol 82
    exits 1 rename_link d2 gained
    printed 'deletes the rules from 192.168.9.7'
    ip link del d2

    proving 'one that it only loses would not'
    ip link add gained address 02:00:00:00:00:d3 type dummy
    eventually sh -c 'networkctl status gained | grep -q gained.network'
    ip rule add from 192.168.9.8 table 209 protocol 82
    exits 0 rdmactl plan -f - <<<'interfaces: {it: {match: {mac: "02:00:00:00:00:d3"}, name: lost}}'
    printed 'matches gained and not lost'
    [[ ${output?} != *'deletes the rules'* ]]
    ip rule flush table 209
    ip link del gained

    proving 'the plan names each manager, and the setting that stops it'
    exits 0 rdmactl apply -f $managed
    printed 'systemd-networkd, for netplan, manages eth1a' 'critical: true' ManageForeignRoutingPolicyRules=no \
        'NetworkManager manages eth2' unmanaged-devices=interface-name:eth2

    proving 'a rename is disruptive where a manager goes by the name'
    exits 1 rename_link eth0 other
    printed 'systemd-networkd matches eth0 and not other' 'may take 172.16.3.7/16'
    exits 1 rename_link eth2 other
    printed 'NetworkManager matches other and not eth2'

    proving 'so is a name that a manager knows, and the revert of it'
    printf '%s\n' '[Match]' Name=known '[Network]' Address=172.19.0.7/24 >/run/systemd/network/known.network
    networkctl reload
    ip link add d0 up address 02:00:00:00:00:d0 type dummy
    ip address add 172.20.0.7/24 dev d0
    exits 1 rename_link d0 known
    printed 'matches known and not d0' 'may take 172.20.0.7/24'
    exits 0 rename_link d0 known --allow-disruption
    eventually has_addresses 172.19.0.7
    exits 1 has_addresses 172.20.0.7
    exits 1 rdmactl revert
    printed 'may take 172.19.0.7/24'
    ip link del known

    proving 'netplan apply and a reconnect remove what they do not know, and watch puts it back'
    netplan apply 2>/dev/null
    nmcli connection up eth2 >/dev/null
    is_at_peace
    (($(repairs 192.168.1.7/24) > 0 && $(repairs 192.168.2.7/24) > 0 && $(repairs 'rule from 192.168.2.7') > 0))
}

is_at_peace_after_a_reboot() {
    proving 'the managers and rdmactl are at peace after a reboot'
    is_at_peace

    proving 'with the settings that the plan names, nothing is removed and nothing is warned of'
    systemctl stop rdmactl
    sed -i '/eth1:/s/optional/critical: true, &/' /etc/netplan/10-test.yaml
    printf '[Network]\nManageForeignRoutingPolicyRules=no\n' >/etc/systemd/networkd.conf
    systemctl restart systemd-networkd
    netplan apply 2>/dev/null
    sed -i 's/except:interface-name:eth2/*/' /etc/NetworkManager/conf.d/test.conf
    systemctl reload NetworkManager
    eventually sh -c 'nmcli -g GENERAL.STATE device show eth2 | grep -q unmanaged'
    exits 0 rdmactl apply -f $managed --only interface
    [[ ${output?} != *managed-elsewhere* ]]
    netplan apply 2>/dev/null
    exits 0 rdmactl check -f $managed --only interface
    systemctl disable --quiet --no-reload NetworkManager
}
