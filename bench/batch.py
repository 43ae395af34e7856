"""`sardonyx run` on photos and large tables, beside scripts that use Pillow or pandas with ONNX Runtime."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.datasets import make_classification

from suite import build_missing

OURS = [sys.executable, "-m", "sardonyx", "run"]
THEIRS = [sys.executable, str(Path(__file__).with_name("usual_scripts.py"))]
MILLION = 1_000_000


@dataclass
class Cost:
    seconds: float
    mebibytes: float


def cost(*command: str | Path) -> Cost:
    """The peak is read while the process lives, since a child's own count starts at its parent's size."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while True:
            try:
                process.wait(0.05)
                break
            except subprocess.TimeoutExpired:
                lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        assert process.stderr
        assert process.returncode == 0, process.stderr.read()
    return Cost(time.perf_counter() - start, peak / 1024)


def race(title: str, ours: list[str | Path], theirs: list[str | Path], heats: int) -> None:
    pairs = [(cost(*OURS, *ours), cost(*THEIRS, *theirs)) for _ in range(heats)]
    own, peer = sorted(pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)[heats // 2]
    print(
        f"{title}: {own.seconds:.1f} s in {own.mebibytes:.0f} MiB, against {peer.seconds:.1f} s in"
        f" {peer.mebibytes:.0f} MiB: {peer.seconds / own.seconds:.2f}x",
        flush=True,
    )


def photos(model: Path, folder: Path, work: Path, heats: int) -> None:
    ours, theirs = work / "ours.csv", work / "theirs.csv"
    flags = ["--resize", "256", "--normalize", "imagenet", "--top", "5"]
    race("Photos", [model, folder, *flags, "-o", ours], ["photos", model, folder, theirs], heats)
    expected = pd.read_csv(theirs, index_col="file")
    same = (pd.read_csv(ours, index_col="file").loc[expected.index, expected.columns] == expected).all(axis=1)
    print(
        f"  {same.sum():,} of {len(same):,} have the same five classes in the same order", *same.index[~same]
    )


def write_table(path: Path, millions: int) -> None:
    """Rows like those that the forest was fitted on, with six decimals."""
    rows, _ = make_classification(15000, 30, n_informative=12, n_classes=3, random_state=0)
    generator = np.random.default_rng(0)
    schema = pa.schema([("id", pa.int64()), *((f"f{column}", pa.float64()) for column in range(30))])
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, schema) as file:
        for first in range(0, millions * MILLION, MILLION):
            values = generator.choice(rows, MILLION) + generator.normal(0, 0.3, (MILLION, 30))
            file.write_table(pa.table([np.arange(first, first + MILLION), *values.round(6).T], schema))


def tables(model: Path, work: Path, heats: int) -> None:
    for extension, read in [("csv", pd.read_csv), ("parquet", pd.read_parquet)]:
        rows, ours, theirs = (work / f"{name}.{extension}" for name in ("rows", "ours", "theirs"))
        for millions in 1, 10:
            write_table(rows, millions)
            os.sync()
            title = f"{millions} million rows of {extension}"
            race(title, [model, rows, "--keep", "id", "-o", ours], ["table", model, rows, theirs], heats)
        got, expected = read(ours), read(theirs).to_numpy()
        scores = (
            got.iloc[:, 2:].to_numpy()
            if extension == "csv"
            else np.concatenate(got["probabilities"]).reshape(-1, 3)
        )
        assert (got["id"] == expected[:, 0]).all()
        error, labels = np.abs(scores - expected[:, 2:]).max(), (got["label"] != expected[:, 1]).sum()
        print(f"  Probabilities differ by at most {error:.1g}, and {labels} labels differ")
        rows.unlink()


def main() -> None:
    parser = argparse.ArgumentParser("bench/run batch", description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?", help="a folder of JPEG files")
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("--heats", type=int, default=3, help="how often each race is run; the median counts")
    parser.add_argument("--no-tables", action="store_true", help="they need 4 GB of disk and 10 GB of memory")
    arguments = parser.parse_args()
    build_missing(arguments.suite, ["resnet50", "random_forest"])
    with tempfile.TemporaryDirectory() as work:
        if arguments.photos:
            photos(arguments.suite / "resnet50/model.onnx", arguments.photos, Path(work), arguments.heats)
        if not arguments.no_tables:
            tables(arguments.suite / "random_forest/model.onnx", Path(work), arguments.heats)


if __name__ == "__main__":
    main()
