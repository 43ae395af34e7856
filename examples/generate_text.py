"""Let SmolLM2 answer a question, one token at a time, with its keys and values kept in place.

    pip install huggingface_hub tokenizers
    python examples/generate_text.py model.onnx "Why is the sky blue?"

The model is an export of HuggingFaceTB/SmolLM2-135M-Instruct (Apache-2.0) that takes and gives its cache.
Optimum writes one, and so does `bench/run decode`, in the benchmark's folder.
"""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

import sardonyx as sx

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def generate(decoder: sx.Decoder, tokens: Sequence[int]) -> Iterator[int]:
    """The likeliest token after these, then the likeliest after that, and so on."""
    cache, wanted = sx.KeyValueCache(), [port.name for port in decoder.inputs]
    while True:
        seen = len(cache)
        feed = {
            "input_ids": [tokens],
            "attention_mask": [[1] * (seen + len(tokens))],
            "position_ids": [list(range(seen, seen + len(tokens)))],
        }
        logits = decoder.step(cache, {name: feed[name] for name in wanted})["logits"]
        tokens = [int(np.argmax(logits[0, -1]))]
        yield tokens[0]


def main(path: str, question: str = "Why is the sky blue?", most_tokens: int = 120) -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    tokenizer, stream = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")), DecodeStream()
    prompt = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    for count, token in enumerate(generate(sx.Decoder(path), prompt)):
        if token == tokenizer.token_to_id("<|im_end|>") or count == most_tokens:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main(*sys.argv[1:3])
