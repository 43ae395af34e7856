"""The tracer that replaces an array, a NumPy scalar or a Python number in the traced function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import ops
from ..graph import DType, Tensor, constant, is_visible, refusal
from ..sizes import Size, Symbol, product, serials
from .context import context, decide
from .memory import Memory, View

Form = Literal["array", "scalar", "number"]
_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex, "O": str, "U": str}


class Symbolic:
    """An object of ours, other than an `Array`, that depends on the model's inputs."""

    def as_tensor(self, dtype: Any = None) -> Tensor:
        raise refusal(f"a model cannot compute with this {type(self).__name__.lower()}", "use plain arrays")


class Array:
    """A tracer. The "scalar" and "number" forms are immutable, and a "number" is weakly typed (NEP 50)."""

    __array_priority__ = 1000

    def __init__(
        self, content: Tensor | Memory | Symbol, form: Form = "array", views: tuple[View, ...] = ()
    ) -> None:
        self.form, self.views, self.serial = form, views, next(serials)
        # A size stays symbolic as long as possible, so that arrays made from it have known shapes.
        self.extent = content if isinstance(content, Symbol) else None
        if not isinstance(content, Memory):
            content = Memory(ops.scalar(content) if isinstance(content, Symbol) else content)
        self.memory = content
        # Whether NumPy is sure to store the array C-contiguously, so that reshaping gives a view.
        self.is_contiguous = not views and context().layouts_are_plain
        # For a comparison of sizes, its result when no dynamic axis is empty.
        self.usually: bool | None = None
        # For a NumPy scalar, whether it is a Python number on some paths, which neither wraps nor overflows.
        self.may_be_number = False
        self._read: tuple[Tensor | None, Tensor] = None, content.tensor

    @property
    def tensor(self) -> Tensor:
        context().heap.note_read(self.memory, "tensor")
        return self.part_of(self.memory.read())

    def part_of(self, whole: Tensor) -> Tensor:
        """The array's elements if its memory holds `whole`."""
        if self._read[0] is not whole or not is_visible(self._read[1]):
            part = whole
            for view in self.views:
                part = view.read(part)
            self._read = whole, part
        return self._read[1]

    def assign(self, value: Tensor) -> None:
        if self.form != "array":
            raise TypeError("a scalar cannot be written to")
        own, context().relies_on_sizes = self.tensor, True
        if extra := max(value.ndim - own.ndim, 0):
            value = ops.squeeze(value, *range(extra))
        self.memory.write(self.views, ops.broadcast_to(ops.cast(value, own.dtype), own.shape))

    def view_of(
        self,
        read: Callable[[Tensor], Tensor],
        write: Callable[[Tensor, Tensor], Tensor] | None,
        *,
        dense: bool = False,
    ) -> Array:
        if self.form != "array":
            return Array(read(self.tensor))
        view = Array(self.memory, views=(*self.views, View(read, write)))
        view.is_contiguous, view._read = dense and self.is_contiguous, (self.memory.tensor, read(self.tensor))
        return view

    def view_or_copy(self, value: Tensor) -> Array:
        """Wrap a result that may alias this array: a view or a copy, depending on NumPy's layout."""
        result = Array(value)
        result.memory.may_overlap(self.memory.aliases())
        return result

    @property
    def python_type(self) -> type[Any]:
        if self.form == "number":
            return _PYTHON_TYPES[self.dtype.kind]
        return np.ndarray if self.form == "array" else self.dtype.type

    @property
    def dtype(self) -> DType:
        return self._read[1].dtype

    @property
    def ndim(self) -> int:
        return self._read[1].ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        context().relies_on_sizes = True
        return tuple(map(from_size, self.tensor.shape))

    @property
    def size(self) -> Any:
        context().relies_on_sizes = True
        return from_size(product(self.tensor.shape))

    def concrete(self, what: str, hint: str) -> NDArray[Any]:
        if (value := self.tensor.value) is not None:
            return value
        if self.extent is not None:
            ops.known(self.extent, f"a size that is {what}")
        raise refusal(f"a traced value is {what}, but it has no elements until the model runs", hint)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        hint = (
            "use NumPy's own functions on it, and pass a table or a buffer through np.asarray before indexing"
        )
        return np.array(self.concrete("given to code that needs a real array", hint), dtype, copy=copy)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self.concrete("used as a Python integer", "use a constant there"))

    def _python(self) -> Any:
        return self.concrete(
            "turned into a Python number", "leave it an array, and use NumPy's functions on it"
        ).item()

    def __int__(self) -> int:
        return int(self._python())

    def __float__(self) -> float:
        return float(self._python())

    def __complex__(self) -> complex:
        return complex(self._python())

    def __hash__(self) -> int:
        if self.extent is not None and context().frames[-1].is_library:
            # A library puts shapes in a set only to skip a broadcast.
            return hash(self.extent)
        if self.form == "array":
            raise TypeError("unhashable type: 'numpy.ndarray'")
        raise refusal("a traced value is used as a key", "look it up in an array, or with np.select")

    def __bool__(self) -> bool:
        if isinstance(count := product(self.tensor.shape), int) and count != 1:
            raise ValueError("the truth of an array with several elements is ambiguous; use .any() or .all()")
        if self.extent is not None:
            return bool(operator.ne(self, 0))
        x = ops.reshape(self.tensor, ())
        return decide(
            ~ops.equal(x, constant("", x.dtype)) if x.kind in "OU" else ops.cast(x, bool), self.usually
        )

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return ops.known(self.tensor.shape[0], "the length")

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        if not isinstance(length := self.tensor.shape[0], int):
            raise refusal(
                f"code that is not traced goes over an axis whose size is {length}",
                "write a `for` loop, or pass dynamic_shapes=False",
            )
        return (self[index] for index in range(length))

    def __getitem__(self, index: Any) -> Any:
        from .indexing import read

        return read(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        from .indexing import write

        write(self, index, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from .ufuncs import apply_method

        return apply_method(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from .dispatch import call

        return call(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    def __getattr__(self, name: str) -> Any:
        from .methods import attribute

        return attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            return vars(self).update(vars(self.reshape(value)))
        if name in ("dtype", "flat", "real", "imag", "strides"):
            raise refusal(f"setting .{name} cannot be traced", "make a new array, or assign to [...] of it")
        super().__setattr__(name, value)

    def __copy__(self, _: Any = None) -> Array:
        return Array(self.tensor) if self.form == "array" else self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        context().made_text |= self.tensor.value is None
        if self.extent is not None:
            return repr(self.extent)
        return f"<traced {self.tensor}>" if self.tensor.value is None else repr(self.tensor.value)

    def __str__(self) -> str:
        return repr(self) if self.tensor.value is None else str(self.tensor.value)

    def __format__(self, specification: str) -> str:
        return repr(self) if self.tensor.value is None else format(self.tensor.value, specification)


def form_of(value: Any) -> Form:
    if isinstance(value, Array):
        return value.form
    return (
        "array" if isinstance(value, np.ndarray) else "scalar" if isinstance(value, np.generic) else "number"
    )


def merged(made: Any, values: Iterable[Any]) -> Any:
    """`made`, which is one of these values, depending on the data."""
    if isinstance(made, Array) and made.form == "scalar":
        made.may_be_number = any(map(may_be_number, values))
    return made


def may_be_number(value: Any) -> bool:
    return form_of(value) == "number" or getattr(value, "may_be_number", False)


def is_plain(array: np.ndarray[Any, Any]) -> bool:
    is_text = array.dtype.kind == "U" or (
        array.dtype.kind == "O" and all(isinstance(x, str) for x in array.flat)
    )
    return type(array) in (np.ndarray, np.memmap) and (array.dtype.kind in "biufc" or is_text)


def captured(source: np.ndarray[Any, Any]) -> Any:
    """The tracer that stands for a real array from now on. Writes to it leave the real one as it is."""
    known = context().captured
    if id(source) not in known:
        if not is_plain(source):
            return source
        made = Array(Memory(constant(source, source.dtype.newbyteorder("=")), is_new=False))
        made.serial, made.is_contiguous = -1, source.flags.c_contiguous
        context().layouts_are_plain &= source.flags.c_contiguous
        for other, earlier in known.values() if source.base is not None or len(known) < 256 else ():
            if np.may_share_memory(source, other):
                made.memory.may_overlap({earlier.memory})
                made.memory.is_stale |= not np.may_share_memory(other, earlier.memory.tensor.value)
        known[id(source)] = source, made
    return known[id(source)][1]


def from_size(size: Size, form: Form = "number") -> Any:
    if isinstance(size, int):
        return size if form == "number" else np.int64(size)
    return Array(size, form)


def result(tensor: Tensor, form: Form = "scalar") -> Any:
    """Wrap a tensor as NumPy returns results: rank 0 becomes a scalar."""
    if tensor.ndim:
        return Array(tensor)
    if tensor.value is not None:
        return tensor.value.item() if form == "number" else tensor.value[()]
    return Array(tensor, form)
