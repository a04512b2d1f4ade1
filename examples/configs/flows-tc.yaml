# Takes RoCE only from the storage networks, over IPv4 and IPv6, with or without a VLAN tag.
flows:
  roce-guard:
    interface: eth0
    matchers:
      roce:
        priority: 1
        rules:
          - {match: {ip-version: 4, protocol: udp, dst-port: 4791}, goto: 1}
          - {match: {ip-version: 6, protocol: udp, dst-port: 4791}, goto: 1}
      trusted-ipv4:
        table: 1
        priority: 1
        rules:
          - {match: {src-ip: 192.0.2.0/24}, action: pass}
          - {match: {src-ip: 198.51.100.0/24}, action: pass}
      trusted-ipv6:
        table: 1
        priority: 2
        rules:
          - {match: {src-ip: "2001:db8:1::/48"}, action: pass}
      others:
        table: 1
        priority: 3
        rules:
          - {match: {}, action: drop}
