"""Tracing ordinary Python: callables, control flow, views, names, refusals and verification."""

import collections
import dataclasses
import functools
import gc
import math
import runpy
import threading
from types import SimpleNamespace

import numpy
import numpy as np
import pytest
from numpy import asarray, float32
from numpy import zeros as blank
from numpy.linalg import norm

import sardonyx as sx
from judges import interface, operators, run_outside
from samples import EXAMPLES, normal, parse

from .judge import assert_exports
from .test_numpy_functions import leaves

TABLE = normal(10, 4)
SETTINGS = {"tables": [TABLE], "nested": SimpleNamespace(table=TABLE)}
IDS = [np.array([1, 5, 9]), np.array([0, 3, 3, 7, 2])]


def check(function, *cases, **options):
    """Each case is an array, or a tuple of them. The first is the sample."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases or (normal(3, 4), normal(7, 4))]
    model = sx.trace_numpy(function, *cases[0], **options)
    assert_exports(model, [(case, leaves(function(*map(np.copy, case)))) for case in cases])
    return model


def helper(ids, table=TABLE):
    return table[asarray(ids)] + blank((len(ids), 1), float32)


class Base:
    __slots__ = ("table",)

    def look_up(self, ids):
        return self.table[ids] / len(ids)


class Embedding(Base):
    scale = np.float32([1, 2, 3, 4])

    def __init__(self):
        self.table = TABLE

    @property
    def doubled(self):
        return self.table * 2

    def look_up(self, ids):
        return super().look_up(ids) * self.scale[ids % 4, None]

    def __call__(self, ids):
        return self.look_up(ids) + self.doubled[ids]


@dataclasses.dataclass(frozen=True)
class Frozen:
    table: np.ndarray

    def rows(self, ids):
        return self.table.dot(self.table[ids].T)


def closure():
    table = TABLE + 1
    return lambda ids: numpy.array([table[ids], table[::-1][ids]])


def importing(ids):
    import numpy as xp
    from numpy import ones

    return xp.float32(ids) + ones(len(ids))


@functools.cache
def cached(size):
    return np.linspace(0, 1, size)


def decorated(function):
    return functools.wraps(function)(lambda *args: np.asarray(function(*args)) + 1)


CALLABLES = {
    "function": helper,
    "partial": functools.partial(helper, table=TABLE * 2),
    "closure": closure(),
    "object": Embedding(),
    "method": Embedding().look_up,
    "dataclass": Frozen(TABLE).rows,
    "made inside": lambda ids: Embedding()(ids) + Frozen(TABLE).rows(ids).sum(),
    "containers": lambda ids: SETTINGS["tables"][0][ids] + SETTINGS["nested"].table[ids],
    "imports": importing,
    "cache": lambda ids: cached(10)[ids],
    "decorator": decorated(helper),
    "ufunc": np.negative,
    "library": lambda ids: functools.reduce(np.add, [ids, ids * 2]) + norm(ids),
    "seeded": lambda ids: np.random.default_rng(0).standard_normal(10)[ids],
    "labels": lambda ids: np.array(list("abcdefghij"))[ids],
    "types": lambda ids: ids.astype(float) * isinstance(ids, np.ndarray) * (type(len(ids)) is int),
}


@pytest.mark.parametrize("name", CALLABLES)
def test_callables(name):
    check(CALLABLES[name], *IDS)


def test_what_an_object_closes_at_its_end_stays_open(tmp_path):
    class Logged:
        def __init__(self, file):
            self.file, self.table = file, TABLE

        def __call__(self, ids):
            return self.table[ids]

        def __del__(self):
            self.file.close()

    logged = Logged((tmp_path / "log").open("w"))
    check(logged, *IDS)
    gc.collect()
    assert not logged.file.closed


def test_the_users_objects_and_other_threads_are_untouched():
    buffer, seen = np.zeros(4, np.float32), []
    report = lambda: seen.append(np.zeros)  # noqa: E731

    def function(x):
        thread = threading.Thread(target=report)
        thread.start()
        thread.join()
        buffer[:] = x[0]
        return x + buffer

    sx.trace_numpy(function, normal(3, 4), verify=False)
    assert not buffer.any()
    assert set(seen) == {np.zeros}


def test_a_scalar_is_not_changed_in_place_and_an_array_is():
    def function(x):
        total = first = x[0, 0]
        total += 1
        alias = x
        x *= 2
        return total, first, alias

    check(function)


def test_writes_are_seen_through_views_of_constants():
    def function(x):
        out = np.zeros((2, 4), np.float32)
        first, second = out
        first += x.sum(0)
        np.exp(x[0], out=second)
        for column in out.T:
            column -= column.mean()
        return out

    check(function)


def branching(x):
    if x.ndim != 2 or len(x) == 0:
        raise ValueError("no rows")
    if x.mean() > 5:
        return x[:2] / 10
    y = np.log(x) if (x > 0).all() else x
    for _ in range(3):
        if len(y) > 4 and y.max() > 1:
            break
        y = y * 2
    return y


def test_an_if_on_data_is_an_if():
    model = check(
        branching, normal(3, 4), normal(3, 4) + 9, abs(normal(6, 4)), normal(6, 4), normal(6, 4) / 99
    )
    assert "If" in operators(model)


def test_the_model_fails_where_the_function_raises():
    def function(x):
        if not (x < 9).all():
            raise AssertionError(f"too large: {x.max()}")
        return x + 1

    model = check(function)
    assert "If" not in operators(model)
    for run in model.run, functools.partial(run_outside, model):
        with pytest.raises(Exception, match="AssertionError: too large"):
            run({"x": normal(2, 4) + 20})
    with pytest.raises(sx.Error, match="singular"):
        sx.trace_numpy(np.linalg.inv, np.eye(2), dynamic_shapes=False)(np.ones((2, 2)))


def test_a_test_for_no_rows_holds_in_the_model():
    check(lambda x: x.mean(0) if len(x) else np.zeros(4, np.float32), normal(3, 4), normal(0, 4))


def test_cond_while_loop_and_scan():
    def function(x):
        scaled = sx.cond(x.max() > 5, lambda y: y / 10, lambda y: y[1:], x)
        state = sx.while_loop(
            lambda state: abs(state["y"]).max() < 100,
            lambda state: {"y": np.vstack([state["y"] * 3, x[:1]]), "turns": state["turns"] + 1},
            {"y": scaled, "turns": 0},
        )
        total, (running, signs) = sx.scan(
            lambda total, row: (total + row, (total, 1 if row[0] > 0 else -1)), x[0] * 0, x, reverse=True
        )
        return state["y"], state["turns"], total, running, signs

    model = check(function, normal(3, 4), normal(5, 4) + 9)
    assert {"If", "Loop", "Scan"} <= set(operators(model))
    total, running = sx.scan(lambda total, row: (total + row, total), 0, np.arange(4))
    assert (total, running.tolist()) == (6, [0, 0, 1, 3])


def test_a_model_is_inlined():
    inner = sx.load(parse("g (float[n, 4] a) => (float[n, 10] b) { b = MatMul(a, w) }", w=TABLE.T.copy()))
    model = check(lambda x: inner(x * 2).argmax(1) + np.arange(len(x)))
    assert interface(model) == [("x", ("batch", 4)), ("output", ("batch",))]


def test_names_and_axes():
    x, pair = normal(3, 4), collections.namedtuple("Pair", "low high")
    model = sx.trace_numpy(
        lambda x, y, w: {"sum": x + y + w, "x": x[1:], "range": pair(x.min(), y)}, x, x, x[0]
    )
    assert interface(model) == [
        *[("x", ("batch", 4)), ("y", ("batch", 4)), ("w", (4,))],
        *[
            ("sum", ("batch", 4)),
            ("x_out", ("batch - 1", 4)),
            ("range.low", ()),
            ("range.high", ("batch", 4)),
        ],
    ]
    options = {"input_names": ["a"], "output_names": ["b", "c"], "dynamic_shapes": ({0: "rows", -1: "time"},)}
    model = check(lambda x: [x.T, np.diff(x)], x, normal(2, 9), **options)
    assert interface(model) == [("a", ("rows", "time")), ("b", ("time", "rows")), ("c", ("rows", "time - 1"))]
    model = sx.trace_numpy(lambda rows, scale: rows["a"] * scale, {"a": x}, 0.5, dynamic_shapes=False)
    assert interface(model) == [("rows.a", (3, 4)), ("scale", ()), ("output", (3, 4))]
    assert model.outputs[0].dtype == np.float32


@pytest.mark.parametrize("opset", [11, 13, 17, 23])
def test_opsets(opset):
    model = check(lambda x: np.sort(np.exp(x) / np.exp(x).sum(0))[:, :2].reshape(len(x), 2, 1), opset=opset)
    assert model.opsets == {"": opset}


def normalise(x):
    norms = np.sqrt(np.square(x).sum(axis=1))
    norms[norms == 0] = 1
    return x / norms[:, None]


def filled(x):
    out = np.empty((len(x), 2), np.float32)
    out[:, 0], out[:, 1] = x.sum(1), x.mean(1)
    return out


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def test_graphs_are_small():
    x = normal(3, 4)
    assert operators(sx.trace_numpy(lambda A, B: (A + B, A - B), x, x)) == ["Add", "Sub"]
    assert len(operators(check(normalise))) <= 6
    assert operators(check(filled)) == ["ReduceSum", "ReduceMean", "Concat"]
    assert operators(check(lambda x: softmax(np.maximum(x @ TABLE.T + TABLE[:, 0], 0)))) == [
        "Gemm",
        "Relu",
        "Softmax",
    ]
    assert operators(check(lambda x: np.argsort(-x)[:, :2])) == ["Neg", "TopK"]


def test_the_values_of_a_sample_do_not_matter():
    models = [sx.trace_numpy(branching, sample) for sample in (np.zeros((3, 4), "f"), normal(5, 4) + 9)]
    assert models[0].SerializeToString() == models[1].SerializeToString()


def swallowing(x):
    try:
        return x * math.comb(len(x), 2)
    except Exception:
        return x


def growing_in_rank(x):
    while x.max() > 1:
        x = x[None] / 2
    return x


def maybe_a_view(x):
    y = x.T + 1
    flat = y.reshape(-1)
    flat[0] = 0
    return y


def writing_outside(x):
    return sx.cond(x.max() > 0, lambda: x.fill(0), lambda: None), x


REFUSED = {
    "must be known at export": lambda x: np.split(x, len(x)),
    "eig cannot be traced": lambda x: np.linalg.eig(x[:2, :2])[0],
    "random numbers": lambda x: x + np.random.normal(size=4),
    "used as a key": lambda x: hash(x.argmax()),
    "differ in type or rank": lambda x: x if x.max() > 0 else x[0],
    "cannot be broadcast": lambda x: x + np.ones(3),
    "math.comb": swallowing,
    "no one type and rank": growing_in_rank,
    "may share its memory": maybe_a_view,
    "from outside it": writing_outside,
    "is complex": np.fft.fft,
    "returns no array": lambda x: None,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(sx.ExportError, match=message):
        sx.trace_numpy(REFUSED[message], normal(3, 4), verify=False)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ np.linalg.eigh(x.T @ x).eigenvectors,
        lambda x: np.linalg.svd(x).Vh[-1],
        lambda x: np.linalg.eigh(x.T @ x)[1][:, 0] * np.linalg.eigh(x.T @ x + 1)[1][:, 0],
        lambda x: np.linalg.svd(x.reshape(-1, 2, 2)).U.prod(0),
        lambda x: sx.scan(lambda _, row: (_, np.linalg.svd(row.reshape(2, 2)).U), x[0], x)[1],
    ],
)
def test_results_that_show_the_sign_of_a_vector_are_refused(function):
    with pytest.raises(sx.ExportError, match=r"no fixed sign\n  at .*test_numpy_tracing.py"):
        sx.trace_numpy(function, normal(6, 4), verify=False)


def test_a_table_that_a_type_makes_can_be_indexed():
    def look_up(ids):
        table = np.float32(range(10))
        np.float32(table)[ids[0]] = -1
        return table[ids], np.int64([[1, 2]] * 10)[ids]

    check(look_up, *IDS)


def test_a_refusal_shows_the_users_line():
    with pytest.raises(sx.ExportError, match=r"test_numpy_tracing.py:\d+\n    .*\n  hint: "):
        sx.trace_numpy(lambda x: growing_in_rank(x) + 1, normal(3, 4))


def test_wrong_arguments():
    x = normal(3, 4)
    for message, samples, options in [
        ("unpack the samples", [(x, x)], {}),
        ("one dict for each sample", [x, x], {"dynamic_shapes": {0: "n"}}),
        ("has the sizes 3 and 4", [x, x], {"dynamic_shapes": ({0: "n"}, {1: "n"})}),
        ("needs 1 names", [x, x], {"output_names": ["a", "b"]}),
        ('named "a"', [x, x], {"output_names": ["a"]}),
        ("functools.partial", [x, "mode"], {}),
        ("from 7 to 29", [x, x], {"opset": 3}),
    ]:
        with pytest.raises(sx.InputError, match=message):
            sx.trace_numpy(lambda a, b: a + b, *samples, **options)


def test_a_function_that_raises_on_drawn_values_is_a_warning():
    with pytest.warns(UserWarning, match="not verified"):
        sx.trace_numpy(np.linalg.cholesky, np.zeros((5, 4, 4)))
    with pytest.warns(UserWarning, match="only at batch=4"):
        sx.trace_numpy(lambda x: x @ TABLE.T, TABLE[0])


def test_the_example_takes_pixels_and_gives_names():
    example = runpy.run_path(str(EXAMPLES / "trace_numpy.py"))
    images = np.repeat(example["read_picture"](), 2, 0)
    outputs = run_outside(example["build"](), {"images": images})
    expected = example["best_three"](example["CLASSIFIER"](example["prepare"](images)))
    assert outputs["names"].tolist() == expected["names"].tolist()
    assert outputs["names"][0, 0] == "seven"
    np.testing.assert_allclose(outputs["scores"], expected["scores"], atol=1e-5)
