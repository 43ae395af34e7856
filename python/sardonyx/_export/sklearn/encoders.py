"""Encoders of categories, which scikit-learn looks up in Python's sets and dicts."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..._builder import Builder, Var
from .. import ops
from ..graph import Tensor, constant, nodes, refusal
from ..numpy.arguments import tensor
from ..numpy.array import Array
from ..numpy.dispatch import rule
from .forest import ML, ML_OPSET
from .sparse import Sparse
from .validation import check_array, check_n_features, reject_if

_UNKNOWN = -1


@dataclass(frozen=True)
class _Dictionary:
    """A LabelEncoder, from strings or integers to codes."""

    keys: tuple[Any, ...]
    codes: tuple[int, ...]

    def __call__(self, builder: Builder, x: Var) -> Var:
        builder.import_domain(ML, ML_OPSET)
        keys: dict[str, Any] = {"keys_int64s" if x.dtype == np.int64 else "keys_strings": list(self.keys)}
        found: Var = builder.op(
            "LabelEncoder", x, domain=ML, values_int64s=list(self.codes), default_int64=_UNKNOWN, **keys
        )
        return found


def _looked_up(x: Tensor, table: dict[Any, int]) -> Tensor:
    return nodes(
        "Custom", [x], [(np.int64, x.shape)], write=_Dictionary(tuple(table), tuple(table.values()))
    )[0]


def _searched(x: Tensor, table: dict[Any, int]) -> Tensor:
    keys, codes = zip(*sorted(table.items()), strict=True)
    x = ops.cast(x, np.float64)
    at = ops.searchsorted(constant(keys[:-1], x.dtype), x, right=False)
    is_known = ops.equal(ops.take(constant(keys, x.dtype), at, 0), x)
    return ops.where(is_known, ops.take(constant(codes, np.int64), at, 0), _UNKNOWN)


def _codes(x: Tensor, categories: NDArray[Any]) -> Tensor:
    """The position of each element among the categories, or `_UNKNOWN`."""
    kinds = str if x.kind in "OU" else numbers.Real
    table: dict[Any, int] = {key: at for at, key in enumerate(categories.tolist()) if isinstance(key, kinds)}
    if not table:
        raise refusal(
            f"the input is {x.dtype}, but the categories are {categories.dtype}", "pass it as in fit"
        )
    if x.kind in "OU":
        return _looked_up(x, table)
    missing = [table.pop(key) for key in list(table) if math.isnan(key)]
    if not table:
        codes = ops.full(x.shape, _UNKNOWN, np.int64)
    elif all(abs(key) < 2**62 and key % 1 == 0 for key in table):
        whole = ops.cast(x, np.int64)
        codes = _looked_up(whole, {int(key): code for key, code in table.items()})
        codes = ops.where(ops.equal(ops.cast(whole, x.dtype), x), codes, _UNKNOWN) if x.kind == "f" else codes
    else:
        codes = _searched(x, table)
    return ops.where(ops.isnan(x), missing[0], codes) if missing else codes


def _require_known(codes: Tensor, where: str) -> None:
    reject_if(codes < 0, ValueError(f"{where} finds an unknown category"))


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
    check_is_fitted(self)
    codes, is_set = to_codes(self, X, self.handle_unknown, "allow-nan")
    widths = np.array(self._n_features_outs)
    if (dropped := self._drop_idx_after_grouping) is not None:
        gaps = constant(
            [width if at is None else at for at, width in zip(dropped, widths, strict=True)], np.int64
        )
        is_set &= ~ops.equal(codes, gaps)
        codes = ops.maximum(codes - ops.cast(codes >= gaps, np.int64), 0)
    entries, columns = ops.cast(is_set, self.dtype), codes + constant(np.cumsum(widths) - widths)
    if not widths.all():
        entries, columns = (
            ops.take(each, constant(np.flatnonzero(widths)), 1) for each in (entries, columns)
        )
    made = Sparse(entries, columns, int(widths.sum()))
    return made if self.sparse_output else made.toarray()


@rule("sklearn.preprocessing._label.LabelBinarizer.transform")
def binarize_labels(self: Any, y: Any) -> Array | Sparse:
    check_is_fitted(self)
    labels, count = tensor(y), len(self.classes_)
    if labels.ndim != 1 or count < 2 or self.y_type_ not in ("binary", "multiclass"):
        raise refusal(
            "only a vector of labels of several classes can be binarized", "compare with == instead"
        )
    codes = _codes(labels, self.classes_)
    if count == 2:
        # A third label would change the number of columns.
        _require_known(codes, "LabelBinarizer")
    is_set = ops.equal(ops.unsqueeze(codes, 1), constant(range(count == 2, count), np.int64))
    made = ops.choose(
        is_set, self.pos_label, self.neg_label, labels.dtype if labels.kind == "i" else np.int64
    )
    return Sparse(made) if self.sparse_output else Array(made)
