name: ifef gate
description: Audit an image classifier for intersectional failures, and gate on the verdict. For Linux and macOS runners.
branding:
  icon: grid
  color: blue

inputs:
  model:
    description: The ONNX file.
  data:
    description: The folder of labelled images.
  predictions:
    description: A table of predictions, in place of model and data.
  by:
    description: The attributes to cross with the class, separated by commas.
  policy:
    description: The name of a built-in policy, or a TOML file.
    default: default
  baseline:
    description: The folder of an earlier audit of the same images, for regression rules.
  arguments:
    description: Further arguments of ifef audit, one on each line.
  gpu:
    description: Set it to true on a Linux runner with an NVIDIA GPU, to install the CUDA build.
    default: "false"
  out:
    description: The folder for the report.
    default: ifef-report
  artifact:
    description: The name under which the report is uploaded. Leave it empty to upload nothing.
    default: ifef-report

outputs:
  verdict:
    description: pass, fail or inconclusive, or error if the audit did not finish.
    value: ${{ steps.gate.outputs.verdict }}
  exit-code:
    description: The exit code of ifef audit.
    value: ${{ steps.gate.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    - name: Install ifef
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        LOCK: ${{ inputs.gpu == 'true' && 'gpu' || 'cpu' }}
      run: |
        # Outside a hosted runner's own tool folder, this Python cannot find its library by itself.
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/ifef"
        install=("$RUNNER_TEMP/ifef/bin/python" -m pip install --quiet --no-deps)
        "${install[@]}" --require-hashes -r "$GITHUB_ACTION_PATH/requirements/$LOCK.lock"
        "${install[@]}" "$GITHUB_ACTION_PATH"

    # Inputs travel as variables, so that the shell never reads a file's name as code.
    - id: gate
      name: Audit and gate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_DATA: ${{ inputs.data }}
        INPUT_PREDICTIONS: ${{ inputs.predictions }}
        INPUT_BY: ${{ inputs.by }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_OUT: ${{ inputs.out }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        PATH="$RUNNER_TEMP/ifef/bin:$PATH" bash "$GITHUB_ACTION_PATH/.github/action/gate.sh"

    - name: Upload the report
      if: ${{ !cancelled() && inputs.artifact != '' && steps.gate.outputs.reported == 'true' }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
        # The folder's manifest is hidden, and ifef needs it to write there again.
        include-hidden-files: true
