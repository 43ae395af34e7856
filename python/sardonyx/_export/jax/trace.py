"""The entry point of the JAX exporter: traces a function to a jaxpr, and lowers that to a model."""

from __future__ import annotations

import contextlib
import functools
import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend.core import InconclusiveDimensionOperation, jaxpr_as_fun

from ..._model import Model
from ..._trace import DynamicShapes
from ...errors import ExportError, InputError
from .. import interface, ops
from ..blame import located, raised_at
from ..emit import emit
from ..graph import Refusal, Signs, record
from ..interface import Input, Path
from ..samples import Arrays
from ..signs import trace_sign_invariant
from ..sizes import is_at_most
from ..verify import verify as compare
from . import rules  # noqa: F401
from .axes import evaluate, missing_bound
from .lower import Lowering, Unavailable, available, is_key
from .sizes_in_python import Assumptions, accepting_sizes, watching

_MAX_BOUNDS = 12
_RESERVED = {*keyword.kwlist, "floordiv"}


@dataclass
class Traced:
    jaxpr: Any
    inputs: list[Input]
    output_paths: list[Path]
    # The function on flat inputs and outputs, for verification.
    function: Callable[..., Sequence[Any]]
    # Maps JAX's name for each dynamic axis to the user's name.
    names: dict[str, str]
    # The constraints `first >= second` that JAX needed on symbolic sizes.
    bounds: list[tuple[str, str]] = field(default_factory=list)
    assumed: Assumptions = field(default_factory=Assumptions)


def _with_paths(tree: Any) -> list[tuple[Path, Any]]:
    def plain(key: Any) -> Any:
        return next((getattr(key, name) for name in ("key", "idx", "name") if hasattr(key, name)), str(key))

    return [(tuple(map(plain, path)), leaf) for path, leaf in jax.tree_util.tree_leaves_with_path(tree)]


def _is_weak(sample: Any) -> bool:
    return type(sample) in (int, float) or getattr(sample, "weak_type", False)


def _input(path: Path, sample: Any) -> Input:
    if not isinstance(sample, jax.ShapeDtypeStruct | jax.Array | np.ndarray | np.generic | int | float):
        hint = "fix the arguments that are no inputs with functools.partial"
        raise InputError(
            f"sample {path[0]} holds a {type(sample).__name__}, where an array is needed\n  hint: {hint}"
        )
    if is_key(getattr(sample, "dtype", float)):
        hint = "pass jax.random.key_data(key), and call jax.random.wrap_key_data in the function"
        raise InputError(f"sample {path[0]} holds a random key, which ONNX has no type for\n  hint: {hint}")
    if isinstance(sample, jax.ShapeDtypeStruct):
        if any(map(jax.export.is_symbolic_dim, sample.shape)):
            raise InputError(
                f"sample {path[0]} has symbolic sizes\n  hint: give numbers, and name axes in dynamic_shapes"
            )
        return Input(path, jax.dtypes.canonicalize_dtype(sample.dtype), sample.shape, None)
    values = np.asarray(sample)
    dtype = jax.dtypes.canonicalize_dtype(values.dtype.newbyteorder("="))
    return Input(path, dtype, values.shape, values.astype(dtype, copy=False))


