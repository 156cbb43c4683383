"""Recognises a mechanical system, M(q)·q̈ = F(q, q̇), whatever the order, origins and units of its states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components

from outward.interface.certificates import exactly
from outward.interface.graphs import Array
from outward.interface.squares import (
    ONE,
    Call,
    Monomial,
    Polynomial,
    RingExpansion,
    Squares,
    value_call,
    with_waves_summed,
)
from outward.interface.systems import System, Variables
from outward_trainer.lyapunov.families.mass_squares import Gram, Waves, mass_gram
from outward_trainer.lyapunov.formulas import combination, shifted, substituted
from outward_trainer.lyapunov.plant.points import jacobian, rest_point, values_at
from outward_trainer.prover.budget import Budget

MOST_PARAMETERS_IN_THE_MASS = 4
ANTIDERIVATIVES = {"sin": (-1, "cos"), "cos": (1, "sin")}


class Joint(NamedTuple):
    position: int  # the numbers of its two states
    velocity: int
    rate: Fraction  # q̇ is this times the velocity's offset


def times(factor: Fraction, text: str) -> str:
    return text if factor == 1 else f"({exactly(factor)})*{text}"


class Mechanism:
    """`joints` is empty unless half of the states are positions, each moved by one of the others."""

    def __init__(self, system: System) -> None:
        self.system, self.names = system, Variables(system)
        names, count = self.names, len(system.states)
        self.centre = rest_point(names)
        self.offsets = shifted([*system.states, *names.ranged], self.centre)
        self.texts = system.mass or tuple(tuple(str(int(i == j)) for j in range(count)) for i in range(count))
        self._mass = names.matrix("mass", self.texts, count)
        self._forces = [names.formula("drift", text) for text in system.drift]
        self.expansion = RingExpansion(names.graph, self.centre)
        self.joints = self._find_joints()
        if self.joints:
            self._measure()

    def _find_joints(self) -> list[Joint]:
        """A position's equation is a constant times its rate, set equal to a multiple of one other state."""
        joints, zero, count = [], self.names.graph.zero, len(self._forces)
        for i, (row, force) in enumerate(zip(self._mass, self._forces, strict=True)):
            alone = all(row[j] is zero and self._mass[j][i] is zero for j in range(count) if j != i)
            if alone and not row[i].varies and len(speed := self.expansion.of(force)[0]) == 1:
                (monomial,), inertia = speed, self.expansion.of(row[i])[0]
                if len(monomial) == 1 and monomial[0] < count and list(inertia) == [()]:
                    joints.append(Joint(i, monomial[0], speed[monomial] / inertia[()]))
        return joints if sorted(state for joint in joints for state in joint[:2]) == list(range(count)) else []

    def _measure(self) -> None:
        """M, K and D at the equilibrium, over q and q̇. Each equation is weighted so that they are symmetric."""
        positions, velocities = [j.position for j in self.joints], [j.velocity for j in self.joints]
        n, box, rates = len(positions), self.names.box[0], np.array([joint.rate for joint in self.joints], float)
        centre = np.array(self.centre, float)
        reach = np.minimum(box.hi - centre, centre - box.lo)
        self.q_reach, self.v_reach = reach[positions], reach[velocities] * np.abs(rates)
        self.q = [self.offsets[i] for i in positions]
        self.v = [times(joint.rate, self.offsets[joint.velocity]) for joint in self.joints]
        self.inertia = [[self._mass[i][j] for j in velocities] for i in velocities]
        points = np.array([centre, centre + 0.37 * reach * np.sin(1.0 + np.arange(len(centre)) ** 2)])
        M, elsewhere = values_at([entry for row in self.inertia for entry in row], points).reshape(2, n, n) / rates
        slopes = -jacobian(self.names, [self._forces[i] for i in velocities])
        K, D = slopes[:, positions], slopes[:, velocities] / rates
        self.weights = _symmetrising_weights(elsewhere, K, self.q_reach)
        self.M, self.K, self.D = (_symmetric(np.array(self.weights, float)[:, None] * each) for each in (M, K, D))

    def row_weights(self) -> tuple[Fraction, ...]:
        """For each row of the user's mass matrix, the weight that makes the whole symmetric and positive."""
        weights = {}
        for joint, weight in zip(self.joints, self.weights, strict=True):
            inertia = self.expansion.of(self._mass[joint.position][joint.position])[0][()]
            weights[joint.position], weights[joint.velocity] = 1 / inertia, weight * joint.rate
        return tuple(weight for _, weight in sorted(weights.items()))

    # The energy, as formulas.

    def times_mass(self, vector: Sequence[str]) -> list[str]:
        """Each joint's row of the user's mass matrix, times a formula for each state.

        W may not read a disturbance, so this takes each one's middle.
        """
        middles = dict(zip(self.names.ranged, self.centre[len(self._forces) :], strict=True))
        steady = {name: f"({exactly(middles[name])})" for name in self.names.disturbances}
        rows = []
        for joint in self.joints:
            used = [j for _, j, _ in self.joints if self._mass[joint.velocity][j] is not self.names.graph.zero]
            masses = [self.texts[joint.velocity][j] for j in used]
            row = " + ".join(f"({mass})*{vector[j]}" for mass, j in zip(masses, used, strict=True))
            rows.append(vector[used[0]] if masses == ["1"] else f"({substituted(row, steady) if steady else row})")
        return rows

    def potential(self) -> tuple[list[str], Array, bool]:
        """The parts of U that the forces give exactly, the stiffness that those leave out, and whether U(q*) is 0.

        A force c·f(k·q + s), with f a sine or cosine, has a potential in closed form, and so has a polynomial. Each
        is zero and flat at the equilibrium. Every other force is replaced by its linearisation.
        """
        place = {joint.position: i for i, joint in enumerate(self.joints)}
        waves: dict[tuple[Call, Monomial], dict[int, Fraction]] = defaultdict(dict)
        parts, stiffness, exact = [], self.K.copy(), True
        for i, factors, parameters, coefficient in self._static_forces():
            if factors and set(factors) <= place.keys() and (parameters or len(factors) > 1):
                states = self._product((*parameters, *factors, self.joints[i].position))
                parts.append(times(-coefficient / (len(factors) + 1), states))
            elif len(factors) == 1 and (call := self._wave(factors[0])):
                waves[call, parameters][i] = coefficient
        for (call, parameters), coefficients in waves.items():
            k = [call.offset[joint.position,] for joint in self.joints]
            size = Fraction(sum(c * k[i] for i, c in coefficients.items()), sum(x * x for x in k))
            sign, name = ANTIDERIVATIVES[call.name]
            start, change = float(call.start), self._formula(call.offset)
            level, slope = float(getattr(np, name)(start)), sign * float(getattr(np, call.name)(start))
            wave = f"{name}({exactly(call.start)} + {change})" if call.start else f"{name}({change})"
            tangent = (f" - {level!r}" if level else "") + (f" - {slope!r}*({change})" if slope else "")
            bowl = f"({wave}{tangent.replace('- -', '+ ')})"
            parts.append(times(-sign * size, self._product(parameters, bowl)))
            exact &= not call.start
            if not parameters:
                stiffness -= float(sign * size) * level * np.outer(*[np.array(k, float)] * 2)
        return parts, stiffness, exact

    def _static_forces(self) -> Iterator[tuple[int, Monomial, Monomial, Fraction]]:
        """Each term of each weighted force, as (joint, other factors, parameters, coefficient)."""
        parameters = range(len(self._forces), len(self._forces) + len(self.names.uncertain))
        velocities = {joint.velocity for joint in self.joints}
        for i, force in enumerate(self.forces()):
            static = force.without(m for m in force if not velocities.isdisjoint(m))
            for monomial in (static := with_waves_summed(self.expansion, static)):
                own, others = (tuple(v for v in monomial if (v in parameters) == flag) for flag in (True, False))
                yield i, others, own, self.weights[i] * static[monomial]

    def forces(self) -> list[Polynomial]:
        return [self.expansion.of(self._forces[joint.velocity])[0] for joint in self.joints]

    @cached_property
    def multiplies_waves(self) -> bool:
        """Whether the equations multiply sines and cosines, so that their terms may cancel only by identities."""
        entries = [*self.forces(), *(self.expansion.of(entry)[0] for row in self.inertia for entry in row)]
        return any(sum(bool(value_call(self.expansion, v)) for v in m) > 1 for entry in entries for m in entry)

    def _wave(self, variable: int) -> Call | None:
        """The atom, if it is a sine or cosine of a combination of the positions."""
        call, positions = value_call(self.expansion, variable), {(joint.position,) for joint in self.joints}
        return call if call and call.name in ANTIDERIVATIVES and call.offset and set(call.offset) <= positions else None

    def _product(self, inputs: Monomial, *more: str) -> str:
        return "*".join([*(self.offsets[i] for i in inputs), *more]) or "1"

    def _formula(self, polynomial: Polynomial) -> str:
        return " + ".join(times(polynomial[m], self._product(m)) for m in polynomial) or "0"

    # The mass matrix as a sum of squares.

    def grams(self, budget: Budget) -> list[tuple[str, Gram]]:
        """One for each corner of the parameters that M reads, with the weight that interpolates between them."""
        entries = {
            (i, j): (self.weights[i] / self.joints[j].rate, self.expansion.of(entry)[0])
            for i, row in enumerate(self.inertia)
            for j, entry in enumerate(row)
        }
        entries = {pair: (scale, with_waves_summed(self.expansion, entry)) for pair, (scale, entry) in entries.items()}
        read = {variable for _, entry in entries.values() for variable in entry.variables()}
        parameters = sorted(read & set(range(len(self._forces), self.expansion.inputs)))
        if len(parameters) > MOST_PARAMETERS_IN_THE_MASS:
            return []
        box, found = self.names.box[0], []
        halves = {p: Fraction(f"{0.50001 * (box.hi[p] - box.lo[p]):.7g}") for p in parameters}
        for signs in product((-1, 1), repeat=len(parameters)):
            corner = {p: sign * halves[p] for p, sign in zip(parameters, signs, strict=True)}
            constant, waves = self._waves(entries, corner)
            if not (constant.diagonal() > 0).all() or not (gram := mass_gram(constant, waves, self.v_reach, budget)):
                return []
            weight = "*".join(f"(0.5 + {times(1 / (2 * end), self.offsets[p])})" for p, end in corner.items())
            found.append((weight or "1", gram))
        return found

    def _waves(self, entries: dict, corner: dict[int, Fraction]) -> tuple[Array, Waves]:
        """M's constant part and its waves. Any other term is left to the checker's enclosure."""
        constant = np.zeros_like(self.M)
        waves: Waves = defaultdict(lambda: defaultdict(float))
        for (i, j), (scale, entry) in entries.items():
            for monomial in entry:
                value = float(scale * entry[monomial] * prod(corner.get(v, 1) for v in monomial)) / 2
                factors = [v for v in monomial if v not in corner]
                for pair in ((i, j), (j, i)):
                    if not factors:
                        constant[pair] += value
                    elif len(factors) == 1 and (call := self._wave(factors[0])):
                        angle = (*(call.offset[joint.position,] for joint in self.joints), call.start)
                        waves[call.name, angle][pair] += value
        return constant, waves

    def kinetic_squares(self, grams: list[tuple[str, Gram]], u: Sequence[str], scale: Fraction) -> tuple[Squares, ...]:
        """scale·uᵀM(q)u, less a constant form that is positive definite."""
        floor, squares = min((gram.floor for _, gram in grams), default=0), []
        for weight, gram in grams:
            angles = [self._formula(self._angle(angle)) for angle in gram.angles]
            speeds = [combination(row, u, 15) for row in gram.rows]
            pairs = list(zip(angles, speeds, strict=True))
            members = [f"{name}({angle})*({speed})" for name in ("cos", "sin") for angle, speed in pairs]
            if members:
                squares.append(Squares(tuple(members), gram.factor, times(scale, weight)))
            if len(grams) > 1:  # the corners must all leave the same form
                surplus = gram.rest - np.diag(0.999 * floor / self.v_reach**2)
                squares.append(Squares(tuple(u), np.linalg.cholesky(surplus).T, times(scale, weight)))
        return tuple(squares)

    def _angle(self, angle: Sequence[Fraction]) -> Polynomial:
        variables = [*(Polynomial.variable(joint.position) for joint in self.joints), ONE]
        return self.expansion.add(zip(angle, variables, strict=True))


