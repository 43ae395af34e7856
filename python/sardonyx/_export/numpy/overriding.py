"""The base of our stand-ins for NumPy's special arrays. This module is traced as the user's code is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .array import Symbolic
from .operators import BINARY, UNREFLECTED

INTERPRETED = True


class Overriding(Symbolic):
    """Its operators are ufuncs, which its `__array_ufunc__` takes over."""

    __array_priority__ = 2000


def _operator(ufunc: np.ufunc, *, is_reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *others: ufunc(*others, self) if is_reflected else ufunc(self, *others)


for _name, _ufunc in (BINARY | UNREFLECTED).items():
    setattr(Overriding, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in BINARY.items():
    setattr(Overriding, f"__r{_name}__", _operator(_ufunc, is_reflected=True))
