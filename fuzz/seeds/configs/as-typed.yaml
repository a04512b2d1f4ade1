x-base: &base {mtu: "9000", State: UP}
modules: [rdma-rxe]
interfaces:
  a: {<<: *base, match: {mac: 52:54:00:12:34:56}}
---
when: {hostname: "no*"}
interfaces: {a: {mtu: null}}
