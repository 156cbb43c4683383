"""A system's equations as a graph, in the Itô form dx = f dt + g dB, and their generator."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from outward.claims.systems.system import Learned, System
from outward.claims.systems.transport import Transport
from outward.claims.systems.variables import Variables
from outward.errors import at, require
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import bounds_on

MAX_DERIVATIVE_STEPS = 2**22


class Dynamics(Variables):
    """f is `drift`, and the columns of g are `noise`. See "Setting" in proofs/theorems.md."""

    def __init__(self, system: System, extra: int = 0) -> None:
        super().__init__(system, extra)
        self.forces: list[Node] = []  # as the system writes them
        self.drift: list[Node] = []
        self.noise: list[list[Node]] = []
        self._steps = 0  # that derivatives have taken
        self.pivots: set[Node] = set()  # the reciprocals that elimination takes
        # With a mass matrix, an expansion may leave the unknowns as atoms, and use that the equations are zero.
        self.unknowns: list[Node] = []
        self.equations: list[Node] = []
        self.noise_unknowns: list[Node] = []
        self.noise_equations: list[Node] = []
        self.read_equations()
        self.constraints: list[Node] = []  # each is at most 0 in the region
        for i, text in enumerate(system.constraints):
            conditions, *others = self.set(f"region.constraints[{i}]", text)
            require(not others, f"region.constraints[{i}]: a constraint cannot use or")
            self.constraints += conditions

    def read_equations(self) -> None:
        """Sets `drift` and `noise`, whichever way the system writes them."""
        system = self.system
        require(system.step is None, "step: this is for continuous time alone")
        require(system.noise is None, "noise: it is for a system with step; in continuous time, write diffusion")
        count, noise = len(system.states), system.diffusion if system.forcing is None else system.forcing
        require(len(system.drift) == count, f"drift: write {count} formulas, one for each state")
        if system.forcing is not None:
            require(system.diffusion is None, "write diffusion or forcing, not both")
            require(system.mass is not None, "forcing needs a mass matrix; without one, write diffusion")
            require(system.calculus == "ito", "forcing is for Itô systems only; write diffusion")
        self.forces = [self.formula(f"drift[{i}]", text) for i, text in enumerate(system.drift)]
        self.drift = self.forces  # unless there is a mass matrix, or the equation is Stratonovich
        place = "diffusion" if system.forcing is None else "forcing"
        readable = self.steady_scope() if system.calculus == "stratonovich" else self.scope
        rows = [] if noise is None else self.matrix(place, noise, None, readable)
        self.noise = [list(column) for column in zip(*rows, strict=True)]  # the columns of g
        if system.learned is not None:
            plain = noise is None and system.mass is None and system.calculus == "ito"
            require(plain, "a learned model is an Itô equation with no noise or mass matrix of its own")
            with at("learned"):
                self._push_forward(system.learned)
        if system.mass is not None:
            self._divide_by_mass(self.matrix("mass", system.mass, count))
        if system.calculus == "stratonovich":
            with at("diffusion"):
                self._convert_to_ito()

    @property
    def noisy(self) -> bool:
        return any(entry is not self.graph.zero for column in self.noise for entry in column)

    def rests_at_origin(self) -> bool:
        """Whether the origin is inside the region, and no force is shown to act there with each range at its middle."""
        count, point = len(self.drift), self.box.midpoint()
        point[:, :count] = 0.0
        if not ((self.low.hi < 0) & (self.high.lo > 0))[:count].all():
            return False
        origin = self.just_sampled(Interval.of(point))
        bounds = bounds_on(self.graph.concat([*self.forces, *self.constraints]), origin)[0]
        is_pushed, is_cut_away = (abs(bounds[:count]).lo > 0).any(), (bounds[count:].lo >= 0).any()
        return not (is_pushed or is_cut_away)

    def _convert_to_ito(self) -> None:
        """The Itô drift of a Stratonovich equation is f + ½ Σ (Dgₖ)gₖ."""
        for column in self.noise:
            changes = [self._jets(g, 1).along(column)[0] for g in column]
            self.drift = [f + change / 2 for f, change in zip(self.drift, changes, strict=True)]

    def _push_forward(self, learned: Learned) -> None:
        """The noise is J_T(x)·Σ(x), at x = T⁻¹(y) (lemma `transport`)."""
        count = len(self.drift)
        require(len(learned.states) == count, f"states: there must be {count}, as the model has")
        require(set(learned.states).isdisjoint(self.system.states), "states: the model's own need other names")
        require(learned.error >= 0, "error: it must be at least 0")
        transport, y = Transport(learned, self.graph), self.inputs[:count]
        scope = {name: meaning for name, meaning in self.scope.items() if name not in self.system.states}
        for name, node in zip(learned.states, transport.inverse(y), strict=True):
            self.declare(name, node, scope)
        rows = [] if learned.diffusion is None else self.matrix("diffusion", learned.diffusion, None, scope)
        columns = [list(column) for column in zip(*rows, strict=True)]
        if learned.mass is not None:
            columns = self._solve(self.matrix("mass", learned.mass, count, scope), columns)
        self.noise = transport.push(y, columns, self._jets)
        self.unknowns = [entry for column in self.noise for entry in column]

    def _divide_by_mass(self, mass: list[list[Node]]) -> None:
        """Solve E·a = f for the drift a, and likewise for each column of a forcing.

        An expansion keeps each entry that divides by a varying pivot as an atom, and may use E·a − f = 0.
        """
        forces, forcing = self.drift, self.noise if self.system.forcing is not None else []
        self.drift, *noise = self._solve(mass, [forces, *forcing])
        self.noise = noise or self.noise
        entries = [entry for column in noise for entry in column]
        divided = {pivot for pivot in self.pivots if pivot.varies}
        for node in ancestors([*self.drift, *entries]):
            if not divided.isdisjoint(node.args):
                divided.add(node)

        def residuals(solution: list[Node], side: list[Node]) -> list[Node]:
            products = [[entry * a for entry, a in zip(row, solution, strict=True)] for row in mass]
            return [self.graph.total(row) - force for row, force in zip(products, side, strict=True)]

        self.unknowns = [node for node in self.drift if node in divided]
        self.equations = residuals(self.drift, forces)
        self.noise_unknowns = [node for node in entries if node in divided]
        self.noise_equations = [each for pair in zip(noise, forcing, strict=True) for each in residuals(*pair)]

    def _solve(self, matrix: list[list[Node]], sides: list[list[Node]]) -> list[list[Node]]:
        """For each side, the x with matrix·x = side, by Gaussian elimination on nodes.

        If no pivot is ever zero, the matrix is nonsingular. See "Mass matrices" in proofs/theorems.md.
        """
        zero, count = self.graph.zero, len(matrix)
        rows = [row + [side[i] for side in sides] for i, row in enumerate(matrix)]
        for k in range(count):
            usable = [i for i in range(k, count) if rows[i][k] is not zero]
            require(usable, "mass: the matrix is singular")
            rows[k], rows[usable[0]] = rows[usable[0]], rows[k]
            inverse = rows[k][k] ** -1
            self.pivots.add(inverse)
            rows[k][k + 1 :] = [entry * inverse for entry in rows[k][k + 1 :]]
            for row in (rows[i] for i in usable[1:]):
                row[k + 1 :] = [entry - row[k] * top for entry, top in zip(row[k + 1 :], rows[k][k + 1 :], strict=True)]
        solutions = [[row[count + s] for row in rows] for s in range(len(sides))]
        for x in solutions:
            for k in reversed(range(count)):
                x[k] -= self.graph.total([rows[k][j] * x[j] for j in range(k + 1, count)])
        return solutions

    def _jets(self, target: Node, directions: int, variables: Sequence[Node] = ()) -> Jets:
        """Repeated work builds no new node, so the graph's own limit would not stop it."""
        jets = Jets(target, variables)
        self._steps += jets.cost * directions
        require(self._steps <= MAX_DERIVATIVE_STEPS, f"the derivatives need more than {MAX_DERIVATIVE_STEPS:,} steps")
        return jets

    def generator(self, function: Node) -> Node:
        """LW = ∇W·f + ½ Σ gₖᵀ(Hess W)gₖ (lemma `generator`)."""
        jets = self._jets(function, 1 + len(self.noise))
        return jets.along(self.drift)[0] + self.graph.total([jets.along(g, True)[1] for g in self.noise]) / 2

    def partial(self, function: Node, number: int) -> Node:
        """The derivative by one input."""
        return self._jets(function, 1).along([self.graph.zero] * number + [self.graph.node(1)])[0]

    def variance(self, function: Node) -> Node:
        """|gᵀ∇W|², the rate at which the quadratic variation of W grows."""
        jets = self._jets(function, len(self.noise))
        return self.graph.total([jets.along(g)[0] ** 2 for g in self.noise])


def definite_mass(system: System, weights: Sequence[Fraction] | None = None) -> Obligation:
    """vᵀEv > 0 for each v whose largest entry in size is 1. Then no leading minor of E is zero, and so no pivot is.

    Each row of E may first be given a weight, which only multiplies those minors.
    """
    count = len(system.states)
    names = Variables(system, extra=count)
    v, graph = names.inputs[-count:], names.graph
    rows = names.matrix("mass", system.mass or (), count)
    if weights is not None:
        require(len(weights) == count, f"mass_weights: give {count} numbers, one for each row")
        rows = [[weight * entry for entry in row] for weight, row in zip(weights, rows, strict=True)]
    form = graph.total([entry * (v[i] * v[j]) for i, row in enumerate(rows) for j, entry in enumerate(row)])
    faces = Interval(2 * np.eye(count) - 1, np.ones((count, count)))
    boxes = concatenate([names.box[np.zeros(count, int)], faces])
    obligation = Obligation.of("the mass matrix is positive definite", boxes, [[(form, False)]], Role.MASS)
    obligation.scope = {**names.scope, **{f"_v{i}": node for i, node in enumerate(v)}}
    return obligation
