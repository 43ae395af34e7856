"""Encoders of categories, which scikit-learn looks up in Python's sets and dicts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._builder import Builder, Var
from .. import ops
from ..graph import Tensor, constant, nodes, refusal
from ..numpy.arguments import tensor
from ..numpy.array import Array
from ..numpy.context import raise_if
from ..numpy.dispatch import rule
from .forest import ML, ML_OPSET
from .sparse import Sparse
from .validation import check_array, check_n_features

_UNKNOWN = -1


@dataclass(frozen=True)
class _Dictionary:
    words: tuple[str, ...]
    codes: tuple[int, ...]

    def __call__(self, builder: Builder, x: Var) -> Var:
        builder.import_domain(ML, ML_OPSET)
        words, codes = list(self.words), list(self.codes)
        return builder.op("LabelEncoder", x, domain=ML, keys_strings=words, values_int64s=codes, default_int64=_UNKNOWN)


def _codes(x: Tensor, categories: NDArray[Any]) -> Tensor:
    """The position of each element among the categories, or `_UNKNOWN`."""
    is_text = x.kind in "OU"
    kinds = str if is_text else (int, float, np.number, np.bool_)
    known = {value: at for at, value in enumerate(categories.tolist()) if isinstance(value, kinds)}
    if not known:
        raise refusal(f"the input is {x.dtype}, but the categories are {categories.dtype}", "pass it as in fit")
    if is_text:
        write = _Dictionary(tuple(known), tuple(known.values()))
        return nodes("Custom", [x], [(np.int64, x.shape)], write=write)[0]
    keys, codes = np.array(list(known)), np.array(list(known.values()))
    x = ops.cast(x, np.result_type(x.dtype, keys.dtype, np.int64))
    order = np.argsort(keys)
    table = constant(keys[order], x.dtype)
    # NaN sorts last, so leaving out the last key also finds it.
    at = ops.searchsorted(constant(keys[order[:-1]], x.dtype), x, right=False)
    nearest = ops.take(table, at, 0)
    is_known = ops.equal(nearest, x)
    if np.isnan(keys).any():
        is_known |= ops.isnan(x)
    return ops.where(is_known, ops.take(constant(codes[order], np.int64), at, 0), _UNKNOWN)


def _require_known(codes: Tensor, where: str) -> None:
    raise_if(ops.any_of(codes < 0, range(codes.ndim)), ValueError(f"{where} finds an unknown category"))


@rule("sklearn.utils._encode._encode")
def encode(values: Any, *, uniques: Any, check_unknown: bool = True) -> Tensor:
    codes = _codes(tensor(values), np.asarray(uniques))
    _require_known(codes, "the encoder")
    return codes


def _grouped(encoder: Any, column: int, codes: Tensor, kept: int | None) -> Tensor:
    """Give the infrequent categories one code. The category `kept` keeps its own."""
    if not encoder._infrequent_enabled or (infrequent := encoder._infrequent_indices[column]) is None:
        return codes
    groups = np.arange(len(encoder.categories_[column]))
    mapping = encoder._default_to_infrequent_mappings[column]
    groups[: len(mapping)] = mapping
    if kept is not None:
        groups[kept] = kept
    takes_unknown = encoder.handle_unknown in ("infrequent_if_exist", "warn")
    return ops.take(constant([*groups, groups[infrequent[0]] if takes_unknown else _UNKNOWN]), codes, 0)


@rule("sklearn.preprocessing._encoders._BaseEncoder._transform")
def to_codes(
    self: Any,
    X: Any,
    handle_unknown: str = "error",
    ensure_all_finite: bool | str = True,
    warn_on_unknown: bool = False,
    ignore_category_indices: dict[int, int] | None = None,
) -> tuple[Tensor, Tensor]:
    x = tensor(check_array(X, dtype=None, ensure_all_finite=ensure_all_finite))
    check_n_features(self, X, reset=False)
    kept = ignore_category_indices or {}
    columns = [
        _grouped(self, at, _codes(ops.pick(x, 1, at), categories), kept.get(at))
        for at, categories in enumerate(self.categories_)
    ]
    codes = ops.stack(columns, 1)
    if handle_unknown == "error":
        _require_known(codes, type(self).__name__)
        return codes, ops.full(codes.shape, True, bool)
    return ops.maximum(codes, 0), codes >= 0


@rule("sklearn.preprocessing._encoders.OneHotEncoder.transform")
def one_hot(self: Any, X: Any) -> Array | Sparse:
    codes, is_set = to_codes(self, X, self.handle_unknown, "allow-nan")
    widths = np.array(self._n_features_outs)
    if (dropped := self._drop_idx_after_grouping) is not None:
        gaps = constant([width if at is None else at for at, width in zip(dropped, widths, strict=True)], np.int64)
        is_set &= ~ops.equal(codes, gaps)
        codes = ops.maximum(codes - ops.cast(codes >= gaps, np.int64), 0)
    entries, columns = ops.cast(is_set, self.dtype), codes + constant(np.cumsum(widths) - widths)
    if not widths.all():
        entries, columns = (ops.take(each, constant(np.flatnonzero(widths)), 1) for each in (entries, columns))
    made = Sparse(entries, columns, int(widths.sum()))
    return made if self.sparse_output else made.toarray()
