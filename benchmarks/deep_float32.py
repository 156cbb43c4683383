"""Certifies one image of an untrained 20-layer ResNet at radius 0, over the reals and in float32."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import torch
from torch import nn

from outward_trainer import certify_dataset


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
    parser.add_argument("--side", type=int, default=32, help="of the image, in pixels")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    torch.manual_seed(0)
    image, module = torch.rand(1, 3, options.side, options.side), resnet().eval()
    best = module(image).detach().topk(2)
    print(f"margin {float(best.values[0, 0] - best.values[0, 1]):.3g}")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (image,), model := str(Path(folder, "resnet.onnx")), dynamo=False)
        for arithmetic in ("real", "float32"):
            start, output = time.process_time(), Path(folder, f"{arithmetic}.json")
            report = certify_dataset(
                model, image, best.indices[:, 0], 0, output, arithmetic=arithmetic, jobs=options.jobs
            )
            print(
                f"{arithmetic}: {report.verdict}, certified {report.percent}; "
                f"search {report.details['search_seconds']:.1f} s, "
                f"check {report.seconds:.1f} s, {time.process_time() - start:.1f} CPU-s in this process"
            )


if __name__ == "__main__":
    main()
