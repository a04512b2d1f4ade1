# Soft-RoCE for a CI job. `rdmactl apply --wait 30s` fails unless the device really moves data.
owner: ci

interfaces:
  # Change this to the runner's interface. The address is from the range set aside for tests.
  eth0: {addresses: [198.18.0.1/24]}

devices:
  rxe0:
    type: rxe
    netdev: eth0
    expect: {state: active, gid: roce-v2-ipv4, traffic: true}

system:
  memlock: unlimited
