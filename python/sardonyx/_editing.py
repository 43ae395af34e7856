"""The methods of a model that check it, or make another of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import name_list
from ._builder import Builder, Shape, Size, Var, tensor_type, unwrapped

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a model. An error breaks the ONNX specification; a warning does not."""

    severity: Literal["error", "warning"]
    path: tuple[str, ...]
    """The functions and subgraphs that it is in, from the outermost."""
    node: str | None
    message: str

    def __str__(self) -> str:
        return ": ".join(part for part in (self.severity, *self.path, self.node, self.message) if part)


class Editing:
    """Each new model shares its weights with the old one, and has no error that the old one lacks."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    def problems(self) -> list[Problem]:
        """Everything that is wrong with the model: the errors, and then the warnings."""
        report = _native.problems(self._native)
        severities: list[Literal["error", "warning"]] = ["error", "warning"]
        return [
            Problem(severity, tuple(entry["path"]), entry["node"], entry["message"])
            for severity in severities
            for entry in report[f"{severity}s"]
        ]

    def check(self) -> None:
        """Raise InvalidModelError, listing every problem, if one of them is an error."""
        _native.check(self._native)

    def convert(self, opset: int) -> Self:
        """The model in another opset, from 7 to 29. An operator that it lacks is decomposed into older ones.

        Raises UnsupportedError, with each node in the way and the lowest opset that would work.
        """
        return type(self)(_native.convert(self._native, opset))

    def simplify(self, dims: Mapping[str, int] | None = None) -> Self:
        """With constants folded, and without what it does not need. `dims` fixes named axes first."""
        return type(self)(_native.simplify((self.with_dims(dims) if dims else self)._native))

    def infer_shapes(self) -> Self:
        """The model with the type and shape of each value written into it, such as ("new + seen", 64)."""
        return type(self)(_native.infer_shapes(self._native))

    def extract(self, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Self:
        """The part that computes `outputs` from `inputs`, which name any values of the main graph.

        Those of the model's own inputs that are still needed come after `inputs`. The outputs are by default
        the model's own.
        """
        return type(self)(_native.extract(self._native, name_list(inputs or []), name_list(outputs or [])))

    def grad(self, of: str, wrt: Sequence[str]) -> Self:
        """A model with the same inputs that gives `of`, and then its sum's gradients with respect to `wrt`.

        Those name inputs, weights or inner values, and the gradient for `x` is named `x_grad`. It is an error
        if a node on the way has no gradient, or if `of` is not differentiable with respect to one of them.
        """
        return type(self)(_native.grad(self._native, of, [wrt] if isinstance(wrt, str) else name_list(wrt)))

    def with_weights(self, weights: Mapping[str, ArrayLike]) -> Self:
        """With other elements for some weights, of any graph. A Constant node is named by its output.

        A weight keeps its element type, but may change its shape.
        """
        arrays = [(name, np.asarray(array)) for name, array in weights.items()]
        return type(self)(_native.with_weights(self._native, arrays))

    def rename(self, names: Mapping[str, str]) -> Self:
        """With new names for some inputs, outputs, weights or inner values: `{"old": "new"}`."""
        return type(self)(_native.rename(self._native, list(names.items())))

    def add_outputs(self, names: Sequence[str]) -> Self:
        """With these values of the main graph as outputs too, after those that it has."""
        return type(self)(_native.add_outputs(self._native, name_list(names)))

    def drop_outputs(self, names: Sequence[str]) -> Self:
        """Without these outputs, and without the nodes and weights that no other needs."""
        return type(self)(_native.drop_outputs(self._native, name_list(names)))

    def with_dims(self, dims: Mapping[str, int]) -> Self:
        """With fixed sizes for the inputs' axes of these names: `{"batch": 1}`."""
        return type(self)(_native.with_dims(self._native, list(dims.items())))

    def with_axis(self, inputs: str | Sequence[str], axis: int, size: Size) -> Self:
        """With another size for one axis of each of these inputs. A name, or None, makes it dynamic.

        A Reshape whose target shape holds the old size is updated. It is an error if that cannot be done, or
        if another node works only at the old size.
        """
        names = [inputs] if isinstance(inputs, str) else list(inputs)
        return type(self)(_native.with_axis(self._native, names, axis, size))

    def with_type(self, name: str, dtype: DTypeLike, shape: Shape | None) -> Self:
        """With a declared type for a value. Nothing can be inferred after an unknown operator without one."""
        return type(self)(_native.with_type(self._native, name, tensor_type(dtype, shape)))

    def replace_node(self, node: str, replacement: Editing | Callable[..., Var | Sequence[Var]]) -> Self:
        """With something else in the place of one node, of any graph or function.

        `node` is its name, or that of one of its outputs. The replacement is a model that takes and gives
        what the node does, or a function `(builder, *inputs)` that returns the outputs.
        """
        if isinstance(replacement, Editing):
            return type(self)(_native.replace_node(self._native, node, replacement._native))

        def write(native: _native.Builder, inputs: list[Any]) -> list[_native.Var]:
            builder = Builder._around(native)
            return unwrapped(replacement(builder, *(Var(builder, value) for value in inputs)))

        return type(self)(_native.replace_node_with(self._native, node, write))
