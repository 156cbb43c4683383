"""Random shifts and mirror images for training."""

import torch
from torch import Tensor
from torch.nn import functional


def augment(images: Tensor, shift: int, shift_share: float, mirror_share: float) -> Tensor:
    """Moves some of the images by up to `shift` pixels each way, filling with 0, and mirrors some."""
    count, _, height, width = images.shape
    draws = torch.rand(2, count, device=images.device)
    if shift and shift_share:
        moves = torch.randint(-shift, shift + 1, (2, count), device=images.device)
        rows, columns = shift + moves * (draws[0] < shift_share)
        windows = functional.pad(images, [shift] * 4).unfold(2, height, 1).unfold(3, width, 1)
        images = windows[torch.arange(count), :, rows, columns]
    if mirror_share:
        images = torch.where(draws[1, :, None, None, None] < mirror_share, images.flip(3), images)
    return images
