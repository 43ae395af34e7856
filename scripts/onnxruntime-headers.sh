# Sourced by the scripts that compile against ONNX Runtime's headers. It sets $ONNXRUNTIME_INCLUDE, unless that is set.

if [[ -z ${ONNXRUNTIME_INCLUDE:-} ]]; then
  package=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/target/onnxruntime-cpp
  export ONNXRUNTIME_INCLUDE=$package/include/onnxruntime/core/session
  if [[ ! -d $ONNXRUNTIME_INCLUDE ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "error: install micromamba, or set ONNXRUNTIME_INCLUDE to the folder of onnxruntime_c_api.h" >&2
      exit 1
    fi
    micromamba create --quiet --yes --no-deps --prefix "$package" --channel conda-forge onnxruntime-cpp=1.24.2
  fi
fi
