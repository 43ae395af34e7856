from __future__ import annotations

import os
from typing import Literal, Protocol, runtime_checkable

from . import _native
from ._model import Model
from .errors import InputError


@runtime_checkable
class Tokenizer(Protocol):
    def to_str(self) -> str: ...


def tokenizer(
    source: str | os.PathLike[str] | bytes | Tokenizer,
    *,
    pairs: bool = False,
    max_length: int | None = None,
    truncation: Literal["longest_first", "only_first", "only_second"] | None = None,
    truncation_side: Literal["left", "right"] | None = None,
    pad_to_max_length: bool = False,
    pad_token: str | None = None,
    padding_side: Literal["left", "right"] | None = None,
    add_special_tokens: bool = True,
) -> Model:
    """A model from the strings `text` to padded `input_ids`, `attention_mask` and `token_type_ids`.

    `source` is the path, the folder or the bytes of a tokenizer.json, or a `tokenizers.Tokenizer`. What is
    left at None comes from there, or from the tokenizer_config.json beside the file.
    With `pairs`, the model takes `text_pair` too. A `max_length` of 0 truncates nothing.

    The vocabulary is inside the model. Its operator is our own, so it runs in sardonyx only.
    """
    if isinstance(source, Tokenizer):
        source = source.to_str().encode()
    if not isinstance(source, str | os.PathLike | bytes):
        raise TypeError(
            f"a tokenizer is a path, bytes or a tokenizers.Tokenizer, not {type(source).__name__}\n"
            "  hint: for one from transformers, give the folder that its save_pretrained writes"
        )
    if max_length is not None and max_length < 0:
        raise InputError(f"max_length cannot be {max_length}\n  hint: 0 truncates nothing")
    keywords = {
        "pairs": pairs,
        "max_length": max_length,
        "truncation": truncation,
        "truncation_side": truncation_side,
        "pad_to_max_length": pad_to_max_length,
        "pad_token": pad_token,
        "padding_side": padding_side,
        "add_special_tokens": add_special_tokens,
    }
    return Model(_native.tokenizer(source, keywords))
