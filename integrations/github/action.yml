name: rdmactl
description: Give a self-hosted Linux runner Soft-RoCE, or check a host for drift from its RDMA config
author: The rdmactl maintainers

inputs:
  mode:
    description: >-
      `soft-roce` applies the config and sends test traffic. It needs the module rdma_rxe, which GitHub's
      hosted runners lack. `check` fails on drift.
    default: soft-roce
  config:
    description: A config file or folder. Without one, `soft-roce` creates rxe0, and `check` reads /etc/rdmactl/.
    default: ""
  interface:
    description: The interface for rxe0, when there is no config. The default is that of the default route.
    default: ""
  snapshots:
    description: For `check`, a folder of *.json snapshots to check in place of the runner.
    default: ""
  binary:
    description: The rdmactl to use. The default is the one on PATH, or else a build of this action's source.
    default: ""

outputs:
  binary:
    description: The path of the rdmactl that was used.
    value: ${{ steps.rdmactl.outputs.binary }}

runs:
  using: composite
  steps:
    - id: rdmactl
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_INTERFACE: ${{ inputs.interface }}
        INPUT_SNAPSHOTS: ${{ inputs.snapshots }}
        INPUT_BINARY: ${{ inputs.binary }}