def _symmetrising_weights(M: Array, K: Array, reach: Array) -> list[Fraction]:
    """r such that rᵢ·Mᵢⱼ = rⱼ·Mⱼᵢ, or the same for K between joints that M does not couple.

    Parts that nothing couples are weighted so that their springs hold equal energies at the nearest face.
    """
    weights = np.sign(M.diagonal()) + (M.diagonal() == 0)
    for matrix, digits in ((M, 12), (K, 6)):
        scaled = np.abs(matrix * matrix.T) / np.abs(np.outer(matrix.diagonal(), matrix.diagonal())).clip(1e-300)
        coupled = (scaled > 1e-12) & (matrix * matrix.T * np.outer(weights, weights) > 0)
        if matrix is M:
            links, ratios = coupled, np.zeros_like(M)
        else:
            groups = connected_components(links)[1]
            coupled &= groups[:, None] != groups
            links = links | coupled
        ratios[coupled] = [float(f"{ratio:.{digits}g}") for ratio in matrix[coupled] / matrix.T[coupled]]
    groups, energy = connected_components(links)[1], None
    for group in range(groups.max() + 1):
        order, parents = breadth_first_order(links, int(np.argmax(groups == group)))
        for joint in order[1:]:
            weights[joint] = weights[parents[joint]] * ratios[parents[joint], joint]
        own = (weights * K.diagonal() * reach**2)[order].min()
        energy = energy or own
        weights[order] *= float(f"{energy / own:.3g}") if own > 0 and energy > 0 else 1
    return [Fraction(f"{weight:.11g}") for weight in weights]


def _symmetric(matrix: Array) -> Array:
    tidy = (matrix + matrix.T) / 2
    sizes = np.sqrt(np.abs(np.outer(tidy.diagonal(), tidy.diagonal())))
    return np.where(np.abs(tidy) > 1e-7 * sizes, tidy, 0.0)
