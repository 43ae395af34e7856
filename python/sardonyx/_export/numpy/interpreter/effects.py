"""Stand-ins for the functions that reach outside the computation: logs, clocks and random numbers."""

from __future__ import annotations

import datetime
import functools
import logging
import os
import random
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ...blame import located
from ...graph import Refusal, refusal, unknowable
from ..arguments import is_traced
from ..array import result
from ..context import context
from ..dispatch import call_eagerly, name_of
from ..heap import GENERATORS
from . import calls

_NOISE = "random numbers would be drawn once, and stored in the model"
_NOISE_HINT = "pass them in as an input, or draw them from np.random.default_rng(seed) inside the function"
_TIME, _TIME_HINT = "the time would be read once, and stored in the model", "pass it in as an input"

_CLOCKS = "time perf_counter monotonic process_time thread_time"
_LEVELS = {"debug", "info", "warning", "error", "exception", "critical", "log"}
_SEEDED = {
    "default_rng",
    "RandomState",
    "Random",
    "PCG64",
    "PCG64DXSM",
    "MT19937",
    "Philox",
    "SFC64",
    "SeedSequence",
}


def _ignore(*_: Any, **__: Any) -> None:
    return None


def _refuse(message: str, hint: str, *_: Any, **__: Any) -> None:
    raise refusal(message, hint)


def _read_clock(dtype: type) -> Any:
    """Code may time itself, as long as no result depends on that."""
    error = located(
        Refusal(f"{_TIME}\n  hint: {_TIME_HINT}"), [frame.line for frame in context().frames[::-1]]
    )
    return result(unknowable((dtype, ()), error), "number")


def _draw(method: Any, *args: Any, **kwargs: Any) -> Any:
    generator, seeded = method.__self__, context().seeded
    if method.__name__ == "seed" and any(each is not None for each in (*args, *kwargs.values())):
        seeded.add(id(generator))
    if id(generator) not in seeded:
        raise refusal(_NOISE, _NOISE_HINT)
    if is_traced((args, kwargs)):
        raise refusal("a random draw cannot depend on the model's inputs", _NOISE_HINT.partition(",")[0])
    for changed in (
        generator,
        *(each for each in args if isinstance(each, list) and method.__name__ == "shuffle"),
    ):
        context().heap.touch(changed)
    if isinstance(generator, random.Random):
        return calls.call_natively(method, args, kwargs)
    return call_eagerly(method, args, kwargs)


def _make_generator(kind: Any, *args: Any, **kwargs: Any) -> Any:
    seeds = [each for each in (*args, *kwargs.values()) if each is not None]
    if not seeds or is_traced(seeds):
        raise refusal(_NOISE, _NOISE_HINT)
    made = call_eagerly(kind, args, kwargs)
    if not isinstance(seeds[0], (*GENERATORS, np.random.BitGenerator)) or id(seeds[0]) in context().seeded:
        context().seeded.add(id(context().heap.born(made)))
    return made


def _seed_numpy(*args: Any, **kwargs: Any) -> Any:
    return _draw(np.random.rand.__self__.seed, *args, **kwargs)  # type: ignore[attr-defined]


def _handle_errors(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A model cannot turn a floating-point error into an exception.

    Libraries do so only to word their own.
    """
    is_users = calls.owner_of(context().frames[-1].function) == "user"
    if is_users and any(
        each in ("raise", "error", "call") for each in (*args[:1], *kwargs.values()) if isinstance(each, str)
    ):
        raise refusal(
            f"{name_of(function)} makes exceptions that a model cannot raise", "test with np.isfinite"
        )
    return function() if function in (np.errstate, np.seterr) else None


def _time(kind: type, *args: Any) -> Any:
    if args and isinstance(args[0], str) and args[0].lower() in ("now", "today"):
        raise refusal(_TIME, _TIME_HINT)
    return calls.call(args[0].astype, (kind(0, *args[1:]).dtype,), {}) if is_traced(args) else kind(*args)


@functools.cache
def _stand_ins() -> dict[int, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {
        **dict.fromkeys([print, warnings.warn, time.sleep], _ignore),
        **{getattr(logging, name): _ignore for name in _LEVELS},
        **{getattr(logging.Logger, name): _ignore for name in _LEVELS},
        **{getattr(time, name): functools.partial(_read_clock, float) for name in _CLOCKS.split()},
        **{getattr(time, f"{name}_ns"): functools.partial(_read_clock, int) for name in _CLOCKS.split()},
        **dict.fromkeys(
            [time.localtime, time.gmtime, time.strftime, time.ctime],
            functools.partial(_refuse, _TIME, _TIME_HINT),
        ),
        **{
            each: functools.partial(_handle_errors, each)
            for each in (np.errstate, np.seterr, warnings.simplefilter, warnings.filterwarnings)
        },
        os.urandom: functools.partial(_refuse, _NOISE, _NOISE_HINT),
        np.random.seed: _seed_numpy,
        **{kind: functools.partial(_time, kind) for kind in (np.datetime64, np.timedelta64)},
    }
    return {id(function): stand_in for function, stand_in in table.items()}


def stand_in(function: Any) -> Callable[..., Any] | None:
    holder, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
    if found := _stand_ins().get(id(function)):
        return found
    if isinstance(holder, GENERATORS):
        return functools.partial(_draw, function)
    module = str(getattr(function, "__module__", ""))
    if module.startswith(("numpy.random", "random")) and (name in _SEEDED or name == "Generator"):
        return functools.partial(_make_generator, function)
    if module in ("secrets", "uuid") or (name == "rvs" and module.startswith("scipy")):
        return functools.partial(_refuse, _NOISE, _NOISE_HINT)
    is_dated = isinstance(holder, type) and issubclass(holder, datetime.date)
    return (
        functools.partial(_refuse, _TIME, _TIME_HINT)
        if is_dated and name in ("now", "utcnow", "today")
        else None
    )
