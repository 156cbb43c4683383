"""Looks for counterexamples near samples, and turns each into a point that the checker accepts."""

from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array, Interval
from outward.interface.networks import DatasetClaim, Radius
from outward_trainer.prover.attacks.pgd import Found, by_autograd, shrinking, towards_goals
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.torch_graph import TorchGraph

RIVALS, BOX_STEPS, BALL_STEPS = 3, 12, 24
BISECTIONS = 20


def margins_unchanged(claim: DatasetClaim, images: Array) -> Array:
    """For images of one class: the least term at each, in plain floats."""
    return _unchanged(claim, images)[2].amin(1).double().cpu().numpy()


def _unchanged(claim: DatasetClaim, images: Array) -> tuple[TorchGraph, Tensor, Tensor]:
    """The graph of their terms, its inputs at the images, and the terms there."""
    graph = TorchGraph([claim.goal.terms(int(claim.labels[images[0]]))])
    clean = graph.tensor(claim.inputs_at(images, claim.near.ends(images, Fraction(0))).midpoint())
    return graph, clean, graph(clean)[0]


def attack(
    claim: DatasetClaim, images: Array, radius: Radius, closed: Array | None = None
) -> tuple[Array, dict[int, Array]]:
    """For images of one class: the least margin reached, −inf where no proof can exist; and counterexamples.

    `closed`, (images, terms), marks the terms that a bound has put out of reach.
    """
    (graph, clean, terms), found = _unchanged(claim, images), dict[int, Array]()
    boxes = claim.boxes(images, radius)
    lo, hi = graph.tensor(boxes.lo), graph.tensor(boxes.hi)
    margins = terms.amin(1).double().cpu().numpy()
    margins[margins < 0] = -np.inf  # wrong as it stands, which the checker sees for itself
    closed = np.zeros(terms.shape, bool) if closed is None else closed
    nearest_first = terms.masked_fill(torch.from_numpy(closed).to(terms.device), torch.inf).argsort(1)
    for rank, rival in enumerate(nearest_first.T[:RIVALS]):
        if len(rows := np.flatnonzero((margins >= 0) & ((~closed).sum(1) > rank))):
            if claim.norm:
                best = _in_balls(claim, graph, clean[rows], lo[rows], hi[rows], rival[rows, None])
            else:
                best = towards_goals(graph, clean[rows], lo[rows], hi[rows], rival[rows, None], BOX_STEPS)
            points, values = (part.cpu().numpy() for part in best)
            margins[rows] = np.minimum(margins[rows], values)
            found |= checked(claim, images[rows[values < 0]], points[values < 0], of_rows(radius, rows[values < 0]))
    hopeless = np.isin(images, list(found)) | (margins < 0) & _compares_labels(claim)
    return np.where(hopeless, -np.inf, margins), found


def of_rows(radius: Radius, rows: Array) -> Radius:
    return radius if isinstance(radius, Fraction) else radius[rows]


def _in_balls(claim: DatasetClaim, graph: TorchGraph, clean: Tensor, lo: Tensor, hi: Tensor, goals: Tensor) -> Found:
    """Steps along the gradient, each drawn back into the ball and then the box, which holds the ball's centre."""
    n, scales = claim.images.shape[1], graph.tensor(claim.near.scales.lo)
    inverse, radius = torch.where(scales > 0, 1 / scales, 0.0), hi[:, 2 * n, None]
    low, high = ((end[:, :n] - clean[:, :n]) * inverse for end in (lo, hi))

    def placed(shift: Tensor) -> Tensor:
        return torch.cat([clean[:, :n] + shift * scales, clean[:, n:]], 1)

    slopes = by_autograd(lambda shift: graph(placed(shift))[0].gather(1, goals).amax(1))
    shift = best = torch.zeros_like(low)
    least = torch.full_like(radius[:, 0], torch.inf)
    for stride in [*shrinking(1.0, BALL_STEPS), None]:
        values, gradient = slopes(shift, stride is not None)
        best, least = torch.where((values < least)[:, None], shift, best), torch.fmin(values, least)
        if stride is not None:
            gradient = gradient * torch.where(gradient > 0, shift > low, shift < high)  # a wall takes none of the step
            shift = shift - stride * radius * torch.nn.functional.normalize(gradient, eps=1e-30)
            shift = shift.clamp(low, high)
            shift = shift * (radius / shift.norm(dim=1, keepdim=True).clamp(min=1e-30)).clamp(max=1)
    return Found(placed(best), least)


def checked(claim: DatasetClaim, images: Array, points: Array, radius: Radius) -> dict[int, Array]:
    """From points of the graph's inputs, the counterexamples that the checker accepts, by image."""
    if not len(images):
        return {}
    near, points = claim.near, points[:, : claim.images.shape[1]].astype(np.float64)
    if claim.norm:
        points = _into_balls(claim, images, points, radius)
    if _compares_labels(claim):
        points = _between_the_boundaries(claim, images, points)
    points = np.clip(points, near.ends(images, -radius).hi, near.ends(images, radius).lo)
    points = points if claim.arithmetic == "real" else points.astype(np.float32)
    accepted = claim.are_counterexamples(images, points, None if isinstance(radius, Fraction) else radius)
    return dict(zip(images[accepted].tolist(), points[accepted], strict=True))


def _into_balls(claim: DatasetClaim, images: Array, points: Array, radius: Radius) -> Array:
    """Far enough in that rounding does not take a point out again."""
    near, step = claim.near, 2.0**-22 if claim.arithmetic == "float32" else 2.0**-48
    centres = near.ends(images, Fraction(0)).midpoint()
    rounding = near.distances(images, Interval.of(centres + step * np.maximum(np.abs(points), np.abs(centres))))
    room = np.maximum(np.asarray(radius, np.float64) * (1 - 1e-9) - 2 * rounding, 0)
    return centres + (points - centres) * np.fmin(room / near.distances(images, Interval.of(points)), 1)[:, None]


def _compares_labels(claim: DatasetClaim) -> bool:
    return claim.other_model is not None and claim.tolerance is None


def predictions(claim: DatasetClaim, images: Array, points: Array) -> list[Array]:
    """In plain floats: each classifier's class, or else each output less its reference."""
    [values] = PointGraph([claim.output])(claim.inputs_at(images, Interval.of(points)).lo)
    return [values] if claim.tolerance is not None else [y.argmax(1) for y in np.hsplit(values, len(claim.models))]


def _between_the_boundaries(claim: DatasetClaim, images: Array, points: Array) -> Array:
    """Both models may have left the label at a point. On the way there, one leaves it first."""
    centres, labels = claim.near.ends(images, Fraction(0)).midpoint(), claim.labels[images]
    crossings = []
    for model in range(2):
        keeps, loses = np.zeros(len(images)), np.ones(len(images))
        for _ in range(BISECTIONS):
            middle = (keeps + loses) / 2
            kept = predictions(claim, images, centres + middle[:, None] * (points - centres))[model] == labels
            keeps, loses = np.where(kept, middle, keeps), np.where(kept, loses, middle)
        crossings.append(loses)
    return centres + np.mean(crossings, 0)[:, None] * (points - centres)
