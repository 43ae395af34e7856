"""Functions with Python's own control flow. Each takes a matrix of four columns, with any number of rows."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import time

import numpy as np

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def many_ifs(x):
    y = x.sum()
    for k in range(4):
        for bound in -1, 0, 1:
            if x[0, k] > bound:
                y = y * 0.9 + k
            elif x[-1, k] < bound and y > 0:
                y -= 1
    return y


@case
def long_chain_of_returns(x):
    value = x[0, 0]
    for step in np.linspace(-3, 3, 7).tolist() * 1:
        for part in {0.0: "a", 0.2: "b", 0.4: "c", 0.6: "d", 0.8: "e"}:
            if value < step + part:
                return np.sort(x[:, 0]) * (step + part)
    return x[:, 1]


@case
def conditional_expressions(x):
    a, b = x[0, 0], x[-1, 1]
    return (a if a > b else b), (a > 0 and b > 0), (a < 0 or b), 1 if -1 < a < 1 else 2.5, not a > b


@case
def writes_in_branches(x):
    out, seen = np.zeros(4), {"count": 0}
    view = out[2:]
    if x[0, 0] > 0:
        out[:2] = x[0, :2]
        seen["count"] += 1
    if x[0, 1] > 0:
        view += 5
        seen["count"] += 2
    return out, view, seen["count"]


@case
def branches_of_other_types(x):
    y = (abs(x) * 60).clip(0, 255).astype(np.uint8)
    if x[0, 0] > 0:
        y = y / 255
    return (y + 200).astype(np.float32)


@case
def branch_chooses_a_constant(x):
    axis, name = (0, "max") if x[0, 0] > 0 else (1, "min")
    return getattr(x, name)(axis=axis).sum()


@case
def branch_chooses_a_list(x):
    groups = {"low": [1.0], "high": [2.0]}
    chosen = groups["high"] if x[0, 0] > 0 else groups["low"]
    chosen.append(x[0, 1])
    return sum(groups["low"]), sum(groups["high"])


@case
def branch_gives_none(x):
    def first_positive(row):
        for value in row:
            if value > 0.5:
                return value
        return None

    found = first_positive(x[:, 0])
    return -1.0 if found is None else found


@case
def branch_gives_a_label(x):
    return "high" if x[0, 0] > 0.5 else "low" if x[0, 0] < -0.5 else "middle"


@case
def running_mean(x):
    out = np.zeros_like(x)
    out[0] = x[0]
    for t in range(1, len(x)):
        out[t] = 0.3 * x[t] + 0.7 * out[t - 1]
    return out


@case
def widening_total(x):
    total, previous = 0, None
    for row in x.astype(np.float32):
        total = total + row
        if previous is not None:
            total = total - previous / 2
        previous = row
    return total


@case
def newton(x):
    target, root, turns = abs(x) + 1, np.ones_like(x), 0
    while abs(root * root - target).max() > 1e-9 and turns < 50:
        root = (root + target / root) / 2
        turns += 1
    return root, turns


@case
def while_true_with_continue(x):
    i, total = 0, 0.0
    while True:
        i += 1
        if i > len(x):
            break
        if x[i - 1, 0] < 0:
            continue
        total += x[i - 1, 1]
    return total, i


@case
def for_else(x):
    for i, value in enumerate(x[:, 0], 1):
        if value > 0.8:
            found = i
            break
    else:
        found = -1
    return found


@case
def shrinking(x):
    order, keep = np.argsort(x[:, 0]), []
    while order.size > 0:
        keep.append(order[0])
        order = order[1:][abs(x[order[1:], 1] - x[order[0], 1]) > 0.4]
    return x[keep], len(keep)


@case
def shrinking_list(x):
    waiting, keep = sorted(range(len(x)), key=lambda i: x[i, 0], reverse=True), []
    while waiting:
        best = waiting.pop(0)
        keep.append(best)
        waiting = [i for i in waiting if abs(x[i, 1] - x[best, 1]) > 0.4]
    return np.array(keep)


@case
def list_reads_its_end(x):
    smooth = [x[0]]
    for row in x[1:]:
        smooth.append((smooth[-1] + row) / 2)
    return np.stack(smooth, axis=1), np.vstack(smooth), np.hstack(smooth), np.column_stack(smooth)


@case
def list_of_tuples(x):
    spans, start = [(0, 0, 0.0)], -1
    for i, value in enumerate(x[:, 0]):
        if value > 0 and start < 0:
            start = i
        elif value <= 0 and start >= 0:
            spans.append((start, i, float(value)))
            start = -1
    firsts, lasts, _ = zip(*spans, strict=True)
    return np.array(spans), np.array(lasts) - np.array(firsts), max(b - a for a, b, _ in spans)


@case
def ragged_list(x):
    parts = [x[x[:, 0] > bound] for bound in x[:, 1]]
    wide = np.concatenate([part.T for part in parts], axis=1)
    return np.concatenate(parts), wide, parts[-1], np.array([len(part) for part in parts])


@case
def extended_list(x):
    found = [9.0]
    for row in x:
        found.extend(row[row > 0])
        found += [row.sum()]
    return np.array(found[::-1]), min(found), 9.0 in found


@case
def nested_loops(x):
    n = len(x)
    table = np.zeros((n + 1, n + 1))
    for i in range(1, n + 1):
        for j in range(i, 0, -1):
            table[i, j] = abs(x[i - 1, 0] - x[j - 1, 1]) + min(table[i - 1, j], table[i - 1, j - 1])
    return table


@case
def swapped_buffers(x):
    old, new = np.zeros(len(x) + 1), np.ones(len(x) + 1)
    for a in x[:, 0]:
        for j, b in enumerate(x[:, 1]):
            new[j + 1] = max(old[j] + a * b, new[j])
        old, new = new, old
    return old


@case
def return_from_nested_loops(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i, 0] * x[j, 0] > 0.5:
                return i, j
    return -1, -1


@case
def zip_reversed_and_generators(x):
    def windows(values):
        for start in range(0, len(values) - 1, 2):
            yield values[start : start + 2].mean()

    dot = sum(a * b for a, b in zip(x[:, 0], reversed(x[:, 1]), strict=True))
    first = next((i for i, v in enumerate(x[:, 0]) if v > 0), -1)
    running = list(itertools.accumulate(map(float, x[:, 2]), max))
    product = functools.reduce(lambda a, b: a * b, filter(lambda v: v > 0, x[:, 3]), 1.0)
    return dot, first, np.array(running), product, sum(windows(x[:, 0]), 0.0), any(v > 1 for v in x[:, 0])


@case
def lists_as_tables(x):
    counts, marks = [0, 0, 0, 0], [False] * len(x)
    for i, row in enumerate(x):
        counts[row.argmax()] += 1
        marks[i] = bool(row[0] > 0)
    best = int(x[0].argmax())
    weights = {0: 0.5, 1: 1.5, 2: 2.5}
    return (
        np.array(counts),
        np.array(marks),
        [np.sin, np.cos, np.exp, abs][best](x[0]),
        weights.get(best, 0.0),
    )


@dataclasses.dataclass
class Tracker:
    level: float = 0.0
    hits: int = 0

    def update(self, value):
        if value > self.level:
            self.hits += 1
        self.level += (value - self.level) / 2
        return self.level


@case
def object_and_closure(x):
    tracker, total = Tracker(), 0.0

    def add(value):
        nonlocal total
        total += value

    for value in x[:, 0]:
        add(tracker.update(value))
    return total, tracker.hits


@case
def state_machine(x):
    state, changes = "idle", 0
    for value in x[:, 0]:
        if state == "idle" and value > 0.3:
            state, changes = "active", changes + 1
        elif state == "active" and value < -0.3:
            state = "idle"
    return changes


@case
def static_loop_over_objects_with_break(x):
    for step in np.tanh, np.exp, lambda y: y - 2, np.cos:
        if x[0, 0] > 1:
            break
        x = step(x)
    return x


@case
def traced_count(x):
    y = x[0]
    for k in range(int(abs(x[0, 0]) * 4)):
        y = np.roll(y, 1) + k
    return y


@case
def handlers(x):
    def inverse(value):
        if value < 0:
            raise ValueError(f"{value:.2f} is negative")
        return 1 / int(value * 2)

    results = []
    for value in x[:, 0]:
        try:
            result = inverse(value)
        except ZeroDivisionError:
            result = 99.0
        except (KeyError, ValueError):
            result = -1.0
        finally:
            results.append(0.5)
        results.append(result)
    with contextlib.suppress(ValueError):
        results.append(math.log(x[0, 1]))
    try:
        solved = np.linalg.inv(np.diag(np.maximum(x[0], 0)[:2]))
    except np.linalg.LinAlgError:
        solved = np.eye(2)
    return np.array(results), solved


@case
def managers_logs_and_timers(x):
    started = time.perf_counter()
    with np.errstate(divide="ignore"):
        if x[0, 0] > 0:
            logging.getLogger("quiet").debug(f"{x[0, 0]:.2f} after {time.perf_counter() - started} s")
            return 1 / x
    return x


@case
def matching(x):
    match bool(x[0, 0] > 0), int(x[0].argmax()):
        case True, 0 | 1:
            return x[0]
        case False, best if best > 1:
            return x[0] * best
    return -x[0]


@case
def seeded_draws_in_branches(x):
    rng = np.random.default_rng(3)
    if x[0, 0] > 0:
        x = x + rng.normal(size=4)
    return x * rng.normal()


@case
def named_tuples_and_stars(x):
    pair = collections.namedtuple("Pair", "low high")
    pairs = [pair(row.min(), row.max()) for row in x]
    first, *rest = pairs
    return first.high, np.array([each.high - each.low for each in pairs]), len(rest)


@case
def sliding_deque(x):
    window, means = collections.deque(maxlen=3), []
    for value in x[:, 0]:
        window.append(value)
        means.append(np.mean(window) + sum(window) / len(window))
    return np.array(means)


@case
def endless_generator(x):
    def halves(value):
        while True:
            value = value / 2
            yield value

    for turn, value in enumerate(halves(abs(x).sum() * 100)):
        if value < 1:
            return turn, all(each > -1 for each in (x[0, 0], x[0, 1], x[0, 2]))


@case
def variable_that_is_sometimes_none(x):
    runs, start = [], None
    for i, value in enumerate(x.ravel()):
        if value > 0 and start is None:
            start = i
        elif value <= 0 and start is not None:
            runs.append((start, i))
            start = None
    if start is not None:
        runs.append((start, x.size))
    return np.array(runs, int).reshape(-1, 2)


@case
def best_so_far_that_starts_as_none(x):
    best = None
    for row in x:
        if row[0] > 0 and (best is None or row.sum() > best[0]):
            best = row.sum(), row
    return np.zeros(4) if best is None else best[1]


@case
def dicts_with_traced_keys(x):
    counts, totals, last, rows = collections.Counter(), collections.defaultdict(float), {}, []
    for key, value in zip(x.argmax(1), x[:, 0], strict=True):
        rows.append([counts[key], totals[key], value - last[key] if key in last else -1.0])
        counts[key] += 1
        totals[key] += value
        last[key] = value
    return np.array(rows), np.array(list(last.items())), counts.most_common(1)[0][0]


@case
def sets_with_traced_members(x):
    seen, kept = set(), []
    for row in x:
        cell = int(row[0] > 0), int(row[1])
        if cell not in seen:
            seen.add(cell)
            kept.append(row)
    return np.array(kept), len(set(x.argmin(1))), np.array(sorted({int(v) for v in x[:, 2]}))


@case
def dict_made_of_the_data(x):
    labels = x.argmax(1)
    means = {label: x[labels == label].mean() for label in np.unique(labels)}
    return np.array([means.get(label, 0.0) for label in x.argmin(1)])


@case
def computed_step(x):
    y, step = x.copy(), max(1, len(x) // 3)
    y[1::step] = 0
    return y, x[::step, 0]
