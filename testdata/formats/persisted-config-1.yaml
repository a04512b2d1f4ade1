# Written by `rdmactl apply` for `persist: true`, and applied by rdmactl.service.
# Do not edit it: change the config that it came from, and apply that.
version: 1
persist: true
owner: storage
modules:
  rdma_ucm: {}
interfaces:
  eth0: {state: up, mtu: 4200, addresses: [192.0.2.1/24]}
devices:
  rxe0: {type: rxe, netdev: eth0, mtu: 4096}
