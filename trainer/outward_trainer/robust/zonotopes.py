"""Differentiable zonotope bounds. They are not rounded outward and prove nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from outward.interface.commands import require
from outward_trainer.robust.engines import is_chain
from outward_trainer.robust.intervals import Box, margins_of, propagate
from outward_trainer.robust.layers import Statistics
from outward_trainer.robust.options import ZonotopeOptions
from outward_trainer.robust.stages import Affine, Stage, Weighted, training_stages


@dataclass(frozen=True)
class Zonotope:
    """c + Σ G[:, q]·ξ_q + r·η, for every ξ_q and every entry of η in [−1, 1]. The first axis is the batch."""

    c: Tensor
    G: Tensor
    r: Tensor

    def __post_init__(self) -> None:
        require(
            self.c.dim() >= 2 and self.c.shape == self.r.shape == self.G.shape[:1] + self.G.shape[2:],
            "c and r must have the shape (batch, ...) and G the shape (batch, generators, ...), "
            f"not {tuple(self.c.shape)}, {tuple(self.r.shape)} and {tuple(self.G.shape)}",
        )
        require(not (self.r < 0).any(), "r must not be negative")

    def bounds(self) -> tuple[Tensor, Tensor]:
        return Box(self.c, self.G.abs().sum(1) + self.r).bounds()


def box_zonotope(lower: Tensor, upper: Tensor) -> Zonotope:
    """The box, with one generator for each coordinate."""
    require(lower.shape == upper.shape and lower.dim() >= 2, "lower and upper must have one shape, (batch, ...)")
    require(lower.isfinite().all() and upper.isfinite().all(), "lower and upper must be finite")
    require((lower <= upper).all(), "lower must not exceed upper")
    centre, radius = lower / 2 + upper / 2, upper / 2 - lower / 2  # halved first: the width may overflow
    return Zonotope(centre, _Generators.of_box(radius).dense(), torch.zeros_like(centre))


def bound_zonotope(
    model: nn.Module,
    zonotope: Zonotope,
    error_propagation: str = ZonotopeOptions.error_propagation,
    bn_statistics: Statistics | None = None,
) -> Zonotope:
    """Encloses the model's image of the zonotope. `bn_statistics` comes from `clean_statistics`."""
    if not is_chain(model):
        from outward_trainer.robust.traced_linear import Traced, traced_zonotope  # torch's tracer is slow to import

        ZonotopeOptions(error_propagation=error_propagation)
        with torch.autocast(zonotope.c.device.type, enabled=False):
            return traced_zonotope(Traced.of(model, zonotope.c, bn_statistics or {}, 1), zonotope, error_propagation)
    given = _Generators(zonotope.c.shape[1:], zonotope.G.new_ones(zonotope.G.shape[:2]), zonotope.G.flatten(2))
    stages = training_stages(model, bn_statistics)
    return _propagate(stages, Box(zonotope.c, zonotope.r), [given], error_propagation)


def bound_box(stages: Sequence[Stage], box: Box, error_propagation: str) -> Zonotope:
    """As `bound_zonotope` of `box_zonotope`, without ever storing the box's diagonal generators."""
    start = Box(box.centre, torch.zeros_like(box.radius))
    return _propagate(stages, start, [_Generators.of_box(box.radius)], error_propagation)


def zonotope_margins(zonotope: Zonotope, labels: Tensor) -> Tensor:
    """Lower bounds on the true class's logit less each class's, with inf at the true class."""
    require(zonotope.c.dim() == 2 and labels.shape == zonotope.c.shape[:1], "margins need logits and one label each")
    column = labels.long()[:, None]
    true = zonotope.G.gather(2, column[:, None].expand(-1, zonotope.G.shape[1], 1))
    slack = (true - zonotope.G).abs().sum(1) + zonotope.r + zonotope.r.gather(1, column)
    return margins_of(zonotope.c, labels, slack)


@dataclass(frozen=True)
class _Generators:
    """G[b, q, i] = lengths[b, q] · basis[b, q, i] · slopes[b, i], where i runs over `shape`.

    Kept in factors, G costs a pass over memory only at a matrix product, and the batch shares one basis (its
    first axis is absent) until an affine stage follows a ReLU. None stands for the identity.
    """

    shape: torch.Size
    lengths: Tensor
    basis: Tensor | None = None
    slopes: Tensor | None = None

    @staticmethod
    def of_box(radius: Tensor) -> "_Generators":
        return _Generators(radius.shape[1:], radius.flatten(1))

    def _directions(self) -> Tensor:
        basis = self.lengths.new_ones(self.shape.numel()).diag() if self.basis is None else self.basis
        return basis if self.slopes is None else basis * self.slopes[:, None]

    def dense(self) -> Tensor:
        return (self.lengths[:, :, None] * self._directions()).unflatten(2, self.shape)

    def radius(self) -> Tensor:
        if self.basis is None:
            radius = self.lengths
        elif self.basis.dim() == 2:
            radius = self.lengths @ self.basis.abs()
        else:
            radius = (self.basis.mT.abs() @ self.lengths[:, :, None])[:, :, 0]
        return (radius if self.slopes is None else radius * self.slopes).unflatten(1, self.shape)

    def scaled(self, slopes: Tensor) -> "_Generators":
        return replace(self, slopes=slopes.flatten(1) * (1 if self.slopes is None else self.slopes))

    def mapped(self, stage: Affine, shape: torch.Size) -> "_Generators":
        if isinstance(stage, Weighted) and stage.convolution is None and len(self.shape) == 1:
            weight = stage.weight if self.slopes is None else stage.weight * self.slopes[:, None]
            return _Generators(shape, self.lengths, (weight if self.basis is None else weight @ self.basis.mT).mT)
        if isinstance(getattr(stage, "layer", None), nn.Flatten):
            return replace(self, shape=shape)
        directions = self._directions()
        image = stage.linear(directions.reshape(-1, *self.shape))
        return _Generators(shape, self.lengths, image.reshape(*directions.shape[:-1], shape.numel()))


def _propagate(stages: Sequence[Stage], box: Box, groups: list[_Generators], error_propagation: str) -> Zonotope:
    """`box` holds the centre and the independent radii."""
    ZonotopeOptions(error_propagation=error_propagation)
    for stage in stages:
        if isinstance(stage, Affine):
            box = propagate([stage], box)
            groups = [group.mapped(stage, box.centre.shape[1:]) for group in groups]
            continue
        hull = Box(box.centre, sum((group.radius() for group in groups), box.radius))
        if isinstance(stage, nn.MaxPool2d):
            (centre, error), groups = propagate([stage], hull), []
            box = Box(centre, torch.zeros_like(error))
        else:
            slopes, error = relu_relaxation(*hull.bounds())
            box = Box(slopes * box.centre + error, slopes * box.radius)
            groups = [group.scaled(slopes) for group in groups]
        if error_propagation == "generators":
            groups.append(_Generators.of_box(error))
        else:
            box = Box(box.centre, box.radius + error)
    none = box.centre.new_zeros(len(box.centre), 0, *box.centre.shape[1:])
    return Zonotope(box.centre, torch.cat([group.dense() for group in groups] or [none], 1), box.radius)


def relu_relaxation(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """s and e such that relu(x) lies within e of s·x + e."""
    below, above = (-lower).relu(), upper.relu()
    width = below + above
    slopes = above / torch.where(width > 0, width, 1)
    return slopes, slopes * below / 2
