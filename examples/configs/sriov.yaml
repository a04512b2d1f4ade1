# One apply enables four virtual functions, then sets their MTUs and creates Soft-RoCE on each.
interfaces:
  adapter:
    match: {driver: igb}
    state: up
    mtu: 9000
    sriov: {vfs: 4}
  functions:
    match: {driver: igbvf}
    mtu: 4200
    # They may share a subnet, so each must answer ARP only for its own address.
    sysctl: {ipv4: {arp_ignore: 2, arp_announce: 2}}

devices:
  soft:
    type: rxe
    netdev: {ref: functions}
    name: "rxe_{netdev}"
    roce: {tos: 106}
