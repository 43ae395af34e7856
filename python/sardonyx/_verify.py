"""Models and the test data that came with them."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

from . import _native


@dataclass(frozen=True)
class ModelReport:
    """The outcome for one model. `details` says what differs, or why it could not be run."""

    path: str
    passed: bool
    details: str


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `verify`. It is true if every model passed, and prints as the command's report."""

    models: tuple[ModelReport, ...]

    @property
    def passed(self) -> bool:
        """Whether every model has test data, and gave its outputs."""
        return all(model.passed for model in self.models)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        passed = sum(model.passed for model in self.models)
        tally = f"{passed} passed, {len(self.models) - passed} failed"
        return "\n".join([*(model.details for model in self.models), tally])


def verify(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    rtol: float | None = None,
    atol: float | None = None,
    decimal: int | None = None,
    threads: int = 0,
) -> Report:
    """Run every model at these paths on its test data, and compare the outputs with the stored ones.

    A path is an .onnx file, a Model Zoo folder or .tar.gz archive, or a folder with many of those. Whatever
    goes wrong is a failure in the report, so write `assert verify(path)`. The tolerances are by default those
    of a data.json beside the model, or else 1e-3 and 1e-7. `decimal` asks for a difference under
    1.5 * 10**-decimal instead.
    """
    models = []
    for each in path, *more:
        for report, details in _native.verify(each, (rtol, atol, decimal), threads):
            models.append(ModelReport(report["path"], report["passed"], details))
            for warning in report["warnings"]:
                warnings.warn(f"{report['path']}: {warning}", stacklevel=2)
    return Report(tuple(models))


def load_test_data(path: str | os.PathLike[str]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The (inputs, outputs) pairs of a Model Zoo folder or archive, or those beside an .onnx file.

    Both are dicts by the model's names, in its order, and are shaped for it.
    """
    return _native.load_test_data(path)
