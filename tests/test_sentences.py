"""The example that takes sentences, against the tokenizers package and ONNX Runtime."""

import runpy

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sardonyx as sx
from samples import EXAMPLES


def test_one_file_takes_sentences(command):
    example = runpy.run_path(str(EXAMPLES / "embed_sentences.py"))
    example["build"]().save("sentences.onnx")
    onnx.checker.check_model("sentences.onnx", full_check=True)
    model = sx.load("sentences.onnx")
    assert [port.name for port in model.inputs] == ["text"]

    sentences = [*example["SENTENCES"], "", "Crème brûlée in 東京!", "word " * 300]
    tokenizer = Tokenizer.from_file(hf_hub_download(example["REPOSITORY"], "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    rows = tokenizer.encode_batch(sentences)
    feed = {
        "input_ids": np.int64([row.ids for row in rows]),
        "attention_mask": np.int64([row.attention_mask for row in rows]),
        "token_type_ids": np.int64([row.type_ids for row in rows]),
    }
    session = onnxruntime.InferenceSession(hf_hub_download(example["REPOSITORY"], "onnx/model.onnx"))
    [expected] = session.run(None, feed)
    got = model.run({"text": sentences})["last_hidden_state"]
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4, strict=True)

    means = (expected * feed["attention_mask"][..., None]).sum(1) / feed["attention_mask"].sum(1)[:, None]
    vectors = means / np.linalg.norm(means, axis=1, keepdims=True)
    np.testing.assert_allclose(example["embed"](model, sentences), vectors, atol=1e-5)
    assert "[1, 4, 384]" in command("run", "sentences.onnx", 'text=["a cat"]').out
