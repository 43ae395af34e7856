"""Builds the benchmark's models: `python models.py FOLDER NAME...`.

Each function writes one model and returns two sets of inputs: the one that is timed, and one of other sizes.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn.datasets import load_sample_image, make_classification, make_regression
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from torch import Tensor
from torch.nn import Module
from transformers import AutoModel, AutoModelForCausalLM, DynamicCache, WhisperModel

from layers import Detector, TextReader
from suite import Array, Feed, write_test_data

Feeds = list[Feed]
Builder = Callable[[Path], Feeds]
BUILDERS: dict[str, Builder] = {}


def model(builder: Builder) -> Builder:
    BUILDERS[builder.__name__] = builder
    return builder


def normal(*shape: int) -> Array:
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype=np.float32)


def photos(batch: int) -> Array:
    """Crops of scikit-learn's two sample photos, ImageNet-normalised, NCHW."""

    images = [load_sample_image(name) for name in ("flower.jpg", "china.jpg")]
    crops = [images[i % 2][100 + i : 324 + i, 200 + 8 * i : 424 + 8 * i] for i in range(batch)]
    scaled = (np.stack(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), dtype=np.float32)


def tokens(batch: int, length: int) -> Feed:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def export(
    module: Module,
    path: Path,
    sample: Feed,
    outputs: list[str],
    axes: dict[str, dict[int, str]],
    opset: int | None,
) -> None:
    """Export with PyTorch: by TorchScript at `opset`, or by torch.export where it is None."""

    args = tuple(torch.from_numpy(array) for array in sample.values())
    names = {"input_names": list(sample), "output_names": outputs}
    if opset is None:
        shapes = tuple(axes[name] for name in sample)
        torch.onnx.export(module.eval(), args, path, dynamic_shapes=shapes, **names)
    else:
        torch.onnx.export(
            module.eval(), args, path, dynamo=False, opset_version=opset, dynamic_axes=axes, **names
        )


def image_model(module: Module, path: Path, opset: int | None, batches: tuple[int, int]) -> Feeds:
    export(module, path, {"input": photos(2)}, ["output"], {"input": {0: "batch"}}, opset)
    return [{"input": photos(batch)} for batch in batches]


@model
def resnet50(path: Path) -> Feeds:
    return image_model(timm.create_model("resnet50.a1_in1k", pretrained=True), path, 11, (1, 3))


@model
def resnet18_batch8(path: Path) -> Feeds:
    return image_model(timm.create_model("resnet18.a1_in1k", pretrained=True), path, None, (8, 1))


def with_fitted_norms(net: Module, sample: Array | None = None) -> Module:
    """Random weights need batch-norm statistics that keep the activations in range."""
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            layer.momentum = 1.0
            torch.nn.init.ones_(layer.weight)
    with torch.no_grad():
        net.train()(torch.from_numpy(photos(8) if sample is None else sample))
    return net


@model
def mobilenet_v3(path: Path) -> Feeds:
    torch.manual_seed(0)
    return image_model(with_fitted_norms(torchvision.models.mobilenet_v3_large()), path, 17, (1, 2))


@model
def dinov2_small(path: Path) -> Feeds:
    class Features(Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = AutoModel.from_pretrained("facebook/dinov2-small")

        def forward(self, image: Tensor) -> Tensor:
            return self.net(image).last_hidden_state

    return image_model(Features(), path, None, (1, 2))


@model
def minilm(path: Path) -> Feeds:
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return [tokens(1, 128), tokens(3, 17)]


@model
def minilm_int8(path: Path) -> Feeds:
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), path)
    return [tokens(1, 128), tokens(3, 17)]


def smollm2(path: Path, lengths: list[tuple[int, int]]) -> Feeds:
    """For each set of inputs, the tokens in the key/value cache and the new ones."""
    net = AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32, attn_implementation="eager"
    )

    class Step(Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
            cache = DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            seen = past[0].shape[2]
            positions = torch.arange(ids.shape[1]) + seen
            hidden = torch.arange(seen + ids.shape[1]) > positions[:, None]
            mask = (hidden * torch.finfo(torch.float32).min)[None, None]
            out = self.net(ids, mask, position_ids=positions[None], past_key_values=cache)
            return out.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))

    slots = [f"{i}.{kind}" for i in range(net.config.num_hidden_layers) for kind in ("key", "value")]

    def feed(seen: int, new: int) -> Feed:
        ids = tokens(1, seen + new)["input_ids"]
        with torch.no_grad():
            cache = net(torch.from_numpy(ids[:, :seen])).past_key_values
        past = [t.contiguous().numpy() for layer in cache.layers for t in (layer.keys, layer.values)]
        return {"input_ids": ids[:, seen:]} | {f"past.{s}": t for s, t in zip(slots, past, strict=True)}

    axes = {"input_ids": {1: "new"}} | {f"past.{slot}": {2: "seen"} for slot in slots}
    export(Step(), path, feed(4, 2), ["logits", *(f"present.{s}" for s in slots)], axes, 18)
    return [feed(seen, new) for seen, new in lengths]


@model
def smollm2_decode(path: Path) -> Feeds:
    return smollm2(path, [(128, 1), (9, 5)])


