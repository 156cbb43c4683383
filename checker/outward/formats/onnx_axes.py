"""Gives sizes to the axes that an ONNX file leaves dynamic."""

from bisect import bisect_left
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from outward.errors import at, require
from outward.kernel.graph.builder import MAX_ELEMENTS

Shapes = Sequence[Sequence[int]]


class Input(NamedTuple):
    """Each axis is a size or, if it is dynamic, a name. Axes of one name have one size."""

    name: str
    axes: list[int | str]


def fixed(inputs: Sequence[Input], shapes: Shapes | None, size: int | None) -> list[list[int]]:
    """The shape of each input. Dynamic axes come from `shapes`, or else from the `size` of all inputs together.

    A batch axis that neither fixes is 1. What the file fixes is never changed: the caller must compare that.
    """
    sizes = _from_shapes(inputs, shapes) if shapes is not None else {}
    batches = _batch_axes(inputs)
    unknown = {axis for each in inputs for axis in each.axes if isinstance(axis, str)} - sizes.keys()
    sizes = dict.fromkeys(batches, 1) | sizes
    if size is not None and len(sought := unknown - batches or unknown) == 1:
        sizes |= _from_size(inputs, sizes, sought.pop(), size)
    for each in inputs:
        with at(f"input {each.name!r}"):
            require(
                all(isinstance(axis, int) or axis in sizes for axis in each.axes),
                f"its shape {each.axes} has dynamic axes that the query or the data do not fix; "
                "declare the shape in VNN-LIB 2, give data of that shape, or export it with fixed sizes",
            )
    return [_shape(each, sizes) for each in inputs]


def has_open_sizes(inputs: Sequence[Input]) -> bool:
    """Whether an axis other than the batch is dynamic."""
    batches = _batch_axes(inputs)
    return any(isinstance(axis, str) and axis not in batches for each in inputs for axis in each.axes)


def shape_for_one(declared: Input, example: Sequence[int]) -> list[int] | None:
    """The shape of an input that holds one example, if that fits. An image's channels may come first or last."""
    batches = _batch_axes([declared])
    batch = next((number for number, axis in enumerate(declared.axes) if axis in batches), 0)
    orders = [list(example)]
    if len(example) == 3:
        orders += [[example[2], *example[:2]], [*example[1:], example[0]]]
    for shape in ([*order[:batch], 1, *order[batch:]] for order in orders):
        pairs = zip(declared.axes, shape, strict=False)
        if len(shape) == len(declared.axes) and all(isinstance(axis, str) or axis == size for axis, size in pairs):
            return shape
    return None


def _shape(declared: Input, sizes: dict[str, int]) -> list[int]:
    return [sizes[axis] if isinstance(axis, str) else axis for axis in declared.axes]


def _batch_axes(inputs: Sequence[Input]) -> set[str]:
    """Of each input, the first axis; but a recurrent model may have the batch later, and name it."""
    found = set()
    for each in inputs:
        named = [axis for axis in each.axes if isinstance(axis, str) and "batch" in axis.lower()]
        found.update(named or [axis for axis in each.axes[:1] if isinstance(axis, str)])
    return found


def _from_shapes(inputs: Sequence[Input], shapes: Shapes) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for each, shape in zip(inputs, shapes if len(shapes) == len(inputs) else (), strict=False):
        for axis, size in zip(each.axes, shape if len(shape) == len(each.axes) else (), strict=False):
            if isinstance(axis, str):
                first = sizes.setdefault(axis, int(size))
                require(first == size, f"the dynamic axis {axis!r} cannot be both {first} and {size}")
    return sizes


def _from_size(inputs: Sequence[Input], sizes: dict[str, int], axis: str, size: int) -> dict[str, int]:
    def total(length: int) -> int:
        return sum(prod(_shape(each, sizes | {axis: length})) for each in inputs)

    length = bisect_left(range(MAX_ELEMENTS), size, lo=1, key=total)
    return {axis: length} if total(length) == size else {}
