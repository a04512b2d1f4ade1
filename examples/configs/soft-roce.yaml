# Soft-RoCE on eth0. rdmactl loads the modules, brings eth0 up,
# and raises its MTU as far as an RDMA MTU of 4096 takes.
devices:
  rxe0: {type: rxe, netdev: eth0, mtu: 4096}
