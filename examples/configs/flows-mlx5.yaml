# Tags the VXLAN traffic of two tenants, and drops that of the rest.
# Direct rules exist only while `rdmactl watch` runs. They have never been run on hardware.
flows:
  tenants:
    backend: mlx5-dr
    device: mlx5_0
    matchers:
      vxlan:
        priority: 1
        rules:
          - {match: {ip-version: 4, protocol: udp, dst-port: 4789}, goto: 1}
      known:
        table: 1
        priority: 1
        size-hint: 1024
        rules:
          - {match: {vxlan-vni: 100, inner: {dst-ip: 10.1.0.0/16}}, tag: 1}
          - {match: {vxlan-vni: 200, inner: {dst-ip: 10.2.0.0/16}}, tag: 2}
      others:
        table: 1
        priority: 2
        rules:
          - {match: {}, action: drop}
