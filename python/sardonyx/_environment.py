"""onnxruntime's functions about the process as a whole."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _native
from .errors import InputError

CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]

seed: int | None = None


def get_available_providers() -> list[str]:
    """sardonyx runs on the CPU alone."""
    return [CPU]


def get_all_providers() -> list[str]:
    """sardonyx runs on the CPU alone."""
    return [CPU]


def get_device() -> str:
    """sardonyx runs on the CPU alone."""
    return "CPU"


def set_seed(value: int, /) -> None:
    """Seed the random operators that have no seed of their own, in the sessions that are made from now on."""
    global seed
    seed = operator.index(value) % 2**64


def set_default_logger_severity(severity: int, /) -> None:
    """Set what is logged on standard error, from 0 to 4. Warnings go through `warnings` at every level.

    1 logs each optimiser pass and each use of the fallback plan, 0 also each rewrite, and the others nothing.
    """
    if severity not in range(5):
        raise InputError(f"a severity is from 0 to 4, not {severity}")
    _native.set_verbosity(max(0, 2 - int(severity)))


def set_default_logger_verbosity(level: int, /) -> None:
    """Do nothing: the severity alone decides what is logged."""


def disable_telemetry_events() -> None:
    """Do nothing: sardonyx sends nothing anywhere."""


def enable_telemetry_events() -> None:
    """Do nothing: sardonyx sends nothing anywhere."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Do nothing: sardonyx needs no other library."""


def warn_of_missing(providers: Providers | None, options: Sequence[Mapping[str, Any]] | None) -> None:
    """Warn of providers other than the CPU's, at the code that called this function's caller."""
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    if options and len(options) != len(listed):
        raise InputError("`providers` and `provider_options` must have the same length")
    for provider in listed:
        if (name := provider if isinstance(provider, str) else provider[0]) != CPU:
            warnings.warn(f"{name} is not available; the model runs on the CPU", stacklevel=3)


def require_cpu(device: str) -> None:
    if device.lower() != "cpu":
        raise InputError(f'there is no device {device!r}\n  hint: sardonyx runs on "cpu" alone')
