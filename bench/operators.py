"""Race single operators against ONNX Runtime, to find slow paths. The worst come first.

Each engine has a process of its own, which is suspended while the other is timed. A case is left out if ONNX
Runtime has no kernel for it, or takes so little time that the call itself is measured. A burst of other load
on the machine can outlast a case, so the close cases race again in later heats, and the middle heat counts.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from operator_cases import Case, all_cases
from suite import Array

SLICE_SECONDS = 0.008
SHORTEST_MICROSECONDS = 20
HEATS = 3
CLEAR_LEAD = 1.5
RANDOM = {"Bernoulli", "Multinomial", "RandomNormalLike", "RandomUniformLike"}


def serve(name: str, threads: int, pipe: Connection) -> None:
    """A case's number asks for its outputs, or for the error that it gives. `None` asks for its time."""
    engine, cases = importlib.import_module(name), all_cases()
    options = engine.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    while True:
        if (number := pipe.recv()) is not None:
            case = cases[number]
            try:
                session = engine.InferenceSession(case.model(), options)
                pipe.send(session.run(None, case.feed))
            except Exception as error:
                pipe.send(str(error))
            continue
        times: list[float] = []
        while len(times) < 2 or sum(times) < SLICE_SECONDS:
            start = time.perf_counter()
            session.run(None, case.feed)
            times.append(time.perf_counter() - start)
        pipe.send(1e6 * median(times[1:]))


@dataclass
class Engine:
    pid: int
    pipe: Connection

    def ask(self, question: int | None) -> Any:
        os.kill(self.pid, signal.SIGCONT)
        self.pipe.send(question)
        answer = self.pipe.recv()
        os.kill(self.pid, signal.SIGSTOP)
        return answer


@contextlib.contextmanager
def started(name: str, threads: int) -> Iterator[Engine]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(name, threads, theirs))
    process.start()
    theirs.close()
    try:
        yield Engine(process.pid or 0, ours)
    finally:
        process.kill()


def agree(ours: Array, theirs: Array, case: Case) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype) or case.op in RANDOM:
        return (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if ours.dtype.kind != "f":
        # We round an interpolated integer, as the standard's reference does. ONNX Runtime truncates it.
        return bool(np.abs(ours.astype(np.int64) - theirs).max(initial=0) <= (case.op == "Resize"))
    share = 2e-3 if ours.dtype == np.float16 else 2e-4
    return np.allclose(ours, theirs, share, share * np.nanmax(np.abs(theirs), initial=0), equal_nan=True)


def heat(ours: Engine, peer: Engine, turns: int) -> tuple[float, float, float]:
    """The speed-up on the case that both engines have open, our time and the peer's."""
    slices = [(ours.ask(None), peer.ask(None)) for _ in range(turns)]
    mine, theirs = (median(column) for column in zip(*slices, strict=True))
    return median(theirs / mine for mine, theirs in slices), mine, theirs


def main() -> int:
    parser = argparse.ArgumentParser("bench/run operators", description=__doc__)
    parser.add_argument("--suite", help=argparse.SUPPRESS)
    parser.add_argument(
        "--only", default="", help="a regular expression that a case's description must contain"
    )
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--turns", type=int, default=3, help="slices for each engine")
    args = parser.parse_args()
    cases, wrong = dict(enumerate(all_cases())), []
    heats: dict[int, list[tuple[float, float, float]]] = {}
    with started("sardonyx", args.threads) as ours, started("onnxruntime", args.threads) as peer:
        for number, case in cases.items():
            if not re.search(args.only, str(case)) or isinstance(expected := peer.ask(number), str):
                continue
            got = ours.ask(number)
            if isinstance(got, str) or not all(
                agree(*pair, case) for pair in zip(got, expected, strict=True)
            ):
                wrong.append(f"{case}: {got if isinstance(got, str) else 'the results differ'}")
            else:
                heats[number] = [heat(ours, peer, args.turns)]
        for number in [number for number, [(ratio, _, _)] in heats.items() if ratio < CLEAR_LEAD] * (
            HEATS - 1
        ):
            for engine in ours, peer:
                engine.ask(number)
            heats[number].append(heat(ours, peer, args.turns))

    rows = [(*sorted(figures)[len(figures) // 2], str(cases[number])) for number, figures in heats.items()]
    rows = [row for row in rows if row[2] > SHORTEST_MICROSECONDS]
    print(f"{'speed-up':>8}{'ours, µs':>10}{'theirs':>10}  case")
    for ratio, mine, theirs, name in sorted(rows):
        print(f"{ratio:7.2f}x{mine:10.0f}{theirs:10.0f}  {name}")
    if ratios := [row[0] for row in rows]:
        ahead, mean = sum(ratio >= 1 for ratio in ratios) / len(ratios), geometric_mean(ratios)
        print(f"\n{len(rows)} cases: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x", end=", ")
        print(f"{ahead:.1%} at 1x or more")
    print(*(f"WRONG {line}" for line in wrong), sep="\n")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
