# Settings for every UCX program on the host. Each is checked against the installed UCX.
version: 1

ucx:
  settings:
    UCX_NET_DEVICES: "rxe0:1"
    UCX_IB_TRAFFIC_CLASS: 106
    UCX_RC_TX_CQ_MODERATION: 32
