"""Input validation. Shapes and types are checked while tracing, and values by the model."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import get_config

from .. import ops
from ..graph import Tensor, refusal
from ..numpy.arguments import array, tensor
from ..numpy.array import Array
from ..numpy.context import context, failure, raise_if
from ..numpy.dispatch import rule
from ..numpy.interpreter.calls import owner_of
from .sparse import Sparse

# The estimators of these packages only multiply their input by a matrix, so it need not be made dense.
_MULTIPLYING = "sklearn.linear_model.", "sklearn.neural_network."


def reject_if(mask: Tensor, error: ValueError) -> None:
    """Raise if any element is true. scikit-learn's handlers only reword errors, so they get no branch."""
    failed = ops.any_of(mask, range(mask.ndim))
    frames = (frame for frame in context().frames if owner_of(frame.function) == "user")
    if ops.number(failed) is not None or any(frame.may_catch(ValueError) for frame in frames):
        raise_if(failed, error)
    else:
        ops.require(failed, failure(error))


@rule("sklearn.utils.validation._assert_all_finite")
def assert_all_finite(X: Any, allow_nan: bool = False, input_name: str = "", **_: Any) -> None:
    x = tensor(X)
    if x.kind == "f" and not get_config()["assume_finite"]:
        failed = ops.isinf(x) if allow_nan else ~ops.isfinite(x)
        what = "infinity" if allow_nan else "NaN or infinity"
        reject_if(failed, ValueError(f"{input_name or 'an input'} contains {what}"))


def _converted_type(own: np.dtype[Any], wanted: Any) -> np.dtype[Any]:
    if isinstance(wanted, str) and wanted == "numeric":
        if own.kind in "OU":
            raise ValueError("the estimator takes numbers, not strings; encode them first")
        return own
    if isinstance(wanted, list | tuple):
        wanted = None if own in wanted else wanted[0]
    return own if wanted is None else np.dtype(wanted)


@rule("sklearn.utils.validation.check_array")
def check_array(
    X: Any,
    accept_sparse: Any = False,
    *,
    dtype: Any = "numeric",
    copy: bool = False,
    force_writeable: bool = False,
    ensure_all_finite: bool | str = True,
    ensure_non_negative: bool = False,
    ensure_2d: bool = True,
    allow_nd: bool = False,
    estimator: Any = None,
    input_name: str = "",
    **_: Any,
) -> Array | Sparse:
    if isinstance(X, Sparse) and not accept_sparse:
        raise TypeError("the estimator takes no sparse matrix; call .toarray() on it first")
    stays_sparse = isinstance(X, Sparse) and type(estimator).__module__.startswith(_MULTIPLYING)
    given = X.entries if stays_sparse else array(X)
    if (ensure_2d and given.ndim < 2) or (given.ndim > 2 and not allow_nd):
        raise ValueError(f"the estimator takes a matrix with a row for each sample, not {given.tensor}")
    wanted = _converted_type(given.dtype, dtype)
    if wanted.kind in "iu":
        assert_all_finite(given, input_name=input_name)
    is_copied = copy or wanted != given.dtype or (force_writeable and not given.flags.writeable)
    checked = Array(tensor(given, wanted)) if is_copied else given
    if ensure_all_finite:
        assert_all_finite(checked, ensure_all_finite == "allow-nan", input_name)
    if ensure_non_negative:
        check_non_negative(checked, type(estimator).__name__)
    return X.with_entries(checked) if stays_sparse else checked


@rule("sklearn.utils.validation.check_non_negative")
def check_non_negative(X: Any, whom: str) -> None:
    reject_if(tensor(X) < 0, ValueError(f"negative values are passed to {whom}"))


@rule("sklearn.utils.validation._check_n_features")
def check_n_features(estimator: Any, X: Any, reset: bool) -> None:
    name = type(estimator).__name__
    if reset:
        raise refusal(
            f"{name} is fitted to the model's input", "fit it first, and export a method such as predict"
        )
    if (wanted := getattr(estimator, "n_features_in_", None)) is not None:
        shape = X.sizes if isinstance(X, Sparse) else tensor(X).shape
        if len(shape) < 2:
            raise ValueError(f"{name} takes a matrix with a row for each sample")
        error = ValueError(f"X has {shape[1]} features, but {name} was fitted with {wanted}")
        reject_if(~ops.equal(ops.scalar(shape[1]), wanted), error)


@rule(
    "sklearn.utils.validation._check_feature_names",
    "sklearn.utils.validation._get_feature_names",
    "sklearn.utils._param_validation.validate_parameter_constraints",
)
def fall_away(*_: Any, **__: Any) -> None:
    """An array has no feature names, and parameters are checked when the export is verified."""


@rule("sklearn.utils.validation._num_samples")
def num_samples(x: Any) -> Any:
    return (x if isinstance(x, Sparse) else array(x)).shape[0]


@rule("sklearn.utils.fixes._object_dtype_isnan")
def object_isnan(X: Any) -> Tensor:
    return ops.isnan(tensor(X))
