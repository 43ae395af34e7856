"""Gradients of ResNet-18 and MiniLM beside PyTorch's, and what a training step of ResNet-18 takes."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from transformers import AutoModel

import sardonyx as sx
from calls import onnxruntime, seconds
from contestant import alone, watch_memory
from models import photos, tokens
from suite import Feed, build_missing

THREADS, ROUNDS, ALLOWED = 2, 8, 1e-3


def resnet() -> torch.nn.Module:
    """Its batch norms keep their statistics, as those of an imported model do."""
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "sentence-transformers/all-MiniLM-L6-v2"
        self.net = AutoModel.from_pretrained(name, add_pooling_layer=False, attn_implementation="eager")

    def forward(self, embedded: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.net(inputs_embeds=embedded, attention_mask=mask).last_hidden_state


class Scored(torch.nn.Module):
    """A sum in which the output's elements count differently, so that a norm's gradient does not vanish."""

    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        output = self.net(*inputs)
        return (output * torch.cos(torch.arange(output.shape[-1], dtype=torch.float32))).sum()


def torch_gradients(net: torch.nn.Module, feed: Feed) -> Feed:
    inputs = [torch.tensor(array) for array in feed.values()]
    leaves = {next(iter(feed)): inputs[0].requires_grad_(), **dict(net.named_parameters())}
    net.zero_grad()
    net(*inputs).backward()
    # A softmax ignores the bias of the keys, so all that its gradient has is rounding.
    wanted = (name for name, leaf in leaves.items() if leaf.grad is not None and "key.bias" not in name)
    return {name: leaves[name].grad.numpy() for name in wanted}


def compare_gradients(name: str, net: torch.nn.Module, feeds: list[Feed]) -> bool:
    """The median counts. If rounding puts a value on the other side of a Relu or a maximum, slopes jump."""
    net, sample = Scored(net).eval(), tuple(map(torch.tensor, feeds[0].values()))
    with tempfile.TemporaryDirectory() as folder:
        # Without folding, each parameter is a weight of its own name.
        options = {"dynamo": False, "do_constant_folding": False, "opset_version": 17}
        path = Path(folder, "model.onnx")
        torch.onnx.export(net, sample, path, input_names=list(feeds[0]), output_names=["total"], **options)
        model = sx.load(path.read_bytes())
    expected, medians = [torch_gradients(net, feed) for feed in feeds], []
    gradients = model.grad("total", list(expected[0])).SerializeToString()
    for engine in sx, onnxruntime:
        session, errors = engine.InferenceSession(gradients), []
        for feed, wanted in zip(feeds, expected, strict=True):
            pairs = zip(session.run(None, feed)[1:], wanted.values(), strict=True)
            errors.append(max(np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs))
        shown = ", ".join(f"{error:.0e}" for error in errors)
        print(f"The worst of {len(expected[0])} gradients of {name} in {engine.__name__} is off by {shown}")
        medians.append(statistics.median(errors))
    return max(medians) <= ALLOWED


def torch_step() -> Callable[[], None]:
    torch.set_num_threads(THREADS)
    net, images, labels = resnet(), torch.from_numpy(photos(8)), torch.arange(8)
    optimizer = torch.optim.AdamW(net.parameters(), 1e-5, weight_decay=0)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()

    return step


def train(path: Path, steps: int, between: Callable[[], object] = lambda: None) -> list[float]:
    """The time of each step, after which it calls `between`."""
    batch, times = (photos(8), np.arange(8)), []

    def batches():
        for _ in range(steps):
            start = time.perf_counter()
            yield batch
            times.append(time.perf_counter() - start)
            between()

    options = sx.SessionOptions(intra_op_num_threads=THREADS)
    sx.train(path, batches, loss="cross_entropy", learning_rate=1e-5, options=options, progress=False)
    return times


def peak(path: Path | None) -> float:
    growth = watch_memory()
    if path:
        train(path, 3)
    else:
        step = torch_step()
        for _ in range(3):
            step()
    return growth()


def compare_steps(path: Path) -> None:
    step, theirs = torch_step(), []
    ours = train(path, ROUNDS, lambda: (theirs.append(seconds(step)), time.sleep(0.2)))[1:]
    ratio = statistics.median(a / b for a, b in zip(ours, theirs[1:], strict=True))
    print(f"A step of ResNet-18 at batch 8: {statistics.median(ours):.2f} s, or {ratio:.2f}x PyTorch's time")
    print(f"Its peak memory: {alone(peak, path):.0f} MiB against PyTorch's {alone(peak, None):.0f}")


def main() -> int:
    parser = argparse.ArgumentParser("bench/run train", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    suite = parser.parse_args().suite
    build_missing(suite, ["resnet18_batch8"])
    encoder, text = Encoder(), tokens(3, 17)
    embedded = encoder.net.embeddings.word_embeddings(torch.from_numpy(text["input_ids"])).detach().numpy()
    are_right = [
        compare_gradients("ResNet-18", resnet(), [{"input": photo[None]} for photo in photos(7)]),
        compare_gradients("MiniLM", encoder, [{"embedded": embedded, "mask": text["attention_mask"]}]),
    ]
    compare_steps(suite / "resnet18_batch8" / "model.onnx")
    return int(not all(are_right))


if __name__ == "__main__":
    sys.exit(main())
