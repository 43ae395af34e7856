"""What `Model.quantize` takes and reports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ._arrays import as_feed
from .errors import InputError


@dataclass(frozen=True)
class Measurement:
    """A quantised model beside its original.

    `error` is the norm of the difference over that of the original's `output`, the worst one, as a mean over
    the samples. `speed` is the original's time over the quantised model's.
    """

    on: Literal["held_out", "calibration", "random"]
    samples: int
    error: float
    output: str
    same_best_class: float | None
    speed: float


@dataclass(frozen=True, repr=False)
class QuantizeReport:
    """What quantisation did. The sizes are those of the weights, and `float_layers` were too sensitive."""

    to: str
    layers: int
    float_layers: list[str]
    calibration_samples: int
    original_bytes: int
    bytes: int
    measurement: Measurement | None
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text


def report_of(fields: dict[str, Any], text: str) -> QuantizeReport:
    measured = fields.pop("measurement")
    return QuantizeReport(measurement=measured and Measurement(**measured), _text=text, **fields)


def samples_of(data: Any, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Each sample as a dict. For a model with one input, a sample may be just its array."""
    if data is None:
        return
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise InputError(f"the data is an iterable of dicts of inputs, not a {type(data).__name__}")
    count = 0
    for count, sample in enumerate(
        [data] if isinstance(data, Mapping) or hasattr(data, "__array__") else data, 1
    ):
        if isinstance(sample, Mapping):
            yield as_feed(sample)
        elif len(inputs) == 1 and hasattr(sample, "__array__"):
            yield {inputs[0]: sample}
        else:
            raise InputError(
                f"sample {count - 1} is a {type(sample).__name__}, and not a dict of inputs by name"
            )
    if not count:
        raise InputError("the data has no samples; to quantise without any, give None")
