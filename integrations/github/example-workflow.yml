# In another repository, write `uses: OWNER/REPOSITORY/integrations/github@TAG`.
name: RDMA
on:
  pull_request:
  schedule:
    - cron: "17 * * * *"
permissions:
  contents: read

jobs:
  test:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: ./integrations/github
      - run: rdmactl status

  drift:
    if: github.event_name == 'schedule'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
      - uses: ./integrations/github
        with:
          mode: check
          config: examples/configs/soft-roce.yaml
