"""Fitting a model's weights to data."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._model import Model, Source, load
from ._options import SessionOptions
from ._prepare import custom_operators, overridden, settings
from ._progress import ProgressBar
from .errors import Error, InputError, TrainingError


@dataclass(frozen=True)
class Epoch:
    """The results of one epoch. The last two fields are measured on the validation rows."""

    number: int
    loss: float
    validation_loss: float | None
    validation_accuracy: float | None

    def __str__(self) -> str:
        held_out = "" if self.validation_loss is None else f", held out {self.validation_loss:.4g}"
        right = "" if self.validation_accuracy is None else f", {self.validation_accuracy:.1%} right"
        return f"epoch {self.number}: loss {self.loss:.4g}{held_out}{right}"


@dataclass
class _Watch:
    bar: ProgressBar
    on_epoch: Callable[[Epoch], object] | None

    def __call__(
        self, epoch: int, batch: int, batches: int | None, loss: float, finished: tuple[Any, Any] | None
    ) -> None:
        if finished:
            result = Epoch(epoch, loss, *finished)
            if self.bar.shows:
                print(f"\r{result!s:79}", file=sys.stderr)
            if self.on_epoch:
                self.on_epoch(result)
        else:
            self.bar.draw(f"epoch {epoch}", batch, batches, f"loss {loss:.4g}")


def _named(arrays: Any) -> list[tuple[str, NDArray[Any]]]:
    if isinstance(arrays, Mapping):
        return [(name, np.asarray(array)) for name, array in arrays.items()]
    if not isinstance(arrays, tuple | list):
        raise InputError(f"a batch is a dict of arrays or a tuple of them, not a {type(arrays).__name__}")
    return [(f"array {position}", np.asarray(array)) for position, array in enumerate(arrays, 1)]


def _is_whole(data: Any) -> bool:
    is_sequence = isinstance(data, tuple | list)
    return isinstance(data, Mapping) or (is_sequence and all(hasattr(each, "__array__") for each in data))


def train(
    model: Source,
    data: str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]],
    *,
    loss: str,
    train: Sequence[str] = (),
    head: int | None = None,
    output: str | None = None,
    target: str | None = None,
    delimiter: str | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    epochs: int = 1,
    batch_size: int | None = None,
    optimizer: Literal["adamw", "sgd"] = "adamw",
    learning_rate: float = 1e-3,
    momentum: float = 0.9,
    weight_decay: float = 0,
    validation: float = 0,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    on_epoch: Callable[[Epoch], object] | None = None,
    progress: bool | None = None,
    options: SessionOptions | None = None,
) -> Model:
    """The model with its weights fitted to the data.

    `data` is an .npz or CSV file, or a dict or tuple of whole arrays, to be shuffled and cut into batches.
    Or it is an iterable of such batches, or a function that gives one for each epoch. `loss` is
    "cross_entropy", "mse", or the name of a value of the model. `train` has patterns for the weights to fit,
    and `head` gives the model a new last layer of so many classes. `validation` is the share of the rows to
    hold out. By default, `progress` is shown in a terminal. `delimiter`, `decimal_mark`, `header` and
    `encoding` settle what a table leaves open.

    Raises TrainingError, which has the last good `model`, if the loss stops being finite.
    """
    if optimizer not in ("adamw", "sgd"):
        raise InputError(f'the optimizer is "adamw" or "sgd", not {optimizer!r}')
    counts = {"head": head, "epochs": epochs, "batch_size": batch_size, "seed": seed}
    if negative := [name for name, count in counts.items() if (count or 0) < 0]:
        raise InputError(f"{negative[0]} cannot be negative")
    choices = {
        **counts,
        **{
            "loss": loss,
            "output": output,
            "target": target,
            "train": [train] if isinstance(train, str) else list(train),
        },
        **{"learning_rate": learning_rate, "weight_decay": weight_decay, "validation": validation},
        **{"momentum": momentum if optimizer == "sgd" else None, "checkpoint": checkpoint, "resume": resume},
        **{"delimiter": delimiter, "decimal_mark": decimal_mark, "header": header, "encoding": encoding},
    }
    options = options or SessionOptions()
    source = overridden(load(model), options)
    trainer = _native.Trainer(source._native, choices, settings(options), custom_operators(source, options))
    watch = _Watch(ProgressBar(progress), on_epoch)

    def start_epoch() -> Callable[[], Any]:
        source: Any = data
        batches = map(_named, source() if callable(source) else source)
        return lambda: next(batches, None)

    try:
        if isinstance(data, str | os.PathLike):
            trainer.fit_file(os.fspath(data), watch)
        elif _is_whole(data):
            trainer.fit(_named(data), watch)
        else:
            trainer.fit_batches(start_epoch, watch)
    except Error as error:
        if not trainer.has_diverged():
            raise
        diverged = TrainingError(str(error))
        diverged.model = Model(trainer.model())
        raise diverged from None
    return Model(trainer.model())
