"""Join all-MiniLM-L6-v2 to its tokenizer, into one file that takes sentences, and compare a few with it.

    pip install huggingface_hub
    python examples/embed_sentences.py sentences.onnx
    sardonyx run sentences.onnx text='["A cat sits on the mat."]'

It downloads Xenova/all-MiniLM-L6-v2 (90 MB, Apache-2.0). The file that it writes runs in sardonyx only.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import sardonyx as sx

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = ["A cat sits on the mat.", "The kitten is resting on a rug.", "Interest rates rose again."]


def build() -> sx.Model:
    tokenizer = sx.tokenizer(hf_hub_download(REPOSITORY, "tokenizer.json"), max_length=256)
    encoder = sx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    return sx.compose(tokenizer, encoder)


def embed(model: sx.Model, sentences: list[str]) -> NDArray[np.float32]:
    """A unit vector for each sentence: the direction of the mean of its tokens' states."""
    states, mask = model.run({"text": sentences}, ["last_hidden_state", "attention_mask"]).values()
    sums = states.sum(axis=1, where=mask[..., None] == 1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "sentences.onnx"
    build().save(path)
    vectors = embed(sx.load(path), SENTENCES)
    for sentence, likeness in zip(SENTENCES, vectors @ vectors[0], strict=True):
        print(f"{likeness:5.2f}  {sentence}")
