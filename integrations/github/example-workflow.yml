# In another repository, write `uses: OWNER/REPOSITORY/integrations/github@TAG`.
name: RDMA
on:
  push:
  pull_request:
  schedule:
    - cron: "17 * * * *"
permissions:
  contents: read

jobs:
  # GitHub's hosted runners have no rdma_rxe. Keep pull requests from forks off a self-hosted runner.
  test:
    if: github.event_name == 'push'
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v5
      - uses: ./integrations/github
      - run: rdmactl status

  drift:
    if: github.event_name == 'schedule'
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v5
      - uses: ./integrations/github
        with:
          mode: check
          config: examples/configs/soft-roce.yaml

  # This needs no RDMA on the runner. Fill the folder with each host's `rdmactl snapshot >HOST.json`.
  snapshots:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: ./integrations/github
        with:
          mode: check
          config: examples/configs/soft-roce.yaml
          snapshots: snapshots
