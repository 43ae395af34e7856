"""Simplify each model beside onnxslim, from file to file, and measure the memory that composing takes.

Each job runs in a fresh process, and its time leaves out the imports.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import sardonyx as sx
from contestant import alone, watch_memory
from race import some_of
from suite import ALLOWED_ERROR, SUITE, build_missing, error, read_timed_set


def simplify(source: Path, target: Path) -> float:
    start = time.perf_counter()
    sx.load(source).simplify().save(target)
    return time.perf_counter() - start


def slim(source: Path, target: Path) -> float:
    import onnxslim

    start = time.perf_counter()
    onnx.save(onnxslim.slim(str(source)), target)
    return time.perf_counter() - start


def compose_with_head(source: Path, target: Path) -> float:
    """Returns how many MiB the peak of memory grew."""
    growth, decoder, head = watch_memory(), sx.load(source), sx.Builder()
    logits = head.input("logits", np.float32, decoder.outputs[0].shape or ())
    head.output("token", head.ArgMax(logits, axis=-1, keepdims=0))
    sx.compose(decoder, head.build()).save(target)
    return growth()


def count_nodes(path: Path) -> int:
    return sum(1 for _ in sx.load(path).graph.all_nodes())


def compare(folder: Path, scratch: Path) -> dict[str, Any]:
    source, ours, theirs = folder / "model.onnx", scratch / "ours.onnx", scratch / "theirs.onnx"
    seconds = alone(simplify, source, ours), alone(slim, source, theirs)
    feed, expected = read_timed_set(folder)
    is_right = error(list(sx.load(ours).run(feed).values()), expected) <= ALLOWED_ERROR[folder.name]
    return {"nodes": [*map(count_nodes, (source, ours, theirs))], "seconds": seconds, "is_right": is_right}


def main() -> int:
    parser = argparse.ArgumentParser("bench/run rewrite", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("--models", type=some_of(ALLOWED_ERROR), default=SUITE)
    args = parser.parse_args()
    build_missing(args.suite, args.models)

    print(f"{'model':17}{'nodes':>7}{'ours':>7}{'onnxslim':>10}{'ours, s':>10}{'onnxslim, s':>13}")
    rows, scratch = [], Path(tempfile.mkdtemp())
    try:
        for name in args.models:
            rows.append(row := compare(args.suite / name, scratch))
            figures = "{:7}{:7}{:10}{:10.2f}{:13.2f}".format(*row["nodes"], *row["seconds"])
            print(f"{name:17}{figures}{'' if row['is_right'] else '  WRONG'}", flush=True)
        ours, theirs = (sum(row["seconds"][side] for row in rows) for side in (0, 1))
        most = max(row["nodes"][1] / row["nodes"][2] for row in rows)
        print(f"\nAs a multiple of onnxslim's: {ours / theirs:.2f}x the time, at most {most:.2f}x the nodes")
        if "smollm2_decode" in args.models:
            mib = alone(compose_with_head, args.suite / "smollm2_decode/model.onnx", scratch / "ours.onnx")
            print(f"Composing smollm2_decode with a head, and saving it, takes {mib:.0f} MiB")
    finally:
        shutil.rmtree(scratch)
    return int(not all(row["is_right"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