def _from_function(
    fn: Any, samples: tuple[Any, ...], names: Sequence[str] | None, dynamic_shapes: DynamicShapes
) -> Traced:
    leaves, tree = jax.tree.flatten(samples)
    inputs = [_input(*each) for each in _with_paths(samples)]
    interface.describe(fn, samples, inputs, names, dynamic_shapes)
    sizes = {name: each.shape[axis] for each in inputs for axis, name in each.axes.items()}
    # JAX accepts only identifiers as dimension names.
    own = {
        name: name if re.fullmatch("[a-z]{4,}|[a-z]", name) and name not in _RESERVED else f"axis{k}"
        for k, name in enumerate(sizes)
    }

    def flat(*arrays: Any) -> Any:
        return fn(*jax.tree.unflatten(tree, arrays))

    def eager(*arrays: Any) -> list[Any]:
        given = (
            x.item() if _is_weak(leaf) and not x.ndim else jax.numpy.asarray(x)
            for x, leaf in zip(arrays, leaves, strict=True)
        )
        return jax.tree.leaves(flat(*given))

    bounds: list[tuple[str, str]] = []
    accepts_sizes = False
    while True:
        assumed = Assumptions()
        scope = jax.export.SymbolicScope([f"{above} >= {below}" for above, below in bounds])
        symbols = {name: jax.export.symbolic_shape(own[name], scope=scope)[0] for name in sizes}
        shapes = (
            [symbols[x.axes[axis]] if axis in x.axes else n for axis, n in enumerate(x.shape)] for x in inputs
        )
        types = [
            jax.ShapeDtypeStruct(shape, each.dtype, weak_type=_is_weak(leaf))
            for shape, each, leaf in zip(shapes, inputs, leaves, strict=True)
        ]
        try:
            with watching(assumed), accepting_sizes() if accepts_sizes else contextlib.nullcontext():
                jaxpr, outputs = jax.make_jaxpr(flat, return_shape=True)(*types)
        except Exception as error:
            bound = missing_bound(error, {own[name]: size for name, size in sizes.items()})
            if bound is None and sizes and not accepts_sizes:
                accepts_sizes = True
                continue
            if bound is None or bound in bounds or len(bounds) == _MAX_BOUNDS:
                raise located(_explained(error, list(symbols.values())), raised_at(error)) from error
            bounds.append(bound)
        else:
            if assumed.wants_int:
                hint = "use the size as it is, or pass dynamic_shapes=False"
                raise ExportError(f"the function catches the error of int() of a size\n  hint: {hint}")
            paths = [path for path, _ in _with_paths(outputs)]
            return Traced(jaxpr, inputs, paths, eager, {own[name]: name for name in sizes}, bounds, assumed)


def _explained(error: Exception, symbols: list[Any]) -> Refusal:
    message = f"{type(error).__name__}: {str(error).strip().splitlines()[0] if str(error).strip() else ''}"
    if isinstance(error, jax.errors.JAXTypeError):
        return Refusal(
            f"{message}\n  hint: write it so that jax.jit takes it, with jnp.where or lax.cond for an `if`"
        )
    is_about_axes = isinstance(error, InconclusiveDimensionOperation) or any(
        re.search(rf"\b{name}\b", str(error)) for name in [*map(str, symbols), "_DimExpr"]
    )
    hint = "\n  hint: leave the axes that must be fixed out of dynamic_shapes, or pass dynamic_shapes=False"
    return Refusal(message + hint * is_about_axes)


def _from_jaxpr(
    source: Any, samples: tuple[Any, ...], names: Sequence[str] | None, dynamic_shapes: DynamicShapes
) -> Traced:
    if dynamic_shapes:
        raise InputError(
            "the shapes of a traced function are settled\n  hint: trace it on jax.export.symbolic_shape"
        )
    is_bare = not isinstance(source, jax.stages.Traced)
    jaxpr = source if is_bare else source.jaxpr
    avals = list(jaxpr.in_avals)
    arguments = tuple(avals) if is_bare else (*source.args_info[0], *source.args_info[1].values())
    paths = [path for path, _ in _with_paths(arguments)]
    if len(paths) != len(avals):
        raise InputError(
            "the traced function has taken its constants as inputs\n  hint: pass the function itself"
        )
    given = [_input(*each) for each in _with_paths(samples)] or [
        Input(path, aval.dtype, tuple(n if isinstance(n, int) else 3 for n in aval.shape), None)
        for path, aval in zip(paths, avals, strict=True)
    ]
    fits = len(given) == len(avals) and all(
        (x.dtype, len(x.shape)) == (aval.dtype, aval.ndim)
        and all(m == n or not isinstance(n, int) for m, n in zip(x.shape, aval.shape, strict=True))
        for x, aval in zip(given, avals, strict=False)
    )
    if not fits:
        raise InputError(f"the samples do not fit the traced function, which takes {avals}")
    labels = [str(name) for name in getattr(jaxpr.jaxpr.debug_info, "arg_names", None) or ()]
    labels = [re.sub(r"[\[\]'.]+", ".", label).strip(".") for label in labels]
    is_labelled = (
        len(set(labels)) == len(avals)
        and all(labels)
        and not any(label.startswith("args") for label in labels)
    )
    inputs = [Input(path, x.dtype, x.shape, x.values) for path, x in zip(paths, given, strict=True)]
    interface.describe(None, arguments, inputs, labels if names is None and is_labelled else names, False)
    for each, aval in zip(inputs, avals, strict=True):
        each.axes = {axis: str(size) for axis, size in enumerate(aval.shape) if not isinstance(size, int)}
        if not all(name.isidentifier() for name in each.axes.values()):
            raise InputError(
                f'the input "{each.name}" has the shape {aval.shape}\n  hint: give each axis a plain name'
            )
    axes = {name: name for each in inputs for name in each.axes.values()}

    @functools.cache
    def runnable() -> Any:
        types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals]
        return jax.export.export(jax.jit(jaxpr_as_fun(jaxpr)))(*types).call if axes else jaxpr_as_fun(jaxpr)

    outputs = (
        (jaxpr.out_avals[0] if len(jaxpr.out_avals) == 1 else list(jaxpr.out_avals))
        if is_bare
        else source.out_info
    )
    return Traced(
        jaxpr, inputs, [path for path, _ in _with_paths(outputs)], lambda *arrays: runnable()(*arrays), axes
    )


