"""What a pickle holds: the version of its format, and plain data.

Pickles name this module and its `restore_` functions, so those names never change.
"""

from __future__ import annotations

from typing import Any

from ._custom import CustomOperator
from ._model import Model, load
from ._options import SessionOptions
from ._session import InferenceSession
from .errors import FormatError

VERSION = 1

# The weights and sizes are in the model already, and the file has been written.
_APPLIED: tuple[str, ...] = ("_weights", "_sizes_by_name", "_sizes_by_denotation", "optimized_model_filepath")
_APPLIED += ("_external_weights", "_external_files")
# The attributes of a session that building it gives again.
_REBUILT = {"_options", "_model", "_output_names", "_native", "_outputs", "_sess_options", "_providers"}


def _check(version: int) -> None:
    if version > VERSION:
        message = f"this pickle has format {version}, and this sardonyx reads up to {VERSION}"
        raise FormatError(f"{message}\n  hint: upgrade sardonyx")


def reduce_model(model: Model) -> tuple[Any, ...]:
    return restore_model, (VERSION, model._native.to_unlimited_bytes())


def restore_model(version: int, *parts: Any) -> Model:
    _check(version)
    return load(*parts)


def reduce_session(session: InferenceSession) -> tuple[Any, ...]:
    options = {name: value for name, value in session._options.__getstate__().items() if name not in _APPLIED}
    operators = {key: (each.function, each.infer) for key, each in options.pop("_operators").items()}
    parts = session._model, options, operators, session._output_names
    attributes = {name: value for name, value in vars(session).items() if name not in _REBUILT}
    if type(session) is InferenceSession:
        return restore_session, (VERSION, *parts), attributes
    return restore_subclass, (VERSION, type(session), *parts), attributes


def restore_session(version: int, *parts: Any) -> InferenceSession:
    return restore_subclass(version, InferenceSession, *parts)


def restore_subclass(version: int, kind: type[InferenceSession], *parts: Any) -> InferenceSession:
    _check(version)
    (model, state, operators, outputs), options = parts, SessionOptions()
    options.__setstate__(
        state | {"_operators": {key: CustomOperator(*pair) for key, pair in operators.items()}}
    )
    session = kind.__new__(kind)
    InferenceSession.__init__(session, model, options, outputs=outputs)
    return session
