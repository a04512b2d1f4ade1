# Tuning for the hosts of rails-roce.yaml: give both files to `apply`.
interfaces:
  rails:
    match: {device: {ref: rails}}
    rings: {rx: 4096}
    channels: {combined: 16}
    features: {ntuple: true}
    private-flags: {rx_cqe_compress: true}
    # RoCE gets most of a busy link, and CNPs go first.
    dcb: {ets: {0: 10, 3: 90, 6: strict}}

devices:
  rails:
    match: {board: MT_0000000838, function: physical}
    # Only NVIDIA's OFED can set this.
    ecn: {priorities: [3]}
