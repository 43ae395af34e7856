"""What damaged files, greedy models, long chains, a large model and many threads do, at their full sizes."""

import argparse
import collections
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import sardonyx as sx
from contestant import alone, watch_memory

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from reliability import demands, load
from samples import damaged, parse


def damage(folder: Path) -> None:
    from test_conformance import ALL_CASES

    files = [file for case in ALL_CASES for file in damaged(case.model.SerializeToString(), 2)]
    chosen = np.random.default_rng(0).permutation(len(files))[:3000]

    def ending(number: int) -> str:
        path = folder / f"{number}.onnx"
        path.write_bytes(files[number])
        command = ["prlimit", f"--as={4 << 30}", "sardonyx", "run", path, "--random"]
        try:
            done = subprocess.run(command, capture_output=True, timeout=10)
        except subprocess.TimeoutExpired:
            return f"hung ({number})"
        is_refusal = done.returncode == 1 and b"error: " in done.stderr and b"panicked" not in done.stderr
        return "ran" if done.returncode == 0 else "refused" if is_refusal else f"crashed ({number})"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print("Of 3,000 damaged models:", dict(collections.Counter(pool.map(ending, chosen))))


def refusal_time(job: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    try:
        job(*arguments)
    except sx.Error:
        return time.perf_counter() - start
    raise AssertionError("it was not refused")


def limits(_: Path) -> None:
    models = {"branches": demands.branches(1000), "calls": demands.calls(40, 2), "loops": demands.loops(25)}
    for name, model in (models | {"arguments": demands.arguments(30)}).items():
        print(f"Too many {name} are refused after {refusal_time(sx.InferenceSession, model):.3f} s")
    for name, (model, n) in demands.SLOW.items():
        late = refusal_time(sx.InferenceSession(model).run, None, {"n": n}, sx.RunOptions(timeout=2)) - 2
        print(f"A long {name} stops {late:.3f} s after its time limit")
    sx.set_limits(memory=1 << 30)
    for name, (model, n) in demands.HUNGRY.items():
        taken = refusal_time(sx.InferenceSession(model).run, None, {"n": n})
        print(f"A greedy {name} is refused after {taken:.3f} s")
    sx.set_limits(memory=None)


CHAIN_JOBS: dict[str, Callable[[sx.Model, Path], object]] = {
    "load": lambda _, path: sx.load(path),
    "check": lambda model, _: model.check(),
    "simplify": lambda model, _: model.simplify(),
    "convert": lambda model, _: model.convert(11),
    "save": lambda model, path: model.save(path.with_suffix(".copy")),
    "run": lambda model, _: sx.InferenceSession(model).run(None, {"x": np.ones((2, 2), np.float32)}),
}


def chain_cost(job: str, path: Path) -> tuple[float, float]:
    growth, model, start = watch_memory(), sx.load(path), time.process_time()
    CHAIN_JOBS[job](model, path)
    return time.process_time() - start, growth()


def chains(folder: Path) -> None:
    paths = [folder / f"{length}.onnx" for length in (10_000, 100_000)]
    for path in paths:
        sx.load(demands.chain(int(path.stem))).save(path)
    for job in CHAIN_JOBS:
        short, long = (np.median([alone(chain_cost, job, path) for _ in range(3)], axis=0) for path in paths)
        times = "{:.1f}x the time and {:.1f}x the memory".format(*long / short)
        print(f"To {job} 100,000 nodes takes {long[0]:.2f} s and {long[1]:.0f} MiB: {times} of 10,000")


def large(folder: Path) -> None:
    def weight(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).integers(1 << 62, size=(1 << 30) // 8)

    nodes = " ".join(f"y{k} = Gather(w{k}, at)" for k in range(3))
    small = {f"w{k}": np.zeros(1, np.int64) for k in range(3)}
    model = sx.load(
        parse(f"g (int64[n] at) => (int64[n] y0, int64[n] y1, int64[n] y2) {{ {nodes} }}", **small)
    )
    path = folder / "large.onnx"
    model.with_weights({f"w{k}": weight(k) for k in range(3)}).save(path)
    sx.load(path).simplify().convert(13).save(path)
    outputs = sx.load(path).run({"at": np.arange(0, 1 << 27, 3)})
    same = all(np.array_equal(outputs[f"y{k}"], weight(k)[::3]) for k in range(3))
    print(f"3 GiB that are saved, rewritten over themselves and run: {'the same' if same else 'DIFFERENT'}")


def threads(_: Path) -> None:
    session, jobs = sx.InferenceSession(load.mixed_model()), load.mixed_jobs(1000)
    expected = [load.outcome_of(session, job) for job in jobs]
    differing, peaks, growth = 0, [], watch_memory()
    with ThreadPoolExecutor(8) as pool:
        for _round in range(100):
            differing += sum(pool.map(lambda job, one: load.outcome_of(session, job) != one, jobs, expected))
            peaks.append(growth())
    print(f"Of 100,000 runs on eight threads, {differing} differ from one thread's")
    print(
        f"Memory has grown by {peaks[9]:.1f} MiB after 10,000 of them, and by {peaks[-1]:.1f} MiB after all"
    )


def main() -> None:
    parts = {part.__name__: part for part in (threads, limits, chains, large, damage)}
    parser = argparse.ArgumentParser("bench/run faults", description=__doc__)
    parser.add_argument("--suite", help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    for name in parser.parse_args().only or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
