"""The networks of the wide set that no installed package has."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def unit(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class SplitBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.leave = unit(inputs, outputs), unit(3 * half, outputs)
        self.inner = nn.Sequential(unit(half, half, 3), unit(half, half, 3))

    def forward(self, x: Tensor) -> Tensor:
        kept, worked = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([kept, worked, worked + self.inner(worked)], 1))


class BoxDetector(nn.Module):
    """A one-stage detector: split blocks, a pooling pyramid, a top-down neck and box decoding."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 16, 3, 2)
        widths = pairwise([16, 32, 64, 128, 256])
        self.stages = nn.ModuleList(nn.Sequential(unit(a, b, 3, 2), SplitBlock(b, b)) for a, b in widths)
        self.pyramid = unit(768, 256)
        self.neck = nn.ModuleList([SplitBlock(384, 128), SplitBlock(192, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(unit(n, 64, 3), nn.Conv2d(64, 144, 1)) for n in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        pooled = functional.max_pool2d(maps[-1], 5, 1, 2)
        levels = [self.pyramid(torch.cat([maps[-1], pooled, functional.max_pool2d(pooled, 5, 1, 2)], 1))]
        for block, skip in zip(self.neck, (maps[-2], maps[-3]), strict=True):
            levels.append(block(torch.cat([functional.interpolate(levels[-1], scale_factor=2), skip], 1)))
        rows = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        bins, classes = torch.cat(rows, 2).split([64, 80], 1)
        boxes = (bins.unflatten(1, (4, 16)).softmax(2) * torch.arange(16.0)[:, None]).sum(2)
        return torch.cat([boxes, classes.sigmoid()], 1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ImageAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.MultiheadAttention(width, 4, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(2).transpose(1, 2)
        return self.attend(rows, rows, rows, need_weights=False)[0].transpose(1, 2).reshape(x.shape)


def diffusion_decoder() -> nn.Module:
    def block(width: int) -> nn.Module:
        halves = [
            (nn.GroupNorm(16, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)) for _ in range(2)
        ]
        return Residual(*halves[0], *halves[1])

    def up(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            nn.Upsample(scale_factor=2), nn.Conv2d(inputs, outputs, 3, padding=1), block(outputs)
        )

    middle = block(128), Residual(nn.GroupNorm(16, 128), ImageAttention(128))
    return nn.Sequential(
        nn.Conv2d(4, 128, 3, padding=1), *middle, up(128, 64), up(64, 32), nn.Conv2d(32, 3, 3)
    )


def style_transfer() -> nn.Module:
    def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
        padded = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return nn.Sequential(padded, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    middle = [Residual(layer(64, 64, 3), layer(64, 64, 3)) for _ in range(3)]
    up = nn.Upsample(scale_factor=2), layer(64, 32, 3), nn.Upsample(scale_factor=2), layer(32, 16, 3)
    down = layer(3, 16, 9), layer(16, 32, 3, 2), layer(32, 64, 3, 2)
    return nn.Sequential(*down, *middle, *up, nn.Conv2d(16, 3, 9, padding=4))


def super_resolution() -> nn.Module:
    body = [part for _ in range(6) for part in (nn.Conv2d(32, 32, 3, padding=1), nn.PReLU(32))]
    return nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2), *body, nn.Conv2d(32, 48, 3, padding=1), nn.PixelShuffle(4)
    )


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(20000, 32) for _ in range(16))
        self.top = nn.Sequential(nn.Linear(768, 128), nn.ReLU(), nn.Linear(128, 1), nn.Sigmoid())

    def forward(self, ids: Tensor) -> Tensor:
        fields = torch.stack([table(ids[:, i]) for i, table in enumerate(self.tables)], 1)
        return self.top(torch.cat([fields.flatten(1), (fields @ fields.transpose(1, 2)).flatten(1) / 32], 1))


class FirstOutput(nn.Module):
    """The first output of a model from transformers."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return (self.net(x) if mask is None else self.net(x, attention_mask=mask))[0]
