#!/bin/bash
# Eight rails as a site's script sets them up: one command for each change, and no checks.
set -euo pipefail

rail=0
for function in /sys/bus/pci/drivers/*/0000:0[2-8]:00.*; do
    devices=("$function"/infiniband/*) interfaces=("$function"/net/*)
    name=rdma$rail subnet=10.$((rail + 1)) table=$((rail + 101))
    rdma dev set "${devices[0]##*/}" name "rail$rail"
    ip link set "${interfaces[0]##*/}" name "$name"
    sysctl -q -w net.ipv4.conf."$name".{arp_ignore=1,arp_announce=2,rp_filter=2}
    ip link set "$name" mtu 4200 up
    ip address add "$subnet.3.7/16" dev "$name"
    ip route add "$subnet.0.0/16" dev "$name" table "$table"
    ip route add 10.0.0.0/8 via "$subnet.0.1" dev "$name" table "$table"
    ip rule add from "$subnet.3.7" lookup "$table" priority 1000
    dcb pfc set dev "$name" prio-pfc all:off 3:on
    dcb app add dev "$name" dscp-prio 26:3
    rail=$((rail + 1))
done