@model
def whisper_encoder(path: Path) -> Feeds:
    class Encoder(Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = WhisperModel.from_pretrained("openai/whisper-tiny").encoder

        def forward(self, mel: Tensor) -> Tensor:
            return self.net(mel).last_hidden_state

    export(Encoder(), path, {"mel": normal(2, 80, 3000)}, ["hidden"], {"mel": {0: "batch"}}, None)
    return [{"mel": 0.3 * normal(batch, 80, 3000)} for batch in (1, 2)]


@model
def piper_tts(path: Path) -> Feeds:
    """Both noise scales are zero, which makes the output deterministic."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copy(hf_hub_download("rhasspy/piper-voices", voice), path)

    def feed(phonemes: int) -> Feed:
        ids = np.zeros((1, 2 * phonemes), np.int64)
        ids[0, ::2] = np.random.default_rng(phonemes).integers(14, 38, phonemes)
        scales = np.array([0, 1, 0], np.float32)
        return {"input": ids, "input_lengths": np.array([ids.shape[1]]), "scales": scales}

    return [feed(32), feed(7)]


@model
def bilstm(path: Path) -> Feeds:
    torch.manual_seed(0)
    net = torch.nn.LSTM(128, 256, num_layers=2, bidirectional=True)
    export(net, path, {"x": normal(5, 1, 128)}, ["y", "h", "c"], {"x": {0: "time"}}, 13)
    return [{"x": normal(steps, 1, 128)} for steps in (100, 3)]


@model
def random_forest(path: Path) -> Feeds:
    rows, labels = make_classification(15000, 30, n_informative=12, n_classes=3, random_state=0)
    rows = rows.astype(np.float32)
    forest = RandomForestClassifier(100, max_depth=10, random_state=0).fit(rows[:5000], labels[:5000])
    onnx.save(to_onnx(forest, rows[:1], options={"zipmap": False}, target_opset=17), path)
    return [{"X": rows[5000:]}, {"X": rows[:1]}]


@model
def detector(path: Path) -> Feeds:
    """A backbone with split and joined branches, pooling pyramid and upsampling neck, as YOLO has."""
    torch.manual_seed(0)
    export(Detector(), path, {"input": normal(1, 3, 64, 64)}, ["boxes"], {"input": {2: "h", 3: "w"}}, 17)
    return [{"input": normal(1, 3, size, size)} for size in (416, 96)]


@model
def segmenter(path: Path) -> Feeds:
    torch.manual_seed(0)
    net = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return image_model(with_fitted_norms(net), path, 17, (1, 2))


@model
def text_reader(path: Path) -> Feeds:
    """Convolutions with odd numbers of channels and reflected borders, and then GRUs along the line."""
    torch.manual_seed(0)
    export(TextReader(), path, {"line": normal(1, 1, 32, 64)}, ["letters"], {"line": {3: "width"}}, 17)
    return [{"line": normal(1, 1, 32, width)} for width in (320, 48)]


@model
def convnext(path: Path) -> Feeds:
    torch.manual_seed(0)
    return image_model(timm.create_model("convnext_atto", ls_init_value=0.5), path, 17, (1, 2))


@model
def efficientnet(path: Path) -> Feeds:
    torch.manual_seed(0)
    return image_model(with_fitted_norms(torchvision.models.efficientnet_b0()), path, 17, (1, 2))


@model
def shufflenet(path: Path) -> Feeds:
    torch.manual_seed(0)
    return image_model(with_fitted_norms(torchvision.models.shufflenet_v2_x1_0()), path, 17, (1, 2))


@model
def densenet(path: Path) -> Feeds:
    torch.manual_seed(0)
    return image_model(with_fitted_norms(torchvision.models.densenet121()), path, 17, (1, 2))


@model
def smollm2_prompt(path: Path) -> Feeds:
    return smollm2(path, [(1, 128), (9, 5)])


@model
def gru(path: Path) -> Feeds:
    torch.manual_seed(0)
    export(torch.nn.GRU(64, 256, 2), path, {"x": normal(5, 4, 64)}, ["y", "h"], {"x": {0: "time"}}, 13)
    return [{"x": normal(steps, 4, 64)} for steps in (100, 3)]


@model
def boosted_trees(path: Path) -> Feeds:
    rows, targets = make_regression(6000, 20, random_state=0)
    rows = rows.astype(np.float32)
    trees = GradientBoostingRegressor(n_estimators=200, max_depth=5, max_features=4, random_state=0)
    onnx.save(to_onnx(trees.fit(rows[:1000], targets[:1000]), rows[:1], target_opset=17), path)
    return [{"X": rows[1000:]}, {"X": rows[:1]}]


def save_text(path: Path, graph: str, **weights: Array) -> None:
    built = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + graph)
    built.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(built, path)


@model
def tiny_mlp(path: Path) -> Feeds:
    """So small that it times the cost of a call."""
    graph = """mlp (float[batch, 8] X) => (float[batch, 4] Y) {
        a = MatMul(X, W1)  b = Add(a, b1)  h = Relu(b)  c = MatMul(h, W2)  Y = Add(c, b2) }"""
    save_text(path, graph, W1=normal(8, 16), b1=normal(16), W2=normal(16, 4), b2=normal(4))
    return [{"X": normal(rows, 8)} for rows in (10, 1)]


@model
def normalize_rows(path: Path) -> Feeds:
    """A traced NumPy function: a chain of element-wise steps around one reduction."""
    graph = """normalize (float[batch, 64] X) => (float[batch, 64] Y)
        <float two = {2}, int64[1] axis = {1}, float tiny = {1e-8}, float one = {1}> {
        squares = Pow(X, two)  sums = ReduceSum(squares, axis)  norms = Sqrt(sums)
        small = Less(norms, tiny)  safe = Where(small, one, norms)  Y = Div(X, safe) }"""
    save_text(path, graph)
    return [{"X": normal(rows, 64)} for rows in (100_000, 5)]


def build(builders: dict[str, Builder], home: str, *names: str) -> None:
    for name in names:
        print(f"building {name}", flush=True)
        folder = Path(home, name)
        folder.mkdir(parents=True, exist_ok=True)
        write_test_data(folder, builders[name](folder / "model.onnx"))


if __name__ == "__main__":
    build(BUILDERS, *sys.argv[1:])
