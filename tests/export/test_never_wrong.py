"""What a trace cannot see is captured, checked in the graph or refused. Python itself gives the values."""

import datetime
import functools
import itertools
import math
import random
import time
import uuid

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import sardonyx as sx
from judges import run_outside
from samples import normal

from .judge import assert_exports
from .test_numpy_functions import leaves

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

THIS_LINE = r"\n  at .*test_never_wrong.py:\d+"
A, B = np.array([0.5, -1.0, 2.0]), np.array([3.0, 1.0, 2.0])


def hit_rate(hits, misses):
    try:
        return int(hits.sum()) / int(hits.sum() + misses.sum())
    except ZeroDivisionError:
        return 0.0


def safe_root(x):
    try:
        return math.sqrt(x[0]) + x[int(x[1])]
    except (ValueError, IndexError):
        return -1.0


def matched(x, flag):
    match flag:
        case True:
            return -x
    return x


def welch_t(a, b):
    return (a.mean() - b.mean()) / np.sqrt(a.var() / len(a) + b.var() / len(b))


def whole_product(counts):
    return math.sqrt(int(counts[0]) * int(counts[1]))


def caught(action, x):
    try:
        return action(x)
    except (OverflowError, ValueError):
        return action(np.ones(3)) - 1


def stored(x):
    small, large = np.zeros(1, np.uint8), np.zeros(1, int)
    small[0], large[0] = int(x[0]), x[1]
    return small + large


def clamped(x):
    top = x.max()
    if top > 200:
        top = 200
    return int(top + 100)


def thinned(x):
    keep = np.ones(len(x), bool)
    for i in (i for i in range(len(x)) if keep[i]):
        keep[i + 1 :] &= x[i, 0] < 1
    return keep


def logged_test(x):
    seen = []
    return any(seen.append(row) or row[0] > 0 for row in x), len(seen)


def rest_after_any(x):
    rows = iter(x)
    return any(row[0] > 0 for row in rows), sum(row[0] for row in rows)


def doubled_unless_large(x):
    y = x if x.max() > 9 else x * 2
    return x + 1 if y is x else y


def buffered(x):
    flags = bytearray(1)
    if x.sum() > 0:
        flags[0] = 1
    return x + flags[0]


# A function, its samples, and inputs that take a turn which the samples do not.
CAPTURED = {
    "division by zero": (hit_rate, (B, B), (B * 0, B * 0)),
    "domain error": (safe_root, (B,), (-B,)),
    "index error": (safe_root, (B,), (B * 9,)),
    "is": (lambda x, flag: -x if flag is True else x, (A, False), (A, True)),
    "case": (matched, (A, False), (A, True)),
    "overflow": (functools.partial(caught, lambda x: float(x[0]) ** 400), (A,), (B * 9,)),
    "a negative byte": (functools.partial(caught, stored), (B,), (B * [-1, 1, 1],)),
    "NaN in integers": (functools.partial(caught, stored), (B,), (B * [1, np.nan, 1],)),
    "negative count": (functools.partial(caught, lambda x: np.bincount(x.astype(int)).sum()), (B,), (-B,)),
    "order of a dict": (
        lambda x: np.array([*({1: 1.0, 2: 2.0} if x[0] < 1 else {2: 2.0, 1: 1.0}).values()]),
        (A,),
        (B,),
    ),
    "truth or zero": (lambda x: int((x[0] > 1 or 0) + (x[2] > 1 or 0)), (A,), (B,)),
    "cube root": (lambda x: np.cbrt(x).astype(int), (A,), (np.array([64.0, 1000, 0, -27]),)),
    "cycle": (
        lambda x: np.array([v * k for v, k in zip(x, itertools.cycle([1, -1]))]),
        (A,),
        (np.arange(5.0),),
    ),
    "size in a tuple": (lambda x: x * (len(x) in (1, 2)), (A,), (A[:2],)),
    "size as a key": (lambda x: x * {1: 5.0, 2: 7.0}.get(len(x), 0.0), (A,), (A[:2],)),
    "shape compared": (lambda x: -x if x.shape == (1,) else x, (A,), (A[:1],)),
    "round": (lambda x: (round(float(x[0]), 2), round(x[1])), (A,), (np.array([2.675, 2.5]),)),
    "max past a NaN": (lambda x: max(x) - min(x), (A,), (np.array([1, np.nan, 3]),)),
    "max of a first NaN": (lambda x: (max(x[0], 0), max(0.0, x[0])), (A,), (A * np.nan,)),
    "guard for no rows": (lambda x: x.sum() / max(len(x), 1), (A,), (A[:0],)),
    "adding zero": (lambda re, im: np.angle(re + 1j * -im), (B, B), (-B, B * 0)),
    "small sigmoid": (lambda x: np.log(scipy.special.expit(x)), (normal(4),), (np.float32([-17, -30]),)),
    "transposed times a vector": (lambda X, y: X.T @ y, (normal(9, 3), normal(9)), (normal(4, 3), normal(4))),
    "cov": (lambda x: np.cov(x, rowvar=False), (normal(9, 3),), (normal(5, 3),)),
}


@pytest.mark.parametrize("name", CAPTURED)
def test_captured(name):
    function, samples, inputs = CAPTURED[name]
    assert_exports(sx.trace_numpy(function, *samples), [(inputs, leaves(function(*inputs)))])


def assert_fails(model, inputs, message):
    feed = {port.name: np.asarray(x) for port, x in zip(model.inputs, inputs, strict=True)}
    for run in model.run, functools.partial(run_outside, model):
        with pytest.raises(Exception, match=message):
            run(feed)


