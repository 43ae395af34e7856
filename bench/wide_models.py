"""Builds the wide set, of common architectures that the suite lacks: `wide_models.py FOLDER NAME...`.

Weights are seeded and random, except those of MiniLM and T5.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import onnx
import timm
import torch
import torchvision
import transformers
from skl2onnx import to_onnx
from sklearn.neighbors import KNeighborsRegressor
from torch.nn import Module

import wide_layers
from models import Builder, Feeds, build, export, image_model, minilm, normal, tokens, with_fitted_norms
from suite import Feed
from wide_layers import FirstOutput

SMALL = {"hidden_size": 384, "num_hidden_layers": 4, "num_attention_heads": 6, "intermediate_size": 1536}


def from_timm(name: str) -> Builder:
    return lambda path: image_model(with_fitted_norms(timm.create_model(name)), path, 17, (1, 2))


def of_one_input(make: Callable[[], Module], *shape: int, opset: int | None = 17) -> Builder:
    def builder(path: Path) -> Feeds:
        pair = normal(2, *shape[1:])
        export(with_fitted_norms(make(), pair), path, {"x": pair}, ["y"], {"x": {0: "batch"}}, opset)
        return [{"x": normal(*shape)}, {"x": pair}]

    return builder


def text_encoder(make: Callable[[], Module], batch: int, length: int, opset: int | None) -> Builder:
    def feed(*shape: int) -> Feed:
        return {name: tokens(*shape)[name] for name in ("input_ids", "attention_mask")}

    def builder(path: Path) -> Feeds:
        axes = {name: {0: "batch", 1: "length"} for name in feed(2, 9)}
        export(FirstOutput(make()), path, feed(2, 9), ["hidden"], axes, opset)
        return [feed(batch, length), feed(3, 17)]

    return builder


def wav2vec2() -> Module:
    config = transformers.Wav2Vec2Config(**SMALL, layerdrop=0, mask_time_prob=0)
    return FirstOutput(transformers.Wav2Vec2Model(config))


def deberta() -> Module:
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
    return transformers.DebertaV2Model(transformers.DebertaV2Config(**SMALL, vocab_size=20000, **relative))


def minilm_half(path: Path) -> Feeds:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    feeds = minilm(path)
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)
    return feeds


def recommender(path: Path) -> Feeds:
    pair, *feeds = ({"ids": tokens(rows, 16)["input_ids"]} for rows in (2, 512, 1))
    export(wide_layers.Recommender(), path, pair, ["score"], {"ids": {0: "rows"}}, 17)
    return feeds


def nearest_neighbours(path: Path) -> Feeds:
    fitted = KNeighborsRegressor().fit(normal(2000, 32), normal(2000))
    onnx.save(to_onnx(fitted, normal(1, 32), target_opset=17), path)
    return [{"X": normal(rows, 32)} for rows in (64, 1)]


BUILDERS: dict[str, Builder] = {
    "box_detector": of_one_input(wide_layers.BoxDetector, 1, 3, 480, 640),
    "swin_tiny": from_timm("swin_tiny_patch4_window7_224"),
    "mobilevit": from_timm("mobilevit_xs"),
    "regnet": from_timm("regnety_008"),
    "ghostnet": from_timm("ghostnet_100"),
    "inception": from_timm("inception_v3"),
    "diffusion_decoder": of_one_input(wide_layers.diffusion_decoder, 1, 4, 32, 32, opset=None),
    "style_transfer": of_one_input(wide_layers.style_transfer, 1, 3, 224, 224),
    "super_resolution": of_one_input(wide_layers.super_resolution, 1, 3, 180, 240),
    "video_3d": of_one_input(torchvision.models.video.r3d_18, 1, 3, 4, 64, 64),
    "wav2vec2": of_one_input(wav2vec2, 1, 32000),
    "t5_encoder": text_encoder(
        lambda: transformers.T5EncoderModel.from_pretrained("google-t5/t5-small"), 1, 128, 17
    ),
    "deberta": text_encoder(deberta, 1, 128, 17),
    "minilm_batch16": text_encoder(
        lambda: transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"), 16, 64, None
    ),
    "minilm_one_query": lambda path: [tokens(1, 12), minilm(path)[1]],
    "minilm_half": minilm_half,
    "recommender": recommender,
    "nearest_neighbours": nearest_neighbours,
}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        torch.manual_seed(0)
        build(BUILDERS, sys.argv[1], name)
