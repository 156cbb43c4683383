"""Groups the neurons of an image into patches, so that the rows of one backward pass reach few elements.

This only orders the work. No bound is more or less true for it.
"""

from collections.abc import Iterable

import numpy as np

from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Concat, Gather, Linear, Node

LEAST_PIXELS = 1024  # in a smaller image, most neurons soon reach all of it


def image_shape(node: Node) -> tuple[int, int, int] | None:
    """The (rows, columns, channels) of a node that is a convolution's output, or follows one element by element."""
    while node.elementwise and node.varies:
        node = next(arg for arg in node.args if arg.varies)
    return node.map.out_shape if isinstance(node, Linear) and isinstance(node.map, Convolution) else None


def has_large_image(nodes: Iterable[Node]) -> bool:
    """Whether a patch can be much less work than a band of whole rows."""
    shapes = (image_shape(node) for node in nodes if isinstance(node, Linear))
    return any(shape and shape[0] * shape[1] >= LEAST_PIXELS for shape in shapes)


def reached(nodes: list[Node]) -> dict[Node, Array]:
    """Marks the elements that the last node reads. A property of one corner of an image reads few of them."""
    marks = {node: np.full(node.size, node is nodes[-1]) for node in nodes}
    for node in reversed(nodes):
        if isinstance(node, Linear | Gather | Concat):
            uneven = marks[node] * np.sqrt(np.arange(node.size) + np.pi)[None, None]  # so that no weights cancel
            passed = [(arg, a[0, 0] != 0) for arg, a in node.substitute(uneven, uneven, None)]
        else:
            passed = [(arg, marks[node] if node.elementwise else marks[node].any()) for arg in node.args]
        for arg, read in passed:
            marks[arg] |= read
    return marks


def patches(elements: Array, shape: tuple[int, int, int], most: int) -> list[Array]:
    """Positions in `elements`, in groups of at most `most` that lie close together in the image."""
    pixels = np.stack(np.divmod(elements // shape[2], shape[1]))
    waiting, groups = [np.arange(len(elements))], []
    while waiting:
        group = waiting.pop()
        if len(group) <= most:
            groups.append(np.sort(group))
            continue
        longer = pixels[np.ptp(pixels[:, group], axis=1).argmax(), group]
        count = -(-len(group) // most)
        waiting += np.split(group[np.argsort(longer, kind="stable")], [len(group) * (count // 2) // count])
    return groups
