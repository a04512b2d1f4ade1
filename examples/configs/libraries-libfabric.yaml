# Soft-RoCE with a pinned libfabric. One apply creates the device, makes the highest installed
# 1.x from 1.18 on the copy that programs get, and proves that its verbs provider works.
version: 1

interfaces:
  eth0: {addresses: [192.0.2.1/24]}   # programs reach verbs by IP address

devices:
  rxe0: {type: rxe, netdev: eth0}

libfabric:
  version: ">=1.18, <2"
  select: true
  search: [/opt/libfabric-*]
  providers: [verbs]
  settings:
    FI_VERBS_IFACE: eth0
