#!/bin/bash
# scale.sh MODE N: dummy netdevs d0..dN-1 up at MTU 4200, each with rxeI. Modules are already loaded.
# `rdma -batch` is parsed as `-b atch`: use `rdma -b`.
set -euo pipefail
n=$2
case $1 in
setup) for ((i = 0; i < n; i++)); do echo "link add d$i type dummy"; done | ip -batch - ;;
teardown) "$0" delete "$n"
    for ((i = 0; i < n; i++)); do echo "link set d$i group 7"; done | ip -batch -; ip link delete group 7 ;;
delete) for ((i = 0; i < n; i++)); do echo "link delete rxe$i"; done | rdma -b - ;;
batch | links | create) # the floor: two processes, no reads, not idempotent
    [[ $1 == create ]] || for ((i = 0; i < n; i++)); do echo "link set d$i mtu 4200 up"; done | ip -batch -
    [[ $1 == links ]] || for ((i = 0; i < n; i++)); do echo "link add rxe$i type rxe netdev d$i"; done | rdma -b - ;;
check-sysfs) # no forks
    for ((i = 0; i < n; i++)); do
        read -r mtu <"/sys/class/net/d$i/mtu"; read -r flags <"/sys/class/net/d$i/flags"
        read -r parent <"/sys/class/infiniband/rxe$i/parent"
        ((mtu == 4200 && flags & 1)) && [[ $parent == "d$i" ]] || exit 2
    done ;;
*) exit 64 ;;
esac
