"""The names, types and axes of an export's inputs and outputs."""

from __future__ import annotations

import inspect
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

from .._trace import DynamicShapes
from ..errors import ExportError, InputError
from . import ops
from .graph import DType, Tensor, parameter
from .sizes import Size, of_axis

Path: TypeAlias = tuple[Any, ...]


@dataclass
class Input:
    """One array (pytree leaf) of a sample. An abstract input has no `values`."""

    path: Path
    dtype: DType
    shape: tuple[int, ...]
    values: NDArray[Any] | None
    name: str = ""
    axes: dict[int, str] = field(default_factory=dict)


def describe(
    fn: Callable[..., Any] | None,
    samples: Sequence[Any],
    inputs: Sequence[Input],
    names: Sequence[str] | None,
    dynamic_shapes: DynamicShapes,
) -> None:
    """Set each input's name and dynamic axes. An input's path starts with the index of its sample."""
    parameters = parameter_names(fn, samples)
    proposed = [_joined((parameters[each.path[0]], *each.path[1:])) for each in inputs]
    for each, name in zip(inputs, _chosen(names, proposed, "input_names", taken=()), strict=True):
        each.name = name
        if each.dtype.kind == "c" or each.dtype.kind in "SMm" or each.dtype.names or each.dtype.char == "g":
            hint = "pass the real and imaginary parts apart" if each.dtype.kind == "c" else "convert it first"
            raise ExportError(
                f'the input "{name}" is {each.dtype}, which runtimes do not take\n  hint: {hint}'
            )
    by_sample = [[each for each in inputs if each.path[0] == position] for position in range(len(samples))]
    if dynamic_shapes is None:
        _name_batch(by_sample)
    elif dynamic_shapes is not False:
        _name_axes(by_sample, dynamic_shapes)


def parameter_names(fn: Callable[..., Any] | None, samples: Sequence[Any]) -> list[str]:
    numbered = ["input"] if len(samples) == 1 else [f"input_{position}" for position in range(len(samples))]
    try:
        signature = inspect.signature(fn) if fn else None
    except ValueError:
        signature = None
    if signature is None:
        return numbered
    try:
        bound = signature.bind(*samples).arguments
    except TypeError as error:
        is_packed = len(samples) == 1 and isinstance(samples[0], tuple | list)
        hint = (
            "unpack the samples: (fn, *samples)"
            if is_packed
            else "fix its other arguments with functools.partial"
        )
        raise InputError(
            f"the samples do not fit the function {signature}: {error}\n  hint: {hint}"
        ) from None
    named = [name for name in bound if signature.parameters[name].kind != inspect.Parameter.VAR_POSITIONAL]
    return named + numbered[len(named) :]


def _name_batch(by_sample: list[list[Input]]) -> None:
    lengths = [{each.shape[0] for each in inputs if each.shape} for inputs in by_sample]
    # A pytree whose arrays differ in length, as parameters do, has no batch axis.
    batch = next((found for found in lengths if len(found) == 1), None)
    for inputs, found in zip(by_sample, lengths, strict=True):
        for each in inputs:
            each.axes = {0: "batch"} if each.shape and found == batch else {}


def _name_axes(by_sample: list[list[Input]], dynamic_shapes: Any) -> None:
    if not isinstance(dynamic_shapes, tuple | list) or len(dynamic_shapes) != len(by_sample):
        example = tuple({0: "batch"} if position == 0 else {} for position in range(len(by_sample)))
        raise InputError(f"dynamic_shapes has one dict for each sample, as in {example}, or is False")
    sizes: dict[str, int] = {}
    for inputs, axes in zip(by_sample, dynamic_shapes, strict=True):
        if not isinstance(axes, Mapping | None):
            raise InputError(f"dynamic_shapes has {axes!r} where a dict from axis to name is needed")
        for each, (axis, name) in ((each, pair) for each in inputs for pair in (axes or {}).items()):
            rank = len(each.shape)
            if not isinstance(name, str) or not name or not isinstance(axis, int) or not -rank <= axis < rank:
                raise InputError(
                    f'dynamic_shapes has {axis!r}: {name!r} for "{each.name}", which has {rank} axes'
                )
            if sizes.setdefault(name, each.shape[axis]) != each.shape[axis]:
                raise InputError(
                    f'the axis "{name}" has the sizes {sizes[name]} and {each.shape[axis]} in the samples'
                )
            each.axes[axis % rank] = name


def declare(inputs: Sequence[Input]) -> tuple[dict[str, Tensor], dict[str, Size]]:
    """Create the graph's inputs and the symbolic sizes of the named axes."""
    tensors: dict[str, Tensor] = {}
    sizes: dict[str, Size] = {}
    for each in inputs:
        tensors[each.name] = tensor = parameter((each.dtype, each.shape))
        for axis, name in each.axes.items():
            sizes.setdefault(name, of_axis(tensor, axis, name))
        tensor.shape = tuple(sizes[each.axes[i]] if i in each.axes else n for i, n in enumerate(each.shape))
    return tensors, sizes


def require_equal_axes(inputs: Sequence[Input], tensors: Sequence[Tensor]) -> None:
    """Check that the axes of one name have one size. Runtimes do not."""
    first: dict[str, tuple[str, Tensor]] = {}
    for each, tensor in zip(inputs, tensors, strict=True):
        for axis, name in each.axes.items():
            size = ops.scalar(of_axis(tensor, axis))
            owner, wanted = first.setdefault(name, (each.name, size))
            if wanted is not size:
                message = (
                    f'"{owner}" and "{each.name}" must agree on {name}, unless dynamic_shapes names two axes'
                )
                ops.require(~ops.equal(size, wanted), message)


def name_outputs(
    outputs: Sequence[Tensor], paths: Sequence[Path], names: Sequence[str] | None, taken: Iterable[str]
) -> dict[str, Tensor]:
    if not outputs:
        raise ExportError(
            "the function returns no array\n  hint: return what it computes, or what it changes"
        )
    proposed = [
        _joined(path)
        if path and isinstance(path[0], str)
        else "_".join(["output", *([_joined(path)] if path else [])])
        for path in paths
    ]
    named = dict(zip(_chosen(names, proposed, "output_names", taken), outputs, strict=True))
    for name, output in named.items():
        if output.dtype.kind == "c":
            raise ExportError(f'the output "{name}" is complex\n  hint: return .real and .imag, or abs()')
    return named


def _joined(path: Path) -> str:
    return ".".join(map(str, path))


def _chosen(given: Sequence[str] | None, proposed: list[str], what: str, taken: Iterable[str]) -> list[str]:
    used = dict.fromkeys(taken)
    skipped = len(used)
    if given is None:
        for name in proposed:
            while name in used or not name:
                name += "_out" if skipped else "_"
            used[name] = None
        return list(used)[skipped:]
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != len(proposed) or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"{what} needs {len(proposed)} names, for {', '.join(proposed)}, but is {given!r}")
    if twice := [name for name, count in Counter([*used, *names]).items() if count > 1]:
        raise InputError(f'two inputs or outputs cannot both be named "{twice[0]}"')
    return names


def check_opset(opset: int) -> None:
    if not 7 <= operator.index(opset) <= 29:
        raise InputError(f"the opset must be from 7 to 29, not {opset}")
