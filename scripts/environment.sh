# Sourced by the scripts that need Python packages.

# use_environment FOLDER REQUIREMENTS [PIP OPTIONS]: activates a virtual environment that has those packages.
use_environment() {
  local python=${PYTHON:-python3}
  if [[ ! -x $1/bin/pip ]]; then
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      echo "error: this needs Python 3.11 or later; set PYTHON to one" >&2
      return 1
    fi
    "$python" -m venv "$1"
  fi
  # The one would hide the pinned packages, and with the other maturin cannot tell which environment is meant.
  unset PYTHONPATH CONDA_PREFIX
  source "$1/bin/activate"
  export PIP_DISABLE_PIP_VERSION_CHECK=1
  pip install --quiet --requirement "${@:2}"
  export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1
}
