"""Time sardonyx beside other engines, through their Python packages, building the models if need be.

A machine's speed can drift by tens of percent within a minute, and two processes of one program can differ as
much. So each engine gets a fresh process for each heat, the engines take turns in short slices while the
others are suspended, and a speed-up is the median of the ratios of neighbouring slices. Name one engine twice
to see the noise that remains. The first engine counts only where its result is right.
"""

import argparse
import contextlib
import json
import signal
import subprocess
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from contestant import ENGINES
from suite import ALLOWED_ERROR, OTHERS, SUITE, WIDE, build_missing

HERE = Path(__file__).parent


class Contestant:
    """One engine's process, which is suspended except while it is asked something."""

    def __init__(self, engine: str, folder: Path, threads: int) -> None:
        command = [sys.executable, str(HERE / "contestant.py"), engine, str(folder), str(threads)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        self.slices: list[float] = []
        self.figures: dict[str, float] | None = self._answer()

    def _answer(self) -> Any:
        line = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line) if line else None

    def time_slice(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        if (milliseconds := self._answer()) is None:
            self.figures = None
        self.slices.append(milliseconds)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Result:
    """One engine on one model, over all heats."""

    slices: list[float]
    first_ms: float
    mib: float
    error: float

    def against(self, peer: "Result") -> dict[str, float]:
        return {
            "speed": median(theirs / ours for ours, theirs in zip(self.slices, peer.slices, strict=True)),
            "time to the first result": self.first_ms / peer.first_ms,
            "peak memory": max(self.mib, 1) / max(peer.mib, 1),
        }


def heat(folder: Path, args: argparse.Namespace) -> list[Contestant]:
    with contextlib.ExitStack() as stack:
        started = (contextlib.closing(Contestant(engine, folder, args.threads)) for engine in args.engines)
        contestants = [stack.enter_context(contestant) for contestant in started]
        for turn in range(args.turns):
            for contestant in contestants[:: -1 if turn % 2 else 1]:
                if contestant.figures:
                    contestant.time_slice()
    return contestants


def combine(heats: tuple[Contestant, ...]) -> Result | None:
    figures = [contestant.figures for contestant in heats if contestant.figures]
    if len(figures) < len(heats):
        return None
    slices = [milliseconds for contestant in heats for milliseconds in contestant.slices]
    return Result(slices, **{key: median(each[key] for each in figures) for key in figures[0]})


def race(folder: Path, args: argparse.Namespace) -> list[dict[str, float] | None] | None:
    """Print a row for each engine. Return the first one's ratios to the others, if its result is right."""
    results = list(map(combine, zip(*(heat(folder, args) for _ in range(args.heats)), strict=True)))
    allowed = ALLOWED_ERROR[folder.name]
    ours = results[0] if results[0] and results[0].error <= allowed else None
    ratios = [ours.against(peer) if ours and peer else None for peer in results[1:]]
    for engine, result, ratio in zip(args.engines, results, [None, *ratios], strict=True):
        row = f"{folder.name:19}{engine:12}"
        if result:
            row += f"{median(result.slices):11.4f}{result.first_ms:10.1f}{result.mib:7.0f}{result.error:8.0e}"
            row += f"{ratio['speed']:9.2f}x" if ratio else ""
            row += "" if result.error <= allowed else "  WRONG"
        print(row if result else f"{row}does not run it", flush=True)
    return ratios if ours else None


def summarise(peer: str, ratios: dict[str, dict[str, float]]) -> None:
    print(f"\nAs a multiple of {peer}'s, on {len(ratios)} models")
    for measure in next(iter(ratios.values()), {}):
        figures = {name: ratio[measure] for name, ratio in ratios.items()}
        worst = (min if measure == "speed" else max)(figures, key=figures.__getitem__)
        mean = geometric_mean(figures.values())
        print(f"  {measure}: geometric mean {mean:.2f}x, worst {figures[worst]:.2f}x ({worst})")


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(names := text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return names

    return parse


def main() -> int:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("--engines", type=some_of(ENGINES), default=list(ENGINES), help="default: all three")
    parser.add_argument("--models", type=some_of(ALLOWED_ERROR), default=SUITE)
    parser.add_argument("--others", dest="models", action="store_const", const=OTHERS, help="ten other kinds")
    parser.add_argument("--wide", dest="models", action="store_const", const=WIDE, help="the wide set")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--heats", type=int, default=4, help="fresh processes for each engine")
    parser.add_argument("--turns", type=int, default=4, help="slices in each heat")
    args = parser.parse_args()
    build_missing(args.suite, args.models)

    print(f"{'model':19}{'engine':12}{'run, ms':>11}{'first, ms':>10}{'MiB':>7}{'error':>8}{'speed-up':>10}")
    right = {name: ratios for name in args.models if (ratios := race(args.suite / name, args)) is not None}
    print(f"\n{args.engines[0]} is right on {len(right)} of {len(args.models)} models")
    for place, peer in enumerate(args.engines[1:]):
        summarise(peer, {name: ratio for name, ratios in right.items() if (ratio := ratios[place])})
    return int(len(right) < len(args.models))


if __name__ == "__main__":
    sys.exit(main())