def trace(
    fn: Any,
    samples: tuple[Any, ...],
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    dynamic_shapes: DynamicShapes,
    opset: int,
    verify: bool,
) -> Model:
    interface.check_opset(opset)
    is_traced = isinstance(fn, jax.stages.Traced) or hasattr(fn, "in_avals")
    if not is_traced and not callable(fn):
        raise InputError(f"the first argument is the function to export, not a {type(fn).__name__}")
    traced = (_from_jaxpr if is_traced else _from_function)(fn, samples, input_names, dynamic_shapes)

    def recorded(signs: Signs) -> Model:
        with record(opset, signs) as recording:
            tensors, named_sizes = interface.declare(traced.inputs)
            sizes = {own: named_sizes[name] for own, name in traced.names.items()}
            try:
                outputs = available(Lowering(sizes).lower_jaxpr(traced.jaxpr, list(tensors.values())))
            except Unavailable as error:
                raise located(error, error.lines) from None
            for above, below in ([evaluate(side, sizes) for side in bound] for bound in traced.bounds):
                failed = ops.scalar(above) < ops.scalar(below)
                ops.require(failed, f"the export needs {above} >= {below}")
            for first, second in sorted(traced.assumed.unequal):
                gap = evaluate(first, sizes) - evaluate(second, sizes)
                ops.require(ops.equal(ops.scalar(gap), 0), f"the export needs {first} != {second}")
            for size in sizes.values() if traced.assumed.has_order else ():
                ops.require(ops.equal(ops.scalar(size), 0), f"the export needs {size} >= 1")
            interface.require_equal_axes(traced.inputs, [*tensors.values()])
            outputs = ops.guarded(outputs)
            named = interface.name_outputs(outputs, traced.output_paths, output_names, tensors)
            return emit(recording.scope, tensors, named, opset)

    def eager(arrays: Arrays) -> Arrays:
        pairs = zip(traced.inputs, arrays, strict=True)
        by_name = {name: array.shape[axis] for each, array in pairs for axis, name in each.axes.items()}
        given = {own: by_name[name] for own, name in traced.names.items()}
        is_excluded = any(evaluate(a, given) == evaluate(b, given) for a, b in traced.assumed.unequal)
        if is_excluded or not all(
            is_at_most(evaluate(below, given), evaluate(above, given)) for above, below in traced.bounds
        ):
            raise ValueError(f"the sizes {by_name} are outside the bounds of the export")
        return [
            np.asarray(jax.random.key_data(x) if is_key(getattr(x, "dtype", float)) else jax.numpy.asarray(x))
            for x in traced.function(*arrays)
        ]

    model = trace_sign_invariant(recorded, traced.inputs)
    if verify:
        compare(model, eager, traced.inputs)
    return model
