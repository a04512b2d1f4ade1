name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The compatibility tests build the previous release from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - name: Put micromamba on PATH, and let the guests use KVM
        run: |
          echo "$RUNNER_TEMP/micromamba" >>"$GITHUB_PATH"
          if [ -e /dev/kvm ]; then sudo chmod a+rw /dev/kvm; fi
      - run: .ci/run
