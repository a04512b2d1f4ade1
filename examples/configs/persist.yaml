# Soft-RoCE on eth0 that comes back after a reboot, and when eth0 is created again.
persist: true
devices:
  rxe0: {type: rxe, netdev: eth0, mtu: 4096}