CHECKED = {
    "must agree on batch": (welch_t, (A, B), (A, np.arange(9.0))),
    "Python number or a NumPy scalar": (clamped, (np.uint8([1, 2]),), (np.uint8([255]),)),
    "64 bits": (whole_product, (np.array([3, 4]),), (np.array([5 * 10**9] * 2),)),
    "does not cover|squeeze": (lambda x: np.squeeze(x).sum(0), (normal(3, 2),), (normal(1, 2),)),
    "order of a set": (lambda x: np.array([*set(x)]), (np.array([2, 1]),), (np.array([8, 1]),)),
}


@pytest.mark.parametrize("message", CHECKED)
def test_assumptions_are_checked_in_the_graph(message):
    function, samples, inputs = CHECKED[message]
    assert_fails(sx.trace_numpy(function, *samples), inputs, message)


class Peak:
    def __init__(self):
        self.peak, self.log, self.last = np.float64(10), [], np.zeros(2)

    def normalise(self, x):
        self.peak = np.maximum(self.peak, abs(x).max())
        return x / self.peak

    def monitor(self, x):
        self.log.append("called")
        self.last[:] = x.sum()
        return 2 * x


def first_component(x):
    return x[:, 0] if len(x) < 10 else x @ np.linalg.svd(x, full_matrices=False)[2][0]


COUNTER = itertools.count()
REFUSED = [
    ("text", lambda x: x * len(f"{x[0, 0]:.2f}")),
    ("text", lambda x: x * float(str(x[0, 0]))),
    ("text", lambda x: -x if str(len(x)) == "1" else x),
    ("time", lambda x: x + time.time()),
    ("time", lambda x: x + datetime.date.today().day),
    ("time", lambda x: x + np.datetime64("now").astype(int)),
    ("random", lambda x: x[::-1] if random.random() < 0.1 else x),
    ("random", lambda x: x + np.random.default_rng().random()),
    ("random", lambda x: x + uuid.uuid4().int % 2),
    ("moves on", lambda x: x + next(COUNTER)),
    ("its consumer changes", thinned),
    ("changes something outside it", logged_test),
    ("shared with a generator", rest_after_any),
    ("zipped with itself", lambda x: np.array([a + b for a, b in zip(*[iter(x)] * 2, strict=False)])),
    ("the same array", doubled_unless_large),
    ("write to this bytearray", buffered),
    ("no fixed sign", first_component),
    ("under a computed array's mask", lambda x: (np.ma.masked_less(x, 0) * 2).data),
]


@pytest.mark.parametrize(("message", "function"), REFUSED)
def test_refused_with_the_users_line(message, function):
    with pytest.raises(sx.ExportError, match=f"{message}.*{THIS_LINE}"):
        sx.trace_numpy(function, normal(5, 3), verify=False)


def test_state_that_reaches_a_result_is_refused():
    with pytest.raises(sx.ExportError, match=f"its next call depends on{THIS_LINE}"):
        sx.trace_numpy(Peak().normalise, A, verify=False)


def test_verification_leaves_objects_alone():
    watched = Peak()
    sx.trace_numpy(watched.monitor, A)
    assert (watched.log, watched.last.tolist()) == ([], [0, 0])


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x * 2,
        lambda x: x.at[0, 0].mul(2),
        lambda x: x if x.shape[0] > 1 else x * 2,
        lambda x: x if x.shape[0] > 0 else jnp.zeros((1, 1000)),
    ],
)
def test_verification_finds_tiny_and_rare_differences(fault):
    def function(x):
        return 1e-7 * (x if isinstance(x, jax.core.Tracer) else fault(x))

    with pytest.raises(sx.ExportError, match="differs from the function"):
        sx.trace_jax(function, abs(normal(4, 1000)) + 1)


@pytest.mark.parametrize("opset", [9, 11, 12])
def test_float64_at_an_early_opset(opset):
    function = lambda a, b: (np.arctan2(a, b), a.clip(0, 1))  # noqa: E731
    assert_exports(sx.trace_numpy(function, A, B, opset=opset), [((-B, A), function(-B, A))])


def test_a_pool_in_jax_keeps_nan():
    def pooled(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 1), (1, 2, 1), "VALID")

    x = np.float32([1, np.nan, np.nan, 2, 3, 4]).reshape(1, 6, 1)
    assert_exports(sx.trace_jax(pooled, normal(2, 6, 1)), [([x], [pooled(x)])])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.shape[0] == 1 else x - x.mean(0),
        lambda x: x if x.shape[0] in (1, 9) else x - x.mean(0),
        lambda x: x if np.array_equal(x.shape, [1, 2]) else x - x.mean(0),
        lambda x: x if x.shape == (1, 2) else x - x.mean(0),
    ],
)
def test_what_jax_assumes_of_a_size_is_checked(function):
    assert_fails(sx.trace_jax(function, normal(4, 2)), [normal(1, 2)], "needs batch != 1")


def test_a_size_that_jax_code_looks_up_is_refused():
    with pytest.raises(sx.ExportError, match=f"looked up.*{THIS_LINE}"):
        sx.trace_jax(lambda x: x * {1: 2.0}.get(x.shape[0], 1.0), normal(4, 2))


def test_len_and_arange_of_a_size_in_jax():
    def function(x):
        return x / len(x) + np.sin(np.arange(len(x)))[:, None]

    assert_exports(
        sx.trace_jax(function, normal(4, 2)), [([x], [function(jnp.asarray(x))]) for x in [normal(7, 2)]]
    )
