# One config for a fleet of hosts with eight RoCE rails. Rail N is the subnet 10.(N+1).0.0/16, and
# a host's address on each rail ends as that of its management interface, eth0.
persist: true

devices:
  rails:
    match: {board: MT_0000000838, function: physical}
    name: "rail{index}"
    description: "{hostname} {name}"
    mtu: 4096
    lossless: true
    expect: {count: 8, state: active, rate: 400, pcie: full, errors: none}

interfaces:
  rails:
    match: {device: {ref: rails}}
    name: "rdma{index}"
    state: up
    addresses: [{network: "10.{index+1}.0.0/16", host-from: eth0}]
    routes: [{to: 10.0.0.0/8, via: "10.{index+1}.0.1"}]
    source-routing: {table: "{index+101}"}

nccl:
  devices: {ref: rails}
  settings: {NCCL_SOCKET_IFNAME: =eth0}
