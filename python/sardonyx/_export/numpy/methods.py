"""The ndarray methods and attributes of tracers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._trees import flatten
from .. import ops
from ..graph import refusal
from ..sizes import product
from . import numbers
from .arguments import is_traced, tensor
from .array import Array, from_size, result
from .context import context
from .dispatch import call, call_eagerly
from .rows import Column, Rows

# NumPy has a function of each of these names, which takes the array first.
AS_FUNCTIONS = [
    "all",
    "any",
    "argmax",
    "argmin",
    "argpartition",
    "argsort",
    "choose",
    "clip",
    "conjugate",
    "cumprod",
    "cumsum",
    "diagonal",
    "dot",
    "max",
    "mean",
    "min",
    "nonzero",
    "prod",
    "put",
    "ravel",
    "repeat",
    "round",
    "searchsorted",
    "squeeze",
    "std",
    "sum",
    "swapaxes",
    "take",
    "trace",
    "var",
]


def _function(name: str, *args: Any, **kwargs: Any) -> Any:
    return call(getattr(np, name), args, kwargs)


def _astype(
    self: Array, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    if not np.can_cast(self.dtype, dtype := np.dtype(dtype), casting):
        raise TypeError(f"cannot cast from {self.dtype} to {dtype} by the rule {casting!r}")
    if dtype.kind in "Mm":
        from .times import Times

        counts = ops.where(ops.isnan(self.tensor), np.iinfo(np.int64).min, tensor(self, np.int64))
        return call(Times, (result(counts), dtype), {})
    if self.form != "array":
        return result(tensor(self, dtype))
    return _function("array", self, dtype, copy=copy or None, order=order)


def _item(self: Array, *index: Any) -> Any:
    element = (
        self
        if not index
        else _function("ravel", self)[index[0]]
        if np.ndim(index) == len(index) == 1
        else self[index]
    )
    if self.dtype == np.uint64:
        return numbers.as_int(tensor(element))
    return result(ops.reshape(tensor(element, _python_type(self)), ()), "number")


def _python_type(self: Array) -> Any:
    return {"b": bool, "f": float, "c": complex, "O": object, "U": object}.get(self.dtype.kind, int)


def _as_rows(self: Array) -> Rows:
    """The items of `tolist`, where the first axis is dynamic."""
    x = tensor(self, _python_type(self))
    inner = [ops.known(size, "an inner axis of tolist") for size in x.shape[1:]]
    places, layout = flatten(np.arange(math.prod(inner)).reshape(inner).tolist())
    flat = ops.reshape(x, [x.shape[0], len(places)])
    return Rows(layout, [Column(ops.pick(flat, 1, at), None, (), "number") for at in places])


def _tolist(self: Array) -> Any:
    if not is_traced(self):
        return np.asarray(self).tolist()
    if self.ndim and not isinstance(self.tensor.shape[0], int):
        return context().heap.born([_as_rows(self)])
    return context().heap.born([_tolist(row) for row in self]) if self.ndim else _item(self)


def _view(self: Array, dtype: Any = None) -> Any:
    if dtype is None or dtype is np.ndarray or np.dtype(dtype) == self.dtype:
        return self[...]
    return self.view_or_copy(ops.reinterpret(self.tensor, np.dtype(dtype)))


def _packed(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 else args


def _in_place(name: str) -> Callable[..., None]:
    return lambda self, *args, **kwargs: self.assign(tensor(_function(name, self, *args, **kwargs)))


METHODS: dict[str, Callable[..., Any]] = {
    "astype": _astype,
    "compress": lambda self, condition, *args, **kwargs: _function(
        "compress", condition, self, *args, **kwargs
    ),
    "conj": lambda self: np.conjugate(self) if self.dtype.kind == "c" else self,
    "conjugate": lambda self: METHODS["conj"](self),
    "copy": lambda self, order="C": _function("copy", self, order) if self.form == "array" else self,
    "fill": lambda self, value: self.assign(tensor(value, self.dtype)),
    "flatten": lambda self, order="C": _function("copy", _function("ravel", self, order), "C"),
    "item": _item,
    "partition": _in_place("partition"),
    "reshape": lambda self, *shape, **kwargs: _function("reshape", self, _packed(shape), **kwargs),
    "setflags": lambda self, write=None: None,
    "sort": _in_place("sort"),
    "tolist": _tolist,
    "transpose": lambda self, *axes: _function("transpose", self, _packed(axes) if axes else None),
    "to_device": lambda self, device: self,
    "view": _view,
}


class Flat:
    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Any:
        return result(tensor(Array(ops.ravel(self.array.tensor))[index]))

    def __setitem__(self, index: Any, value: Any) -> None:
        flat = Array(ops.ravel(self.array.tensor))
        flat[index] = value
        self.array.assign(ops.reshape(flat.tensor, self.array.tensor.shape))

    def __iter__(self) -> Any:
        return iter(Array(ops.ravel(self.array.tensor)))


class _Flags(dict[str, bool]):
    def __getattr__(self, name: str) -> bool:
        return self[name.upper()]


def _flags(self: Array) -> _Flags:
    """Libraries ask for these only to choose a layout, which changes no value."""
    flags = _Flags.fromkeys(["F", "F_CONTIGUOUS", "FORTRAN", "FNC"], self.ndim < 2 and self.is_contiguous)
    flags |= dict.fromkeys(["C", "C_CONTIGUOUS", "CONTIGUOUS", "FORC"], self.is_contiguous)
    is_writable = all(view.write for view in self.views)
    return _Flags(flags, ALIGNED=True, OWNDATA=not self.views, WRITEABLE=is_writable, W=is_writable)


def strides_of(self: Array) -> tuple[Any, ...]:
    """Those of a C-contiguous array. `as_strided` takes every array to be one, so the two agree."""
    shape = self.tensor.shape
    return tuple(from_size(product(shape[axis + 1 :]) * self.dtype.itemsize) for axis in range(self.ndim))


ATTRIBUTES: dict[str, Callable[[Array], Any]] = {
    "T": lambda self: _function("transpose", self),
    "mT": lambda self: _function("swapaxes", self, -1, -2),
    "real": lambda self: _function("real", self),
    "imag": lambda self: _function("imag", self),
    "device": lambda self: "cpu",
    "flags": _flags,
    "flat": Flat,
    "itemsize": lambda self: self.dtype.itemsize,
    "nbytes": lambda self: self.size * self.dtype.itemsize,
    "strides": strides_of,
}


def attribute(self: Array, name: str) -> Any:
    if name in ATTRIBUTES:
        return ATTRIBUTES[name](self)
    if name in METHODS:
        return lambda *args, **kwargs: METHODS[name](self, *args, **kwargs)
    if name in AS_FUNCTIONS:
        return lambda *args, **kwargs: _function(name, self, *args, **kwargs)
    if name.startswith("_") or not hasattr(np.ndarray, name):
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
    if not is_traced(self) and name not in ("base", "data", "ctypes", "resize"):
        if not callable(value := getattr(np.asarray(self), name)):
            return value
        return lambda *args, **kwargs: call_eagerly(getattr(np.ndarray, name), (self, *args), kwargs)
    raise refusal(f".{name} of a traced array cannot be exported", "leave it out of the function")
