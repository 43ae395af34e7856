"""Networks of the benchmark that no installed package has."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.SiLU())


class Stage(nn.Module):
    """Half of the channels go through two residual blocks, and all that was computed is joined."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = unit(inputs, outputs), unit(4 * half, outputs)
        self.blocks = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split(self.first[0].out_channels // 2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.pyramid = unit(3, 16, 3, 2), unit(4 * 256, 256)
        widths = itertools.pairwise([16, 32, 64, 128, 256])
        self.down = nn.ModuleList(nn.Sequential(unit(a, b, 3, 2), Stage(b, b)) for a, b in widths)
        self.up = nn.ModuleList([Stage(256 + 128, 128), Stage(128 + 64, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(unit(n, 80, 3), nn.Conv2d(80, 85, 1)) for n in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = list(itertools.accumulate(self.down, lambda x, stage: stage(x), initial=self.stem(x)))
        pooled = [maps.pop()]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        levels = [self.pyramid(torch.cat(pooled, 1))]
        for stage in self.up:
            levels.append(
                stage(torch.cat([functional.interpolate(levels[-1], scale_factor=2), maps.pop()], 1))
            )
        boxes = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        return torch.cat(boxes, 2).transpose(1, 2)


class TextReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (a, b), pool in zip(itertools.pairwise([1, 27, 54, 100]), [2, 2, (2, 1)], strict=True):
            layers += [nn.Conv2d(a, b, 3, padding=1, padding_mode="reflect"), nn.PReLU(b), nn.MaxPool2d(pool)]
            layers += [nn.Conv2d(b, b, 9, padding=4, groups=b), nn.InstanceNorm2d(b, affine=True)]
        self.features = nn.Sequential(*layers)
        self.line, self.letters = nn.GRU(400, 96, bidirectional=True), nn.Linear(192, 97)

    def forward(self, x: Tensor) -> Tensor:
        return self.letters(self.line(self.features(x).flatten(1, 2).permute(2, 0, 1))[0]).log_softmax(2)
