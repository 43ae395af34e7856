"""Stand-ins for values that a model cannot hold as they are. Each is dealt with where it is used."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ...graph import Tensor, refusal
from ..array import Symbolic, captured
from ..context import context, decide


class Unsettled:
    """What a variable or an attribute holds, where the paths that lead here disagree on its kind."""

    def __init__(self, error: Exception | None = None) -> None:
        self.error = error


class Optional(Symbolic):
    """What a variable or an attribute holds, where it is None in some turns of a loop."""

    def __init__(self, is_none: Tensor, value: Any) -> None:
        self.is_none, self.value = is_none, value


def settled(value: Any) -> Any:
    """What is read from a variable or an attribute that holds `value`."""
    if type(value) is Optional:
        return None if decide(value.is_none) else value.value
    if type(value) is Unsettled:
        hint = "give it a value of the same type and rank before the loop or the test"
        raise value.error or refusal("the kind of this value depends on the data", hint)
    return value


class Text(Symbolic):
    """A string that is made from a traced value. It may go into a log or an exception, and nowhere else."""

    def __init__(self, sketch: str) -> None:
        self.sketch = sketch

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal("text that is made from a traced value is used as data", "compute with the numbers")

    def _same(self, *_: Any, **__: Any) -> Text:
        return self

    def __repr__(self) -> str:
        context().made_text = True
        return self.sketch

    def __format__(self, _: str) -> str:
        return repr(self)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(str, name) or name.startswith("_"):
            raise AttributeError(name)
        return self._same if name.endswith(("strip", "just", "format", "lower", "upper")) else self._refuse

    __add__ = __radd__ = __mod__ = __rmod__ = _same
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = __len__ = _refuse
    __iter__ = __contains__ = __getitem__ = __int__ = __float__ = __fspath__ = as_tensor = _refuse


def received(value: Any) -> Any:
    """A value as the interpreter holds it, when it comes from outside."""
    if isinstance(value, np.ndarray):
        return captured(value)
    if type(value) is str and context().made_text:
        context().made_text = False
        return Text(value)
    return settled(value)
