"""Inlines a model that a traced function calls."""

from collections.abc import Mapping

from .._model import Model
from ..errors import InputError
from .graph import Tensor, Type, nodes, refusal
from .sizes import Size


def call(model: Model, feed: Mapping[str, Tensor]) -> list[Tensor]:
    if set(feed) != {port.name for port in model.inputs}:
        raise InputError(f"the model takes {[port.name for port in model.inputs]}, but is given {list(feed)}")
    sizes: dict[object, Size] = {}
    for port in model.inputs:
        given = feed[port.name]
        shape = given.shape if port.shape is None else port.shape
        fits = len(shape) == given.ndim and not any(
            isinstance(a, int) and isinstance(b, int) and a != b
            for a, b in zip(shape, given.shape, strict=True)
        )
        if not fits or (given.dtype != port.dtype and given.kind not in "OU"):
            raise refusal(
                f"the model takes {port}, but is given {given}", "cast it with astype, or reshape it"
            )
        sizes |= {name: size for name, size in zip(shape, given.shape, strict=True) if isinstance(name, str)}
    types: list[Type] = []
    # Use the inferred shapes, because files often declare wrong axis names for their outputs.
    for port in model.infer_shapes().outputs:
        if port.dtype is None or port.shape is None:
            raise refusal(
                f'the output "{port.name}" of the model is no tensor of known rank',
                "drop it with drop_outputs, or declare it with with_type",
            )
        types.append(
            (port.dtype, [size if isinstance(size, int) else sizes.get(size) for size in port.shape])
        )
    return nodes("Call", [feed[port.name] for port in model.inputs], types, model=model)
