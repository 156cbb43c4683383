"""Projected gradient descent inside boxes, in numpy or torch. Attacks and robust training both use it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Slopes = Callable[[Any, bool], tuple[Any, Any]]  # the values at some points and, if asked for, their gradients


class Found(NamedTuple):
    points: Any
    values: Any


def shrinking(first: float, steps: int) -> list[float]:
    """Strides that end at a fiftieth of the first."""
    return [first * 0.02 ** (step / steps) for step in range(steps)]


def by_autograd(score: Callable[[Any], Any]) -> Slopes:
    import torch

    def slopes(x: Any, wanted: bool) -> tuple[Any, Any]:
        with torch.set_grad_enabled(wanted):
            values = score(point := x.detach().requires_grad_())
            total = values.sum()  # to pass `grad` its own seeds would import sympy, which takes half a second
        if not values.requires_grad:
            return values, torch.zeros_like(x) if wanted else None
        return values.detach(), torch.autograd.grad(total, point)[0]

    return slopes


def descend(
    xp: Any,
    slopes: Slopes,
    start: Any,
    lo: Any,
    hi: Any,
    strides: Sequence[Any],
    *,
    momentum: float = 0.0,
    project: Callable[[Any], Any] | None = None,
    found: Found | None = None,
) -> Found:
    """The lowest point met in each box. There is one value for each box, over the leading axes of the points.

    A stride is a fraction of the box's sides, for all points or for each. `project` moves points onto a smaller set
    inside their boxes, and `found` is the result of an earlier start, to improve on.
    """
    x, width, velocity = start * 1, hi - lo, None
    for stride in [*strides, None]:
        xp.minimum(xp.maximum(x, lo, out=x), hi, out=x)  # two vectorised passes; torch's clamp with both ends is not
        x = project(x) if project else x
        values, gradient = slopes(x, stride is not None)
        found = Found(x * 1, values) if found is None else _better(xp, found, Found(x, values))
        if stride is not None:
            velocity = gradient if velocity is None or not momentum else momentum * velocity + gradient
            move = xp.nan_to_num(xp.sign(velocity)) if xp.__name__ == "numpy" else xp.sign(velocity)
            move *= width * stride
            x -= move
    assert found is not None
    return found


def _better(xp: Any, old: Found, new: Found) -> Found:
    """On a tie the newer point wins, so that a search can cross a flat stretch."""
    better = (new.values <= old.values) | xp.isnan(old.values)
    marks = better.reshape(*better.shape, *[1] * (new.points.ndim - better.ndim))
    if hasattr(xp, "lerp"):  # torch's `where` is slow on a CPU
        points = old.points.lerp_(new.points, marks.to(new.points.dtype))
    else:
        points = xp.where(marks, new.points, old.points)
    return Found(points, xp.where(better, new.values, old.values))


def towards_goals(graph: Any, starts: Any, lo: Any, hi: Any, goals: Any, steps: int) -> Found:
    """In a `TorchGraph` of terms, each start lowers the greatest of its own terms, `goals`: (starts, width)."""
    slopes = by_autograd(lambda x: graph(x)[0].gather(1, goals).amax(1))
    return descend(graph.xp, slopes, starts, lo, hi, shrinking(0.35, steps), momentum=0.5)
