"""Models on Dask's arrays and dataframes, in this process and on a cluster."""

import os
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import sardonyx as sx
from samples import dense, normal, parse
from sardonyx.dask import map_blocks, map_partitions

X = normal(50, 4)


def test_blocks_of_an_array():
    model, w = dense()
    y = map_blocks(model, da.from_array(X.astype(np.float64), chunks=(7, 2)))
    assert (y.shape, y.dtype, y.chunks[0]) == ((50, 3), np.float32, (7,) * 7 + (1,))
    np.testing.assert_allclose(y.compute(), np.maximum(X @ w, 0), atol=1e-6)


def test_several_inputs_and_outputs():
    graph = (
        "g (float[n, t] a, float[n] b) => (float[n, m] y, float total) { s = Add(b, b) "
        "y = Concat<axis = 1>(a, a) total = ReduceSum<keepdims = 0>(s) }"
    )
    inputs = {"b": da.from_array(X[:, 0], chunks=20), "a": da.from_array(X, chunks=(15, 4))}
    outputs = map_blocks(parse(graph), inputs, ["y", "s"])
    assert outputs["y"].shape == (50, 8)
    np.testing.assert_array_equal(outputs["y"], np.hstack([X, X]))
    np.testing.assert_array_equal(outputs["s"], 2 * X[:, 0])
    with pytest.raises(sx.InputError, match="tensor with rows"):
        map_blocks(parse(graph), inputs, "total")
    with pytest.raises(sx.InputError, match="is given"):
        map_blocks(parse(graph), inputs["a"])


def test_an_output_without_a_row_for_each_row_is_refused():
    model = parse("g (float[n, 4] x) => (float[m, 4] y) { y = Concat<axis = 0>(x, x) }")
    with pytest.raises(sx.InputError, match=r"shape \(20, 4\) for 10 rows"):
        map_blocks(model, da.from_array(X, chunks=10)).compute()


def test_partitions_of_a_dataframe():
    rows, labels = load_iris(return_X_y=True, as_frame=True)
    classifier = LogisticRegression(max_iter=500).fit(rows.to_numpy(), labels)
    model, frame = to_onnx(classifier, rows.to_numpy(np.float32)), dd.from_pandas(rows, npartitions=5)
    got = map_partitions(model, frame.map_partitions(lambda part: part[part.index >= 40])).compute()
    assert list(got.columns) == ["output_label", *(f"output_probability_{label}" for label in range(3))]
    assert list(got.index) == list(range(40, 150))
    np.testing.assert_allclose(got.iloc[:, 1:], classifier.predict_proba(rows.to_numpy()[40:]), atol=1e-5)


def test_inputs_take_the_columns_of_their_names():
    graph = (
        "g (string[n] name, int64[n, 1] age) => (string[n] echo, int64[n, 1] twice) { "
        "echo = Identity(name) twice = Add(age, age) }"
    )
    frame = dd.from_pandas(
        pd.DataFrame({"age": [3, 4], "other": [0.5, 1], "name": ["a", "b"]}), npartitions=2
    )
    assert map_partitions(parse(graph), frame).compute().to_dict("list") == {
        "echo": ["a", "b"],
        "twice": [6, 8],
    }


def test_a_cluster_opens_one_session_in_each_worker_and_survives_the_loss_of_one(tmp_path):
    def note(kind):
        with (tmp_path / kind).open("a") as log:
            print(os.getpid(), file=log)

    def infer(port):
        note("sessions")
        return port.dtype, port.shape

    def double(x):
        note("runs")
        if x[0, 0] == X[30, 0] and not (tmp_path / "ended").exists():
            note("ended")
            os._exit(1)
        return 2 * x

    model, options = (
        parse("g (float[n, 4] x) => (float[n, 4] y) { y = acme.Double(x) }", '"" : 21, "acme" : 1'),
        sx.SessionOptions(),
    )
    options.register_custom_operator("acme", "Double", double, infer)
    local = partial(
        LocalCluster, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path), silence_logs=50
    )
    with local(n_workers=2, threads_per_worker=2) as cluster, Client(cluster):
        y = map_blocks(model, da.from_array(X, chunks=(2, 4)), options=options).compute()
    np.testing.assert_array_equal(y, 2 * X)
    sessions, runs, ended = ((tmp_path / kind).read_text().split() for kind in ("sessions", "runs", "ended"))
    assert (len(ended), len(runs) > 25) == (1, True)
    assert len(sessions) == len(set(sessions)) >= 2
    assert set(runs) <= set(sessions)
