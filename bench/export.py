"""How long exports take, and how fast they run beside NumPy, and beside PyTorch's export of ResNet-18."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sardonyx as sx
from calls import ROUNDS, onnxruntime, seconds
from contestant import open_session
from suite import build_missing, read_timed_set

sys.path.append(str(Path(__file__).parents[1] / "tests" / "export"))

ROWS = 300
TIMED = """
import time, numpy as np, sardonyx as sx
{setup}
x, times = np.random.default_rng(0).standard_normal((3, 8), np.float32), []
for _ in range(2):
    start = time.perf_counter()
    sx.{tracer}(function, x)
    times.append(time.perf_counter() - start)
print(*times)
"""
SMALL = {
    "trace_numpy": """
def function(x):
    norms = np.sqrt(np.sum(x * x, axis=1, keepdims=True))
    return x / np.where(norms > 0, norms, 1)
""",
    "trace_jax": """
import jax
w, b = np.ones((8, 8), np.float32), np.ones(8, np.float32)
function = lambda x: jax.nn.relu(x @ w + b) @ (w / 2) - b
""",
}


def export_times() -> None:
    for tracer, setup in SMALL.items():
        command = [sys.executable, "-c", TIMED.format(setup=setup, tracer=tracer)]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(5)]
        first, later = (1e3 * statistics.median(times) for times in zip(*runs, strict=True))
        print(f"{tracer} of a small function, verified: {first:.0f} ms at first, and then {later:.0f} ms")


def resnet(folder: Path) -> None:
    from networks import ResNet18, with_weights

    feed = read_timed_set(folder)[0]
    [images] = feed.values()
    images = np.ascontiguousarray(images.transpose(0, 2, 3, 1))
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch) / "flax.onnx"
        sx.trace_jax(with_weights(ResNet18(), images), images, input_names=["images"]).save(exported)
        for engine in sx, onnxruntime:
            ours = open_session(engine, exported, 2, {"images": images})
            theirs = open_session(engine, folder / "model.onnx", 2, feed)
            # The second of each pair of runs, when the other session's threads have come to rest.
            pairs = [[[seconds(run), seconds(run)][1] for run in (ours, theirs)] for _ in range(ROUNDS)]
            ratio = statistics.median(a / b for a, b in pairs)
            print(f"In {engine.__name__}, the Flax ResNet-18 takes {ratio:.2f}x the time of PyTorch's")


def real_functions() -> None:
    from real_cases import CASES

    ratios = {}
    for name, (function, make_inputs) in CASES.items():
        model, inputs = sx.trace_numpy(function, *make_inputs(3)), make_inputs(ROWS)
        session = sx.InferenceSession(model.SerializeToString())
        feed = {port.name: array for port, array in zip(model.inputs, inputs, strict=True)}
        runs = functools.partial(session.run, None, feed), functools.partial(function, *inputs)
        pairs = [[[seconds(run), seconds(run)][1] for run in runs] for _ in range(7)]
        ratios[name] = statistics.median(ours / theirs for ours, theirs in pairs)
        print(f"{name:36}{1e6 * pairs[-1][1]:9.0f} us in NumPy, and {ratios[name]:5.2f}x that in sardonyx")
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios.values())
    print(f"{len(ratios)} functions at {ROWS} rows take {mean:.2f}x NumPy's time, and at most {worst:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser("bench/run export", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    suite = parser.parse_args().suite
    build_missing(suite, ["resnet18_batch8"])
    export_times()
    real_functions()
    resnet(suite / "resnet18_batch8")


if __name__ == "__main__":
    main()
