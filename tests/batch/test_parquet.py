"""Parquet in and out, against pyarrow."""

import datetime
import decimal
import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samples import NUMPY_TYPES, assert_same, damaged, identity, normal, parse, saved, written


def stored(options=None, **columns):
    pq.write_table(pa.table(columns), "in.parquet", **options or {})
    return "in.parquet"


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_every_compression_is_read_across_row_groups_and_pages(command, compression):
    x, names = normal(5000), [f"name {row % 7}" for row in range(5000)]
    options = {"compression": compression, "row_group_size": 1700, "data_page_size": 500}
    stored(options=options, x=pa.array(x, mask=x > 1), name=pa.array(names).dictionary_encode())
    command(
        "run", saved(identity(name=(object, ["n", 1]), x=("f4", ["n"]))), "in.parquet", "-o", "out.parquet"
    )
    results = pq.read_table("out.parquet")
    assert results["name_out"].to_pylist() == [[name] for name in names]
    assert_same(results["x_out"].to_numpy(), np.where(x > 1, np.float32("nan"), x))


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMPY_TYPES if dtype.kind != "c"], ids=str)
def test_every_type_goes_in_and_out(command, dtype):
    limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype) if dtype.kind == "f" else None
    x = np.array([limits.min, 1, limits.max] if limits else [True, False, True], dtype)
    command("run", saved(identity(x=(dtype, ["n"]))), stored(x=x), "-o", "out.parquet")
    assert_same(pq.read_table("out.parquet")["x_out"].to_numpy(), x.astype("f4") if dtype == "f2" else x)


def test_lists_fill_axes_and_axes_become_lists(command, read):
    x = normal(40, 2, 3)
    nested, flat = x.tolist(), pa.FixedSizeListArray.from_arrays(x.ravel(), 6)
    for column in nested, flat:
        stored(features=column)
        command("run", saved(identity(x=("f4", ["n", 2, 3]))), "in.parquet", "-o", "out.parquet")
        assert pq.read_table("out.parquet")["x_out"].to_pylist() == nested
    assert_same(read({"x": ("f4", ["n", 2, 3])}, stored(x=nested))["x"], x)


def test_a_null_is_named_where_no_nan_can_stand_for_it(command):
    model = saved(identity(x=("i8", ["n", "k"])))
    stored(x=[[1, 2], None, [3], [4, None], []], id=list("abcde"))
    outcome = command("run", model, "in.parquet", "--keep", "id", "--skip-errors", "--json", status=1)
    rows = [json.loads(line) for line in outcome.out.splitlines()]
    assert rows == [{"id": "a", "x_out": [1, 2]}, {"id": "c", "x_out": [3]}, {"id": "e", "x_out": []}]
    assert 'row 2, column "x": the value is missing' in outcome.err
    assert 'row 4, column "x": element [1]: the value is missing' in outcome.err


def test_kept_columns_keep_their_types_and_nulls(command):
    moment = datetime.datetime(2024, 2, 29, 13, 5, 7, 250_000, datetime.UTC)
    kept = {
        "big": (pa.uint64(), 2**64 - 1, 2**64 - 1),
        "price": (pa.decimal128(20, 2), decimal.Decimal("-0.05"), "-0.05"),
        "day": (pa.date32(), moment.date(), "2024-02-29"),
        "when": (pa.timestamp("us", "UTC"), moment, "2024-02-29T13:05:07.250Z"),
        "time": (pa.time64("us"), moment.time(), "13:05:07.250"),
        "key": (pa.uuid(), uuid.UUID(int=5).bytes, str(uuid.UUID(int=5))),
        "blob": (pa.binary(), b"\xff\x00", "0xff00"),
        "tags": (pa.list_(pa.list_(pa.string())), [["a", None], [], None], [["a", None], [], None]),
    }
    stored(
        x=[1, 2, 3], **{name: pa.array([None, value, None], kind) for name, (kind, value, _) in kept.items()}
    )
    run = "run", saved(identity(x=("i8", ["n"]))), "in.parquet", *(f"--keep={name}" for name in kept)
    command(*run, "--batch-size", 2, "-o", "out.parquet")
    assert pq.read_table("out.parquet", columns=list(kept)).equals(
        pq.read_table("in.parquet", columns=list(kept))
    )
    rows = [json.loads(line) for line in command(*run, "--json").out.splitlines()]
    assert rows[1] == {name: shown for name, (_, _, shown) in kept.items()} | {"x_out": 2}
    assert rows[2] == dict.fromkeys(kept) | {"x_out": 3}


def test_the_index_of_a_data_frame_is_no_feature(command, read):
    x = normal(6, 3)
    pd.DataFrame(x, index=pd.Index([9, 4, 7, 1, 0, 3], name="id"), columns=list("abc")).to_parquet(
        "in.parquet"
    )
    assert_same(read({"x": ("f4", ["n", "k"])}, "in.parquet")["x"], x)
    command("run", "model.onnx", "in.parquet", "--keep", "id", "-o", "out.csv")
    assert list(pd.read_csv("out.csv")["id"]) == [9, 4, 7, 1, 0, 3]


def test_a_struct_is_refused_only_if_it_is_needed(command):
    stored(x=[1.0], point=[{"a": 1, "b": 2}])
    assert command("run", saved(identity(x=("f4", ["n"]))), "in.parquet", "-o", "-").out == "x_out\n1.0\n"
    assert "structs or maps" in command("run", "model.onnx", "in.parquet", "--keep", "point", status=1).err


def test_a_damaged_file_gives_an_error(command):
    stored(options={"compression": "none"}, x=[[1.0, None], [2.0, 3.0]] * 9, name=["a", None] * 9)
    saved(parse("g (float[n, k] x) => (float[n, k] y) { y = Neg(x) }"))
    for contents in damaged(Path("in.parquet").read_bytes(), 300):
        outcome = command(
            "run",
            "model.onnx",
            written("bad.parquet", contents),
            "--keep",
            "name",
            "-o",
            "out.parquet",
            status=None,
        )
        assert outcome.status == 0 or "bad.parquet" in outcome.err or "out.parquet" in outcome.err
