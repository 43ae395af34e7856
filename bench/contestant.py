"""One engine on one model, in a process of its own: `python contestant.py ENGINE FOLDER THREADS`.

It reports on loading, then times one slice of runs for each line of its standard input.
"""

import ctypes
import importlib
import json
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from suite import Array, Feed, error, read_timed_set

SLICE_SECONDS = 0.1

Run = Callable[[], list[Array]]


def open_session(engine: ModuleType, path: Path, threads: int, feed: Feed) -> Run:
    options = engine.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = engine.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def open_openvino(engine: ModuleType, path: Path, threads: int, feed: Feed) -> Run:
    """It is told the inputs' shapes, which is its fast mode, and kept to the precision of the others."""
    core = engine.Core()
    network = core.read_model(path)
    network.reshape({name: list(array.shape) for name, array in feed.items()})
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", config).create_infer_request()
    return lambda: list(request.infer(feed, share_inputs=True, share_outputs=True).to_tuple())


ENGINES = {"sardonyx": open_session, "onnxruntime": open_session, "openvino": open_openvino}


def watch_memory() -> Callable[[], float]:
    """Gives a function that tells how many MiB the peak of resident memory has grown. Only Linux says."""
    if sys.platform != "linux":
        return lambda: float("nan")

    def mib(field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    # Else the engine would reuse freed pages that are already counted.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = mib("VmRSS")
    return lambda: mib("VmHWM") - before


def alone(job: Callable[..., Any], *arguments: Any) -> Any:
    """In a fresh process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(job, arguments)


def main(name: str, folder: Path, threads: int) -> None:
    (feed, expected), engine = read_timed_set(folder), importlib.import_module(name)
    growth, start = watch_memory(), time.perf_counter()
    run = ENGINES[name](engine, folder / "model.onnx", threads, feed)
    run()
    first_ms = 1e3 * (time.perf_counter() - start)
    run()
    print(json.dumps({"first_ms": first_ms, "mib": growth(), "error": error(run(), expected)}), flush=True)
    for _ in sys.stdin:
        times, deadline = [], time.perf_counter() + SLICE_SECONDS
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        print(1e3 * statistics.median(times), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
