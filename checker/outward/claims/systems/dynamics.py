"""A system's equations as a graph, in the Itô form dx = f dt + g dB, and their generator."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from outward.claims.networks.lowering import input_size, lower
from outward.claims.networks.model import Model
from outward.claims.systems.system import Learned, Rows, System
from outward.claims.systems.transport import Transport
from outward.errors import at, require
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.graph.builder import MAX_ELEMENTS, Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.formulas import NAME, RESERVED, Alternatives, Meaning, Scope, parse_formula, parse_set
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.points import bounds_on

MAX_STATES = 128
MAX_DERIVATIVE_STEPS = 2**22


class Variables:
    """The names of a system. The graph's inputs are the states, the ranged parameters by name, then `extra` more."""

    def __init__(self, system: System, extra: int = 0) -> None:
        self.system, states = system, system.states
        require(0 < len(states) <= MAX_STATES, f"states: there must be from 1 to {MAX_STATES}")
        require(len(system.parameters) <= 8 * MAX_STATES, f"parameters: there are more than {8 * MAX_STATES}")
        require(
            set(system.region) == set(states), f"region: give a range for each of {', '.join(states)}, and no other"
        )
        self.ranged = sorted(name for name, value in system.parameters.items() if len(value) == 2)
        self.graph = Graph(len(states) + len(self.ranged) + extra)
        self.inputs = self.graph.elements(self.graph.input)
        self.scope: dict[str, Meaning] = {}
        self.constants: dict[str, Node] = {}
        self._weights = 0
        for name, node in zip([*states, *self.ranged], self.inputs, strict=False):
            self.declare(name, node)
        for name, value in sorted(system.parameters.items()):
            require(len(value) in (1, 2), f"parameters.{name}: write a number, or a range [low, high]")
            if len(value) == 1:
                self.constants[name] = self.formula(f"parameters.{name}", value[0], {})
                self.declare(name, self.constants[name])
        self.declare_networks(system.networks)
        ranges: list[tuple[str, tuple[str, ...]]] = [(f"region.{name}", system.region[name]) for name in states]
        ranges += [(f"parameters.{name}", system.parameters[name]) for name in self.ranged]
        self.lower, self.upper = ([self.formula(at, ends[i], self.constants) for at, ends in ranges] for i in (0, 1))
        self.low, self.high = self.enclosures(self.lower), self.enclosures(self.upper)
        ordered = (self.low.hi < self.high.lo) & np.isfinite(self.low.lo + self.high.hi)
        require(ordered.all(), f"{ranges[ordered.argmin()][0]}: write finite ends, the lower one first")
        self.box = Interval(self.low.lo, self.high.hi)[None]

    def declare(self, name: str, meaning: Meaning, scope: dict[str, Meaning] | None = None) -> None:
        scope = self.scope if scope is None else scope
        usable = re.fullmatch(NAME, name) and name[0] != "_" and name not in RESERVED
        require(usable, f"{name!r} cannot be a name: start with a letter, and avoid {', '.join(RESERVED)}")
        require(name not in scope, f"{name} is defined twice")
        scope[name] = meaning

    def declare_networks(self, networks: Mapping[str, Model]) -> None:
        for name, model in sorted(networks.items()):
            self.declare(name, self._caller(name, model))

    def _caller(self, name: str, model: Model) -> Callable[[list[Node]], Node]:
        calls: dict[Node, Node] = {}

        def call(args: list[Node]) -> Node:
            require(len(args) == input_size(model), f"{name} takes {input_size(model)} arguments, not {len(args)}")
            x = self.graph.input if args == self.inputs else self.graph.concat(args)
            if x not in calls:  # each call holds its own copy of the weights
                self._weights += len(model.layers) + sum(tensor.size for tensor in model.tensors.values())
                require(self._weights <= MAX_ELEMENTS, f"the network calls hold more than {MAX_ELEMENTS:,} weights")
                with at(f"network {name}"):
                    calls[x] = lower(model, x)
            return calls[x]

        return call

    def formula(self, place: str, text: str, scope: Scope | None = None) -> Node:
        with at(place):
            return parse_formula(text, self.graph, self.scope if scope is None else scope)

    def matrix(
        self, place: str, rows: Rows, columns: int | None = None, scope: Scope | None = None
    ) -> list[list[Node]]:
        count = len(self.system.states)
        width = columns or (len(rows[0]) if rows else 0)
        shaped = len(rows) == count and 0 < width <= MAX_STATES and all(len(row) == width for row in rows)
        require(
            shaped,
            f"{place}: write {count} rows, one for each state, each of {columns or 'the same number of'} entries",
        )
        return [
            [self.formula(f"{place}[{i}][{j}]", text, scope) for j, text in enumerate(row)]
            for i, row in enumerate(rows)
        ]

    def enclosures(self, constants: Sequence[Node]) -> Interval:
        return bounds_on(self.graph.concat(constants), Interval.of(0.0))[0]

    def state_scope(self) -> Scope:
        """W and the sets may not read a ranged parameter."""
        return {name: meaning for name, meaning in self.scope.items() if name not in self.ranged}

    def set(self, place: str, text: str) -> Alternatives:
        with at(place):
            return parse_set(text, self.graph, self.state_scope())


