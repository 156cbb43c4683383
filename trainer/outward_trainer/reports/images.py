"""Shows a network's input as a picture, beside a changed copy of it."""

import io
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from outward.interface.graphs import Array
from outward.interface.networks import Model
from outward_trainer.reports.style import BLUE, MUTED, RED, panels

LEAST_FLAT_IMAGE = 64
THUMBNAIL = 64


def as_image(model: Model, values: Array) -> Array | None:
    """(rows, columns) or (rows, columns, 3), if the model's input looks like a picture."""
    shape, side = [n for n in model.inputs[0].shape if n > 1], math.isqrt(values.size)
    if len(model.inputs) > 1:
        return None
    if len(shape) == 3 and 3 in (shape[0], shape[2]):
        return values.reshape(shape).transpose(1, 2, 0) if shape[0] == 3 else values.reshape(shape)
    if len(shape) == 2 and min(shape) >= 4:
        return values.reshape(shape)
    return values.reshape(side, side) if side * side == values.size >= LEAST_FLAT_IMAGE else None


def _on_one_scale(*images: Array) -> list[Array]:
    low, high = min(image.min() for image in images), max(image.max() for image in images)
    return [np.nan_to_num((image - low) / (high - low)).clip(0, 1) for image in images]


def pair_png(model: Model, original: Array, changed: Array) -> bytes:
    """A small picture of the two, side by side. An input that is no image is laid out in rows."""
    side, halves = math.isqrt(original.size - 1) + 1, []
    for values in _on_one_scale(original, changed):
        image = as_image(model, values)
        image = np.pad(values, (0, -values.size % side)).reshape(-1, side) if image is None else image
        halves.append(Image.fromarray(np.rint(255 * image).astype(np.uint8)))
        halves[-1].thumbnail((THUMBNAIL, THUMBNAIL))
    width, height = halves[0].size
    both, buffer = Image.new(halves[0].mode, (2 * width + 1, height), "white"), io.BytesIO()
    both.paste(halves[0], (0, 0))
    both.paste(halves[1], (width + 1, 0))
    both.save(buffer, "png")
    return buffer.getvalue()


def _draw_pair(model: Model, row: list[Axes], original: Array, changed: Array) -> None:
    change = changed - original
    if as_image(model, original) is None:
        for axes, values, colour in zip(row, (original, changed, change), (BLUE, RED, MUTED), strict=True):
            axes.plot(values, ".", color=colour)
            axes.tick_params(labelsize=6)
        return
    shades = [*_on_one_scale(original, changed), np.nan_to_num(change / abs(change).max()) / 2 + 0.5]
    for axes, values, palette in zip(row, shades, ("gray", "gray", "RdBu_r"), strict=True):
        axes.imshow(np.asarray(as_image(model, values)), palette, vmin=0, vmax=1, interpolation="nearest")
        axes.set_axis_off()


def pairs_figure(model: Model, originals: Array, changed: Array, titles: list[tuple[str, str]]) -> Figure:
    """For each: the original, the counterexample, and the change magnified. The titles are our own words."""
    across = min(len(titles), 2)
    rows = -(-len(titles) // across)
    figure, grid = panels(3 * across, rows * (3.3 / across), rows)
    for number, pair in enumerate(titles):
        row = grid[3 * number : 3 * number + 3]
        _draw_pair(model, row, originals[number], changed[number])
        for axes, title in zip(row, (*pair, "change"), strict=True):
            axes.set_title(title, loc="center", fontsize=8.5, parse_math=False)
    for axes in grid[3 * len(titles) :]:
        axes.set_axis_off()
    return figure
