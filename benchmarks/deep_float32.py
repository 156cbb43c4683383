"""Certifies one image of an untrained 20-layer ResNet at radius 0, over the reals and in float32."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from commands import add_parts
from tables import duration, row, table
from torch import nn

from outward_trainer import certify_dataset
from outward_trainer.robust import export_onnx


class Block(nn.Module):
    def __init__(self, taken: int, given: int) -> None:
        super().__init__()
        stride = 1 if taken == given else 2
        self.branch = nn.Sequential(layer(taken, given, 3, stride), nn.ReLU(), layer(given, given, 3, 1))
        self.skip = nn.Identity() if taken == given else layer(taken, given, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.branch(x) + self.skip(x))


def layer(taken: int, given: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(taken, given, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(given))


def resnet() -> nn.Module:
    widths = [16] * 4 + [32] * 3 + [64] * 3
    blocks = map(Block, widths, widths[1:])
    return nn.Sequential(
        layer(3, 16, 3, 1), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, ("real", "float32"))
    parser.add_argument("--side", type=int, default=32, help="of the image, in pixels")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    torch.manual_seed(0)
    image, module = torch.rand(1, 3, options.side, options.side), resnet().eval()
    best = module(image).detach().topk(2)
    print(f"The highest score leads by {float(best.values[0, 0] - best.values[0, 1]):.3g}.")
    table("arithmetic", "certified", "search", "check", "processor time of this process")
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(module, image.shape[1:], model := Path(folder, "resnet.onnx"))
        for arithmetic in options.parts:
            start, output = time.process_time(), Path(folder, f"{arithmetic}.json")
            report = certify_dataset(
                model, image, best.indices[:, 0], 0, output, arithmetic=arithmetic, jobs=options.jobs
            )
            times = report.details["search_seconds"], report.seconds, time.process_time() - start
            row(arithmetic, report.percent, *map(duration, times))


if __name__ == "__main__":
    main()
