"""Bounds on what a model or a data file may ask for."""

import operator
import sys

from . import _native
from .errors import InputError


def get_limits() -> dict[str, int]:
    """Each limit that `set_limits` takes, with its value now."""
    return dict(_native.limits())


def set_limits(**limits: int | None) -> None:
    """Change limits for the whole process, as in `set_limits(memory=2 << 30)`. `None` is the default.

    They are `nesting`, `unfolding`, `rank`, `folding`, `unpacking`, `pixels` and `memory`.
    If one is refused, none is changed.
    """
    before = get_limits()
    try:
        for name, value in limits.items():
            _native.set_limit(
                name, None if value is None else min(max(operator.index(value), 0), sys.maxsize)
            )
    except (InputError, TypeError):
        for name, value in before.items():
            _native.set_limit(name, value)
        raise