class Dynamics(Variables):
    def __init__(self, system: System) -> None:
        super().__init__(system)
        count, noise = len(system.states), system.diffusion if system.forcing is None else system.forcing
        require(len(system.drift) == count, f"drift: write {count} formulas, one for each state")
        if system.forcing is not None:
            require(system.diffusion is None, "write diffusion or forcing, not both")
            require(system.mass is not None, "forcing needs a mass matrix; without one, write diffusion")
            require(system.calculus == "ito", "forcing is for Itô systems only; write diffusion")
        self.drift = [self.formula(f"drift[{i}]", text) for i, text in enumerate(system.drift)]
        rows = [] if noise is None else self.matrix("diffusion" if system.forcing is None else "forcing", noise)
        self.noise = [list(column) for column in zip(*rows, strict=True)]  # the columns of g
        self._steps = 0
        self.pivots: set[Node] = set()  # the reciprocals that elimination takes
        self.unknowns: list[Node] = []
        self.equations: list[Node] = []
        if system.learned is not None:
            plain = noise is None and system.mass is None and system.calculus == "ito"
            require(plain, "a learned model is an Itô equation with no noise or mass matrix of its own")
            with at("learned"):
                self._push_forward(system.learned)
        if system.mass is not None:
            self._divide_by_mass(self.matrix("mass", system.mass, count))
        if system.calculus == "stratonovich":
            for column in self.noise:
                with at("diffusion"):
                    changes = [self._jets(g, 1).along(column)[0] for g in column]
                self.drift = [f + change / 2 for f, change in zip(self.drift, changes, strict=True)]
        self.constraints = []
        for i, text in enumerate(system.constraints):
            conditions, *others = self.set(f"region.constraints[{i}]", text)
            require(not others, f"region.constraints[{i}]: a constraint cannot use or")
            self.constraints += conditions

    def _push_forward(self, learned: Learned) -> None:
        """The noise is J_T(x)·Σ(x), at x = T⁻¹(y)."""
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
        forces, forced = self.drift, self.system.forcing is not None
        self.drift, *noise = self._solve(mass, [forces, *self.noise] if forced else [forces])
        self.noise = noise if forced else self.noise
        divided = {pivot for pivot in self.pivots if pivot.varies}
        for node in ancestors(self.drift):
            if not divided.isdisjoint(node.args):
                divided.add(node)
        self.unknowns = [node for node in self.drift if node in divided]
        products = [[entry * a for entry, a in zip(row, self.drift, strict=True)] for row in mass]
        self.equations = [self.graph.total(row) - force for row, force in zip(products, forces, strict=True)]

    def _solve(self, matrix: list[list[Node]], sides: list[list[Node]]) -> list[list[Node]]:
        """Gaussian elimination on nodes. If no pivot is ever zero, the matrix is nonsingular."""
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
        """LW = ∇W·f + ½ Σ gₖᵀ(Hess W)gₖ."""
        jets = self._jets(function, 1 + len(self.noise))
        return jets.along(self.drift)[0] + self.graph.total([jets.along(g, True)[1] for g in self.noise]) / 2


def definite_mass(system: System) -> Obligation:
    """vᵀEv > 0 for each v whose largest entry in size is 1. Then no leading minor of E is zero, and so no pivot is."""
    count = len(system.states)
    names = Variables(system, extra=count)
    v, graph = names.inputs[-count:], names.graph
    rows = names.matrix("mass", system.mass or (), count)
    form = graph.total([entry * (v[i] * v[j]) for i, row in enumerate(rows) for j, entry in enumerate(row)])
    faces = Interval(2 * np.eye(count) - 1, np.ones((count, count)))
    boxes = concatenate([names.box[np.zeros(count, int)], faces])
    obligation = Obligation.of("the mass matrix is positive definite", boxes, [[(form, False)]])
    obligation.scope = {**names.scope, **{f"_v{i}": node for i, node in enumerate(v)}}
    return obligation
