"""What the Python package itself costs: a call, two threads on one session, and the import."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import sardonyx
from contestant import Run, open_session
from suite import build_missing, read_timed_set

ROUNDS = 15


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeated(run: Run, count: int) -> Callable[[], None]:
    def work() -> None:
        for _ in range(count):
            run()

    return work


def call_cost(folder: Path) -> None:
    feed, count = read_timed_set(folder)[0], 5000
    runs = [open_session(engine, folder / "model.onnx", 1, feed) for engine in (sardonyx, onnxruntime)]
    rounds = [[seconds(repeated(run, count)) / count for run in runs] for _ in range(ROUNDS)]
    ours, theirs = (1e6 * statistics.median(times) for times in zip(*rounds, strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in rounds)
    print(f"A call of {folder.name}: {ours:.1f} µs against ONNX Runtime's {theirs:.1f}, or {ratio:.2f}x")


def two_threads(folder: Path) -> None:
    run = open_session(sardonyx, folder / "model.onnx", 1, read_timed_set(folder)[0])
    run()
    work = repeated(run, max(1, int(0.3 / seconds(run))))
    with ThreadPoolExecutor(2) as pool:

        def on(threads: int) -> float:
            return threads / seconds(lambda: list(pool.map(lambda _: work(), range(threads))))

        ratio = statistics.median(on(2) / on(1) for _ in range(ROUNDS))
    print(f"Two threads on one single-threaded session of {folder.name}: {ratio:.2f}x the runs of one")


def import_time() -> None:
    code = "import time, numpy; t = time.perf_counter(); import sardonyx; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(ROUNDS)]
    print(f"Importing sardonyx after NumPy: {1e3 * statistics.median(times):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser("bench/run calls", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    suite = parser.parse_args().suite
    build_missing(suite, ["tiny_mlp", "minilm", "mobilenet_v3"])
    call_cost(suite / "tiny_mlp")
    two_threads(suite / "minilm")
    two_threads(suite / "mobilenet_v3")
    import_time()


if __name__ == "__main__":
    main()
