"""Finds the equilibrium of a system that names none."""

from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array, Node, rational
from outward.interface.proofs import Point
from outward.interface.systems import Dynamics
from outward_trainer.lyapunov.sampled.sampler import Sampler, has_jumps
from outward_trainer.prover.evaluator import Evaluator

NEWTON_STEPS = 40
NEWTON_WORK = 2**22  # of one step, from all its starts
AT_REST = 1e-9  # of the drift's size over the region


class Flow:
    """The drift with each parameter at its middle and a fresh sample, in units where the region's box is [0, 1]ⁿ."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.count, box = len(dynamics.drift), dynamics.box[0]
        self.evaluator = Evaluator(dynamics.graph.concat(dynamics.drift))
        self.lo, self.sides = box.lo[: self.count], (box.hi - box.lo)[: self.count]
        self.others, self.sampler = box.midpoint()[self.count :], Sampler(dynamics)
        # A quantised loop only hunts about its set-point, and its steps must average out of a slope.
        self.at_rest, self.step = (0.01, 0.02) if has_jumps(dynamics) else (AT_REST, 1e-6)
        self.spread = np.random.default_rng(0).random((32, self.count))
        self.sizes = np.nanmedian(np.abs(np.nan_to_num(self(self.spread))), axis=0) + 1e-300

    def inputs(self, unit: Array) -> Array:
        others = np.broadcast_to(self.others, (*unit.shape[:-1], len(self.others)))
        return self.sampler(np.concatenate([self.lo + unit * self.sides, others], -1))

    def unit(self, states: Array) -> Array:
        return (states - self.lo) / self.sides

    def __call__(self, unit: Array) -> Array:
        return self.evaluator(self.inputs(unit)) / self.sides

    def residual(self, unit: Array) -> Array:
        return np.nan_to_num(np.abs(self(unit) / self.sizes).max(-1), nan=np.inf)

    def slopes(self, unit: Array) -> Array:
        """Jacobians, by differences that stay in the box."""
        ahead, behind = ((unit[:, None] + side * self.step * np.eye(self.count)).clip(0, 1) for side in (1, -1))
        steps = np.einsum("pii->pi", ahead - behind)[..., None]
        return np.nan_to_num((self(ahead) - self(behind)) / steps, posinf=0, neginf=0).mT

    def newton(self, unit: Array) -> Array:
        for _ in range(NEWTON_STEPS):
            scaled = np.nan_to_num(self(unit) / self.sizes, posinf=0, neginf=0)
            step = (np.linalg.pinv(self.slopes(unit) / self.sizes[:, None]) @ scaled[..., None])[..., 0]
            unit = (unit - step / np.maximum(4 * np.abs(step).max(1, keepdims=True), 1)).clip(0, 1)
            if np.abs(step).max() < 1e-15:
                break
        return unit


def growth_rates(dynamics: Dynamics, slopes: Array) -> Array:
    """For each mode of the drift's Jacobians, half the rate at which its square grows: in time, or in one step."""
    modes = np.linalg.eigvals(slopes)
    return modes.real if dynamics.system.step is None else modes.real + np.abs(modes) ** 2 / 2


def find_equilibrium(dynamics: Dynamics, preference: Node | None = None, near: Array | None = None) -> Point | None:
    """None if the origin will do. Otherwise a point at rest, stable if there is one, with the least `preference`.

    Ties go to the one closest to the states `near`, by default the middle of the region.
    """
    flow = Flow(dynamics)
    origin = flow.unit(np.zeros((1, flow.count)))
    usable = bool(((origin > -1e-12) & (origin < 1 + 1e-12)).all())
    interior = bool(((origin > 1e-12) & (origin < 1 - 1e-12)).all())
    at_rest = usable and flow.residual(origin)[0] <= flow.at_rest
    if at_rest and interior and near is None:
        return None
    home = np.full(flow.count, 0.5) if near is None else flow.unit(near)
    starts = np.vstack([home, origin.clip(0, 1), flow.spread])
    points = flow.newton(starts[: max(NEWTON_WORK // (flow.count * flow.evaluator.cost), 2)])
    residuals = flow.residual(points)
    if dynamics.constraints:
        broken = Evaluator(dynamics.graph.concat(dynamics.constraints))(flow.inputs(points)).max(1) >= 0
        residuals[broken] = np.inf
    if not (residuals <= flow.at_rest).any():
        return None if interior and near is None else _short(dynamics, flow, home)
    points = points[residuals <= flow.at_rest]
    slopes = flow.slopes(points)
    unstable = growth_rates(dynamics, slopes).max(1) > 1e-6 * flow.sizes.max()
    preferred = np.zeros(len(points)) if preference is None else Evaluator(preference)(flow.inputs(points))[:, 0]
    best = points[np.lexsort([np.abs(points - home).sum(1), preferred, unstable])[0]]
    if at_rest and np.abs(best - origin).max() < 1e-4:
        return None
    return _short(dynamics, flow, best)


def _short(dynamics: Dynamics, flow: Flow, unit: Array) -> Point:
    """The shortest decimals that are as much at rest; a state on a face gets the face's own value."""
    exact, limit = flow.lo + unit * flow.sides, max(10 * flow.residual(unit), 1e-14)
    for digits in range(1, 14):
        steps = [Fraction(10) ** (int(np.floor(np.log10(side))) - digits) for side in flow.sides]
        point = [round(Fraction(x) / step) * step for x, step in zip(exact, steps, strict=True)]
        rounded = flow.unit(np.array(point, float))
        if np.abs(rounded - unit).max() < 1e-3 and flow.residual(rounded) <= limit:
            break
    for i, fraction in enumerate(unit):
        if not 1e-10 < fraction < 1 - 1e-10:
            end = rational((dynamics.upper if fraction > 0.5 else dynamics.lower)[i])
            point[i] = Fraction(flow.lo[i] + np.clip(fraction, 1e-9, 1 - 1e-9) * flow.sides[i]) if end is None else end
    return tuple(point)
