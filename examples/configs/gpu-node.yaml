# A GPU node with eight InfiniBand rails and one RoCE port. Nothing names a device, so one file
# serves nodes whose adapters are numbered differently.
modules: [ib_ipoib, ib_umad, ib_uverbs, rdma_ucm]

devices:
  rails:
    match: {driver: mlx5_core, link-layer: infiniband}
    expect:
      count: 8
      active-ports: 8
      state: active
      rate: ">=400"
      firmware: ">=28.39"
  frontend:
    match: {driver: mlx5_core, link-layer: ethernet}
    mtu: 4096
    expect: {count: 1, state: active, gid: roce-v2-ipv4}

system:
  memlock: unlimited
