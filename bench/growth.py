"""How time and memory grow with the input, and what sessions cost when idle or side by side."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import sardonyx as sx
from calls import repeated, seconds
from contestant import alone, open_session, watch_memory
from suite import Feed, build_missing, read_timed_set

MODELS = ["resnet50", "mobilenet_v3", "minilm", "random_forest", "normalize_rows"]
ROUNDS = 7


def batched(folder: Path, times: int) -> Feed:
    return {name: np.concatenate([array] * times) for name, array in read_timed_set(folder)[0].items()}


def peak(model: Path | sx.Model, feed: Feed) -> float:
    growth, session = watch_memory(), sx.InferenceSession(model)
    for _ in range(2):
        session.run(None, feed)
    return growth()


def tenfold(folder: Path) -> None:
    path, feeds = folder / "model.onnx", [batched(folder, times) for times in (1, 10)]
    one, ten = (open_session(sx, path, 0, feed) for feed in feeds)
    slower = statistics.median(10 * seconds(ten) / seconds(repeated(one, 10)) for _ in range(ROUNDS))
    small, large = (alone(peak, path, feed) for feed in feeds)
    print(f"{folder.name} at ten times the batch: {slower:.1f}x the time, {large / small:.1f}x the memory")


def attention() -> None:
    b = sx.Builder()
    x = b.input("x", np.float32, [1, 4, "length", 64])
    b.output("y", b.MatMul(b.Softmax(b.MatMul(x, b.Transpose(x, perm=[0, 1, 3, 2]))), x))
    feeds = ({"x": np.ones((1, 4, length, 64), np.float32)} for length in (2000, 20000))
    small, large = (alone(peak, b.build(), feed) for feed in feeds)
    print(f"Attention over 2,000 positions takes {small:.0f} MiB, and over 20,000 {large:.0f} MiB")


def peaks_over_shapes(path: Path) -> list[float]:
    growth, session, peaks = watch_memory(), sx.InferenceSession(path), []
    shapes = [(batch, length) for batch in range(1, 21) for length in range(1, 51)]
    # The largest comes first, so that any growth after it is a leak.
    for count, shape in enumerate([max(shapes), *np.random.default_rng(0).permutation(shapes)]):
        session.run(None, {port.name: np.ones(shape, np.int64) for port in session.get_inputs()})
        peaks += [growth()] * (count in (0, 100, 1000))
    return peaks


def sessions(folder: Path) -> None:
    feed = read_timed_set(folder)[0]
    first, second = (repeated(open_session(sx, folder / "model.onnx", 0, feed), 30) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:

        def together() -> None:
            list(pool.map(lambda work: work(), [first, second]))

        ratio = statistics.median(
            seconds(together) / (seconds(first) + seconds(second)) for _ in range(ROUNDS)
        )
    print(f"Two sessions of {folder.name} at once take {ratio:.2f}x the time of one after the other")
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(2)
    print(f"Idle for 2 s, they use {1e3 * (time.process_time() - start):.1f} ms of processor time")


def main() -> None:
    parser = argparse.ArgumentParser("bench/run growth", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    suite = parser.parse_args().suite
    build_missing(suite, MODELS)
    for name in MODELS:
        tenfold(suite / name)
    attention()
    peaks = alone(peaks_over_shapes, suite / "minilm" / "model.onnx")
    print("minilm after 1, 100 and 1,000 different shapes: {:.0f}, {:.0f} and {:.0f} MiB".format(*peaks))
    sessions(suite / "mobilenet_v3")


if __name__ == "__main__":
    main()
