"""A matrix whose columns each touch only a stretch of its rows, as a convolutional neuron touches part of an image."""

from functools import cache

import torch
from torch import Tensor

GROUP = 128
LEAST_ROUGH = 2**14  # entries; a smaller product gains less than its conversions cost


@cache
def rough_type(device: torch.device) -> torch.dtype:
    """For products that only steer a search: bfloat16 where the processor multiplies it natively."""
    native = device.type == "cuda" or getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if native else torch.float32


class Banded:
    def __init__(self, rough: bool = True) -> None:
        """Without `rough`, every product is in float32. That suits a matrix that is used only briefly."""
        self.rough = rough
        self.blocks: list[tuple[slice, slice, Tensor, Tensor]] = []
        self.columns = self.entries = 0

    def append(self, matrix: Tensor) -> None:
        """Cut new columns into groups, and join neighbours again where that wastes little."""
        pieces: list[list[int]] = []
        for start in range(0, matrix.shape[1], GROUP):
            stop, used = min(start + GROUP, matrix.shape[1]), matrix[:, start : start + GROUP].any(1).nonzero()
            top, bottom = (int(used[0]), int(used[-1]) + 1) if len(used) else (0, 1)
            if pieces and abs(pieces[-1][0] - top) + abs(pieces[-1][1] - bottom) < 0.25 * (bottom - top):
                pieces[-1] = [min(pieces[-1][0], top), max(pieces[-1][1], bottom), pieces[-1][2], stop]
            else:
                pieces.append([top, bottom, start, stop])
        for top, bottom, start, stop in pieces:
            block = matrix[top:bottom, start:stop].contiguous()
            place = slice(self.columns + start, self.columns + stop)
            self.blocks.append(
                (slice(top, bottom), place, block, block.to(rough_type(block.device)) if self.rough else block)
            )
            self.entries += block.numel()
        self.columns += matrix.shape[1]

    def add_right(self, total: Tensor, x: Tensor) -> None:
        """total += x @ matrix, roughly."""
        if not self.rough or self.entries < LEAST_ROUGH:
            for rows, columns, block, _ in self.blocks:
                total[:, columns].addmm_(x[:, rows], block)
            return
        rough_x = _rough(x)
        for rows, columns, _, rough in self.blocks:
            total[:, columns] += (rough_x[:, rows] @ rough)[: len(x)]

    def add_left(self, total: Tensor, y: Tensor, exact: bool) -> None:
        """total += y @ matrix.T."""
        if exact or not self.rough or self.entries < LEAST_ROUGH or rough_type(y.device) == y.dtype:
            for rows, columns, block, _ in self.blocks:
                total[:, rows].addmm_(y[:, columns], block.T)
            return
        rough_y = _rough(y)
        for rows, columns, _, rough in self.blocks:
            total[:, rows] += (rough_y[:, columns] @ rough.T)[: len(y)]


def _rough(x: Tensor) -> Tensor:
    """Padded to few distinct heights, since a bfloat16 kernel is compiled for each shape."""
    if rough_type(x.device) == x.dtype:
        return x
    result = x.new_zeros(len(x) + -len(x) % (8 if len(x) <= 8 else 32), x.shape[1], dtype=rough_type(x.device))
    result[: len(x)] = x
    return result
