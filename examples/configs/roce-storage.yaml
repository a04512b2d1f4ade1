# A storage target with one dual-port RoCE adapter.
owner: storage
modules: [ib_uverbs, rdma_ucm]

interfaces:
  fabric:
    match: {driver: mlx5_core, pci: "0000:3b:00.[01]"}
    state: up
    mtu: 9000

devices:
  fabric:
    match: {netdev: {ref: fabric}}
    expect:
      count: 2
      state: active
      rate: ">=100"
      mtu: 4096
      gid: roce-v2-ipv4

system:
  memlock: unlimited
---
# The targets on the lossless fabric, where both ports are in one subnet.
when: {hostname: "lossless-*"}

interfaces:
  fabric:
    sysctl: {ipv4: {arp_ignore: 1, arp_announce: 2, rp_filter: 2}}

devices:
  fabric:
    # DSCP 26 with ECN, which the switches must map to a lossless queue.
    roce: {mode: v2, tos: 106}
