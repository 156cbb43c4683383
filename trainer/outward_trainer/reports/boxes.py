"""Draws the proved and open boxes of a proof, on one slice."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from outward.interface.graphs import Array
from outward.interface.proofs import SPLIT, Cells, Tree
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.planes import Plane
from outward_trainer.reports.style import AMBER, FAINT, GREEN, PALE_GREEN

WALK_WORK = 2**26
MOST_PIXELS = 512
MOST_OUTLINES = 20_000
UNSEEN, PROVED, OPEN = range(3)
COLOURS = {"not drawn in time": FAINT, "proved": PALE_GREEN, "open": AMBER}


def paint(tree: Tree, box: int, plane: Plane, budget: Budget, holds: bool = False) -> tuple[Array, Array]:
    """The state of each pixel's centre, and the (lo, hi) corners of the cells that are big enough to outline.

    A cell that holds no pixel's centre is skipped with all that lies below it, so a huge proof costs no more.
    If the claim `holds`, the checker has closed every leaf already, so none is judged again.
    """
    moving, inputs = list(plane.moving), tree.space.inputs
    fixed, top = np.delete(np.arange(inputs), moving), tree.space.obligation.boxes.hi[box]
    affordable = (WALK_WORK / tree.space.size) ** (1 / len(moving))
    side = MOST_PIXELS if tree.count[box] * tree.space.size < WALK_WORK else int(np.clip(affordable, 16, MOST_PIXELS))
    origin, step = plane.lo[moving], (plane.hi - plane.lo)[moving] / side

    def pixels(cells: Cells) -> tuple[Array, Array]:
        first, stop = (np.ceil((end[:, moving] - origin) / step - 0.5).clip(0, side) for end in (cells.lo, cells.hi))
        return first.astype(int), stop.astype(int)

    def visible(cells: Cells) -> Array:
        lo, hi, anchor = cells.lo[:, fixed], cells.hi[:, fixed], plane.anchor[fixed]
        cut = ((lo <= anchor) & ((anchor < hi) | (hi >= top[fixed]))).all(1)  # of two that touch, the upper one
        own = np.searchsorted(tree.box_ends, tree.start[cells.label], side="right") == box
        return np.asarray(own & cut & np.less(*pixels(cells)).all(1))

    image, outlines = np.zeros([side] * len(moving), np.uint8), [np.zeros((0, 2, len(moving)))]
    room = MOST_OUTLINES

    def fill(cells: Cells, closed: Array) -> None:
        nonlocal room
        first, stop = pixels(cells)
        for a, b, proved in zip(first.tolist(), stop.tolist(), closed.tolist(), strict=True):
            patch = image[tuple(map(slice, a, b))]
            np.maximum(patch, PROVED if proved else OPEN, out=patch)
        big = cells.take(np.flatnonzero((stop - first >= side / 256).all(1))[:room])
        outlines.append(np.stack([big.lo[:, moving], big.hi[:, moving]], 1))
        room -= len(big.lo)

    def undrawn(cells: Cells) -> Array:
        """Fills the cells whose box is split no further, and so stops the walk above their leaves."""
        shown, last = visible(cells), input_splits[cells.label] == 0
        fill(cells.take(shown & last), np.ones((shown & last).sum(), bool))
        return shown & ~last & bool(budget.left())

    input_splits = tree.totals((tree.proof.actions == SPLIT) & (tree.proof.arguments < inputs))
    for leaves in tree.walk(undrawn if holds else visible):
        fill(leaves.cells, leaves.closed)
        if not budget.left():
            break
    return image, np.concatenate(outlines)


def draw_boxes(axes: Axes, tree: Tree, box: int, plane: Plane, budget: Budget, holds: bool) -> list[Patch]:
    """Returns the entries for a legend."""
    image, corners = paint(tree, box, plane, budget, holds)
    ends = [float(end[i]) for i in plane.moving for end in (plane.lo, plane.hi)]
    left, right, bottom, top = (*ends, 0.0, 1.0)[:4]
    if len(plane.moving) == 1:
        image, corners = image[:, None], np.dstack([corners, np.tile([[0.0], [1.0]], (len(corners), 1, 1))])
        axes.set_yticks([])
    palette, extent = ListedColormap(list(COLOURS.values())), (left, right, bottom, top)
    axes.imshow(image.T, palette, aspect="auto", interpolation="nearest", vmin=0, vmax=2, origin="lower", extent=extent)
    rectangles = np.stack([corners[:, [0, 1, 1, 0], 0], corners[:, [0, 0, 1, 1], 1]], -1)
    width = 0.6 if len(corners) < 300 else 0.25
    axes.add_collection(PolyCollection(list(rectangles), facecolors="none", edgecolors=GREEN, linewidths=width))
    plane.frame(axes)
    return [Patch(color=colour, label=name) for i, (name, colour) in enumerate(COLOURS.items()) if (image == i).any()]
