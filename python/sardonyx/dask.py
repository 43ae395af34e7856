"""Running a model over the blocks of a Dask array, or the partitions of a dataframe.

The model is one task of the graph. So each worker gets it once, and opens one session, which its threads
share; and a worker that takes over from a lost one can get it again. This needs the extra `sardonyx[dask]`.
"""

from __future__ import annotations

import hashlib
import operator
import pickle
import threading
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ._arrays import converted
from ._model import Model, Source, load
from ._options import SessionOptions
from ._prepare import open_session, overridden
from .errors import InputError

try:
    import dask
except ImportError as error:
    raise ImportError('sardonyx.dask needs Dask\n  hint: pip install "sardonyx[dask]"') from error

__all__ = ["map_blocks", "map_partitions"]


class _Resident:
    """A model in a worker. The first block opens its session, which lives as long as Dask keeps the task."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self._lock = pickled, threading.Lock()
        self._session: Any = None

    def run(self, names: list[str], *inputs: Any) -> dict[str, Any]:
        with self._lock:
            if self._session is None:
                self._session = open_session(*pickle.loads(self._pickled))
        dtypes = {port.name: port.dtype for port in self._session.inputs()}
        results = self._session.run(converted(dict(zip(names, inputs, strict=True)), dtypes), None)
        outputs = {port.name: result for port, result in zip(self._session.outputs(), results, strict=True)}
        for name, result in outputs.items():
            if np.ndim(result) == 0 or len(result) != len(inputs[0]):
                message = f'output "{name}" has the shape {np.shape(result)} for {len(inputs[0])} rows'
                raise InputError(f"{message}\n  hint: map only the outputs that have a row for each row")
        return outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return _resident, (self._pickled,)


_residents: WeakValueDictionary[bytes, _Resident] = WeakValueDictionary()
_residents_lock = threading.Lock()


def _resident(pickled: bytes) -> _Resident:
    """One for each model in a process, however often it arrives."""
    with _residents_lock:
        return _residents.setdefault(hashlib.sha256(pickled).digest(), _Resident(pickled))


def _as_task(model: Model, options: SessionOptions | None, outputs: list[str]) -> tuple[_Resident, Any]:
    import cloudpickle

    # Dask runs a block on each core already.
    options = options or SessionOptions(intra_op_num_threads=1)
    pickled = cloudpickle.dumps((overridden(model, options), options, outputs))
    resident, key = _resident(pickled), f"sardonyx-model-{hashlib.sha256(pickled).hexdigest()[:32]}"
    return resident, dask.delayed(resident, name=key, traverse=False)


def _chosen(model: Model, outputs: str | Sequence[str] | None) -> list[str]:
    if outputs is None:
        return [port.name for port in model.outputs]
    return [outputs] if isinstance(outputs, str) else list(outputs)


def map_blocks(
    model: Source,
    inputs: Any,
    outputs: str | Sequence[str] | None = None,
    *,
    options: SessionOptions | None = None,
) -> Any:
    """Run a model on each block of rows, lazily.

    `inputs` is a Dask array, or a dict of them by the model's names. `outputs` is the name of any value, by
    default the first output, which gives an array; or a list of names, which gives a dict of arrays.
    """
    import dask.array as da

    loaded = load(model)
    if not isinstance(inputs, Mapping):
        inputs = {port.name: inputs for port in loaded.inputs[:1]}
    if set(inputs) != {port.name for port in loaded.inputs} or not inputs:
        raise InputError(f"the model takes {loaded.inputs}, but is given {list(inputs)}")
    arrays = {name: da.asarray(array) for name, array in inputs.items()}
    names = _chosen(loaded, outputs)[: 1 if outputs is None else None]

    # Only the first axis is split among the runs. Each of the others has an index of its own.
    indexed = [
        part
        for number, array in enumerate(arrays.values())
        for part in (array, (0, *((number + 1) * 100 + axis for axis in range(1, array.ndim))))
    ]
    task, meta = _as_task(loaded, options, names)[1], np.empty(0, object)
    results = da.blockwise(
        _Resident.run, (0,), task, None, list(arrays), None, *indexed, concatenate=True, meta=meta
    )

    sizes = {
        size: int(actual)
        for port in loaded.inputs
        for size, actual in zip((port.shape or ())[1:], arrays[port.name].shape[1:], strict=False)
        if isinstance(size, str) and actual > 0
    }
    values = (loaded.with_dims(sizes) if sizes else loaded).values

    def pick(name: str) -> Any:
        if name not in values or values[name].dtype is None or not values[name].shape:
            message = f'"{name}" is no value of the model that is known to be a tensor with rows'
            raise InputError(f"{message}\n  hint: name the `outputs` to map")
        dtype, shape = values[name].dtype, values[name].shape or ()
        axes = {axis: size if isinstance(size, int) else np.nan for axis, size in enumerate(shape) if axis}
        empty = np.empty((0,) * len(shape), dtype)
        return da.blockwise(
            operator.getitem, (0, *axes), results, (0,), name, None, new_axes=axes, meta=empty
        )

    return (
        pick(names[0])
        if outputs is None or isinstance(outputs, str)
        else {name: pick(name) for name in names}
    )


def map_partitions(
    model: Source,
    frame: Any,
    outputs: str | Sequence[str] | None = None,
    *,
    options: SessionOptions | None = None,
) -> Any:
    """Run a model on each partition of a Dask dataframe, lazily, and return a dataframe with the same index.

    Each input takes the column of its name. A lone input without one takes all the columns, as a matrix. An
    output with one number for each row becomes a column of its name, and any other a column `name_0`,
    `name_1` and so on for each number, or for each key of a classifier's maps.
    """
    import pandas as pd

    loaded, frame = load(model), frame.to_frame() if frame.ndim == 1 else frame
    ranks = {port.name: len(port.shape or ()) for port in loaded.inputs}
    if (missing := [name for name in ranks if name not in frame.columns]) and len(ranks) > 1:
        raise InputError(f"the dataframe has no columns for the inputs {missing}")
    resident, task = _as_task(loaded, options, _chosen(loaded, outputs))
    # One made-up row tells what the columns will be.
    row = {
        column: [0 if pd.api.types.is_numeric_dtype(dtype) else ""] for column, dtype in frame.dtypes.items()
    }
    meta = _run_partition(pd.DataFrame(row).astype(frame.dtypes.to_dict()), resident, ranks, None).iloc[:0]
    meta.index = frame._meta.index
    return frame.map_partitions(_run_partition, task, ranks, meta, meta=meta)


def _run_partition(part: Any, resident: _Resident, ranks: dict[str, int], empty: Any) -> Any:
    import pandas as pd

    if len(part) == 0:
        return empty
    inputs = [part[[name] if name in part.columns else part.columns].to_numpy() for name in ranks]
    inputs = [
        x[:, 0] if rank == 1 and x.shape[1] == 1 else x
        for x, rank in zip(inputs, ranks.values(), strict=True)
    ]
    columns: dict[str, Any] = {}
    for name, result in resident.run(list(ranks), *inputs).items():
        table = pd.DataFrame(result if isinstance(result, list) else result.reshape(len(part), -1))
        columns |= {name if table.shape[1] == 1 else f"{name}_{key}": table[key].to_numpy() for key in table}
    return pd.DataFrame(columns, index=part.index)
