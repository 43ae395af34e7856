"""What sardonyx raises. Each message says what is wrong, where, and what to do."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._model import Model


class Error(Exception):
    """The base of every error of this package."""


class FileError(Error, OSError):
    """A file could not be opened, read or written."""


class FormatError(Error, ValueError):
    """A file is damaged, or is not what it was taken for."""


class InvalidModelError(Error, ValueError):
    """The model breaks the ONNX specification, or a node cannot work on the values that it got."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but needs something that sardonyx does not have."""


class InputError(Error, ValueError):
    """What was passed does not fit the model or the function."""


class OutOfMemoryError(Error, MemoryError):
    """More memory was needed than the system would give."""


class InterruptedRunError(Error):
    """A run was cancelled, or reached its time limit."""


class ExportError(UnsupportedError):
    """A function cannot be traced, or its export does not give what the function does."""


class TrainingError(Error, ArithmeticError):
    """A loss or a weight stopped being finite."""

    model: Model
    """With the last good weights."""
