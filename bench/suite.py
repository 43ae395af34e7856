"""The benchmark's models on disk: Model Zoo folders, which `sardonyx verify` takes too."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]
Feed = dict[str, Array]

# How far each model's result may be off, by `error`. Quantisation turns a difference in the last bit into a
# whole 8-bit step: ONNX Runtime's own optimiser moves minilm_int8 by 0.08.
_USUAL = 2e-4
ALLOWED_ERROR = {
    "resnet50": _USUAL,
    "resnet18_batch8": _USUAL,
    "mobilenet_v3": _USUAL,
    "dinov2_small": _USUAL,
    "minilm": _USUAL,
    "minilm_int8": 0.13,
    "whisper_encoder": _USUAL,
    "smollm2_decode": _USUAL,
    "piper_tts": 2e-3,
    "bilstm": _USUAL,
    "random_forest": _USUAL,
    "normalize_rows": _USUAL,
    "tiny_mlp": _USUAL,
}
SUITE = list(ALLOWED_ERROR)
# Other kinds of model, which show whether the lead is general.
OTHERS = [
    *["detector", "segmenter", "text_reader", "convnext", "efficientnet", "shufflenet", "densenet"],
    *["smollm2_prompt", "gru", "boosted_trees"],
]
# One model of each common architecture and workload that the suite lacks.
WIDE = [
    *["box_detector", "swin_tiny", "mobilevit", "regnet", "ghostnet", "inception", "diffusion_decoder"],
    *[
        "style_transfer",
        "super_resolution",
        "video_3d",
        "wav2vec2",
        "t5_encoder",
        "deberta",
        "minilm_batch16",
    ],
    *["minilm_one_query", "minilm_half", "recommender", "nearest_neighbours"],
]
ALLOWED_ERROR |= dict.fromkeys(OTHERS + WIDE, _USUAL) | {"minilm_half": 1e-2}


def is_built(folder: Path) -> bool:
    """The tolerance is written last."""
    return (folder / "data.json").exists()


def build_missing(suite: Path, names: list[str]) -> None:
    """In a process of its own, which takes PyTorch's memory and threads with it."""
    for script, own in [("models.py", SUITE + OTHERS), ("wide_models.py", WIDE)]:
        if missing := [name for name in names if name in own and not is_built(suite / name)]:
            command = [sys.executable, Path(__file__).with_name(script), suite, *missing]
            subprocess.run(command, stdout=sys.stderr, check=True)


def write_test_data(folder: Path, feeds: list[Feed]) -> None:
    """Store the inputs with what ONNX Runtime makes of them when it does not optimise."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    # On AVX2 without VNNI, its default 8-bit product saturates. This asks for the exact one.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session, largest = onnxruntime.InferenceSession(folder / "model.onnx", options), 0.0
    for number, feed in enumerate(feeds):
        data, results = folder / f"test_data_set_{number}", session.run(None, feed)
        data.mkdir(exist_ok=True)
        inputs = [(port.name, feed[port.name]) for port in session.get_inputs()]
        outputs = [(port.name, array) for port, array in zip(session.get_outputs(), results, strict=True)]
        for role, arrays in [("input", inputs), ("output", outputs)]:
            for index, (name, array) in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array, name), data / f"{role}_{index}.pb")
        largest = max(largest, *(float(np.abs(array).max()) for array in results if array.dtype.kind == "f"))
    (folder / "data.json").write_text(
        json.dumps({"rtol": 1e-3, "atol": ALLOWED_ERROR[folder.name] * largest})
    )


def read_timed_set(folder: Path) -> tuple[Feed, list[Array]]:
    """The inputs that are timed, and their expected outputs."""

    def read(role: str) -> Feed:
        data = folder / "test_data_set_0"
        tensors = (onnx.load_tensor(data / f"{role}_{i}.pb") for i, _ in enumerate(data.glob(f"{role}_*.pb")))
        return {tensor.name: numpy_helper.to_array(tensor).copy() for tensor in tensors}

    return read("input"), list(read("output").values())


def error(got: list[Array], expected: list[Array]) -> float:
    """The worst relative difference of any output, in the maximum norm or the Euclidean one."""
    if [array.shape for array in got] != [array.shape for array in expected]:
        return np.inf
    shares = []
    for ours, theirs in zip(got, expected, strict=True):
        wanted = theirs.astype(np.float64).ravel()
        shares += [np.linalg.norm(ours.ravel() - wanted, p) / np.linalg.norm(wanted, p) for p in (2, np.inf)]
    return np.inf if np.isnan(shares).any() else float(max(shares))
