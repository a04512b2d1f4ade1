# One Soft-RoCE device on every veth, however many there are.
owner: lab

devices:
  lab: {type: rxe, netdev: "veth*", name: "rxe_{netdev}", mtu: 1024, optional: true}
