name: softnic
description: Give the later steps of a job the software RDMA device softnic0.
inputs:
  options:
    description: Options of `softnic run` for the later steps, such as `--profile connectx5`.
    default: ''
  environment:
    description: With `false`, only programs under `softnic run` get the device.
    default: 'true'
  configure-options:
    description: Arguments for softnic's `configure`, such as `--without-liburing` or `CC=clang`.
    default: ''
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action.sh"'
      env:
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_ENVIRONMENT: ${{ inputs.environment }}
        INPUT_CONFIGURE_OPTIONS: ${{ inputs.configure-options }}
