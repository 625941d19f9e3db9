name: typeddev
description: Find PyTorch's mixed-device errors without a GPU, and mark them in the pull request
branding:
  icon: cpu
  color: orange

inputs:
  paths:
    description: The files and folders to check, one on each line
    default: "."
  options:
    description: Options for "typeddev check", divided by white space
    default: ""
  sarif-file:
    description: Also write a report for code scanning here, unless something could not be checked
    default: ""

runs:
  using: composite
  steps:
    # An environment of its own leaves the job's packages as they are, and still sees them.
    # -I keeps the project's files from standing in for Python's modules.
    - name: Install typeddev
      id: install
      shell: bash
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/typeddev.XXXXXX")
        python -I -m venv --system-site-packages "$home"
        if [ "$RUNNER_OS" = Windows ]; then python=$home/Scripts/python; else python=$home/bin/python; fi
        "$python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "python=$python" >> "$GITHUB_OUTPUT"

    - name: Check devices
      shell: bash
      env:
        TYPEDDEV_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        read -ra words <<< "${INPUT_OPTIONS//$'\n'/ } --"
        while read -r path; do
          if [ -n "$path" ]; then words+=("$path"); fi
        done <<< "$INPUT_PATHS"
        check() { "$TYPEDDEV_PYTHON" -P -m typeddev check --format "$1" "${words[@]}"; }
        if [ -n "$INPUT_SARIF_FILE" ]; then
          mkdir -p -- "$(dirname -- "$INPUT_SARIF_FILE")"
          # Status 1 means findings. After any other failure the report is partial, and would close true alerts.
          check sarif > "$INPUT_SARIF_FILE" || [ $? -eq 1 ] || rm -- "$INPUT_SARIF_FILE"
        fi
        check github
