"""The names of a system, the box of its inputs, and how its formulas become nodes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction

import numpy as np

from outward.claims.networks.lowering import input_size, lower
from outward.claims.networks.model import Model
from outward.claims.systems.names import appearance, names_in, require_usable
from outward.claims.systems.system import Rows, Sampled, System
from outward.errors import InputError, at, require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import MAX_ELEMENTS, Graph
from outward.kernel.graph.formulas import Alternatives, Meaning, Scope, parse_formula, parse_set
from outward.kernel.graph.nodes import Gather, Node, ancestors
from outward.kernel.proof.points import bounds_on

MAX_STATES = 128
MAX_PARAMETERS = 8 * MAX_STATES


class Variables:
    """The graph's inputs are the states, the ranged parameters by name, the disturbances by name, then `extra` more.

    Under sampled control, the held values and then the clock come before the disturbances.

    The ends of each input are kept in three ways: exactly, as the nodes `lower` and `upper`; enclosed, as `low` and
    `high`; and as `box`, the one box of floats that holds every value of every input.
    """

    def __init__(self, system: System, extra: int = 0) -> None:
        _require_sizes(system)
        self.system, states = system, system.states
        self.uncertain = sorted(name for name, value in system.parameters.items() if len(value) == 2)
        self.disturbances = sorted(system.disturbances or {})
        self.held, self.clock = _held_names(system), _clock_name(system)
        self._held_and_clock = [*self.held, self.clock] if system.sampled else []
        self.ranged = self.uncertain + self._held_and_clock + self.disturbances  # all the inputs after the states
        self.clock_input = len(states) + len(self.uncertain) + len(self.held)
        self.held_inputs = slice(self.clock_input - len(self.held), self.clock_input)
        self.graph = Graph(len(states) + len(self.ranged) + extra)
        self.inputs = self.graph.elements(self.graph.input)

        self.scope: dict[str, Meaning] = {}  # what each name means in the equations
        self.constants: dict[str, Node] = {}  # the parameters that have one value
        self.controls: dict[str, Node] = {}  # each as a function of the states
        self.limits: dict[str, tuple[Node, Node]] = {}  # of each control
        self.samples: dict[str, Node] = {}  # what a sample gives each held value
        self._appearances: dict[str, str] = {}

        for name, node in zip([*states, *self.ranged], self.inputs, strict=False):
            self.declare(name, node)
        self._declare_constants()
        self.declare_networks(system.networks)
        if system.controls is not None or system.controller is not None:
            self._declare_controls()
        self._read_ranges()
        if system.sampled:
            self._read_samples(system.sampled)

    def _declare_constants(self) -> None:
        for name, value in sorted(self.system.parameters.items()):
            require(len(value) in (1, 2), f"parameters.{name}: write a number, or a range [low, high]")
            if len(value) == 1:
                self.constants[name] = self.formula(f"parameters.{name}", value[0], {})
                self.declare(name, self.constants[name])

    def _read_ranges(self) -> None:
        """The clock runs from 0 to 1. So does each held value, until `_read_samples` gives it its own range."""
        system, disturbances = self.system, self.system.disturbances or {}
        ranges: list[tuple[str, tuple[str, ...]]] = [(f"region.{name}", system.region[name]) for name in system.states]
        ranges += [(f"parameters.{name}", system.parameters[name]) for name in self.uncertain]
        ranges += [(f"sampled.{name}", ("0", "1")) for name in self._held_and_clock]
        ranges += [(f"disturbances.{name}", disturbances[name]) for name in self.disturbances]
        self.lower = [self.formula(place, ends[0], self.constants) for place, ends in ranges]
        self.upper = [self.formula(place, ends[1], self.constants) for place, ends in ranges]
        self._enclose_ends()
        _require_ranges([place for place, _ in ranges], self.low, self.high)

    def _enclose_ends(self) -> None:
        self.low, self.high = self.enclosures(self.lower), self.enclosures(self.upper)
        self.box = Interval(self.low.lo, self.high.hi)[None]

    def _read_samples(self, sampled: Sampled) -> None:
        """Each held value gets a range that holds its every sample in the box. See "Setting" in proofs/sampled.md."""
        self.period = self.formula("sampled.period", sampled.period, self.constants)
        length = self.enclosures([self.period])
        require(length.lo[0] > 0 and np.isfinite(length.hi[0]), "sampled.period: it must be finite, and above 0")
        readable = {**self.scope_without(self._held_and_clock), **self.controls}
        for number, name in enumerate(self.held, self.held_inputs.start):
            if name in self.controls:  # an obligation shows that it keeps to its limits
                self.samples[name], (lower, upper) = self.controls[name], self.limits[name]
            else:
                place, text = f"sampled.{name}", sampled.held[name]
                for word in names_in(text):
                    require(word in readable or word not in self.scope, f"{place}: a sample cannot read {word[:40]!a}")
                self.samples[name] = self.formula(place, text, readable)
                lower, upper = self._range_of(place, self.samples[name])
            self.lower[number], self.upper[number] = lower, upper
        self._enclose_ends()

    def _range_of(self, place: str, sample: Node) -> tuple[Node, Node]:
        bounds = bounds_on(sample, self.box)
        lo, hi = bounds.lo.item(), bounds.hi.item()
        advice = "it may be undefined there; if not, write it more simply or shrink the region"
        require(np.isfinite(hi - lo), f"{place}: intervals find no bound for it on the region's box: {advice}")
        return self.graph.node(Fraction(lo)), self.graph.node(Fraction(hi) + (lo == hi))  # a range needs some width

    def just_sampled(self, boxes: Interval) -> Interval:
        """Boxes that hold what a sample makes of these: fresh held values, and the clock at 0."""
        if not self.samples:
            return boxes
        fresh, held = bounds_on(self.graph.concat(list(self.samples.values())), boxes), self.held_inputs
        lo, hi = boxes.lo.copy(), boxes.hi.copy()
        least, most = self.box.lo[:, held], self.box.hi[:, held]
        lo[:, held] = np.fmax(fresh.lo, least).clip(None, most)  # fmax and fmin pass over a NaN
        hi[:, held] = np.fmin(fresh.hi, most).clip(least, None)
        lo[:, self.clock_input] = hi[:, self.clock_input] = 0.0
        return Interval(lo, hi)

    def declare(self, name: str, meaning: Meaning, scope: dict[str, Meaning] | None = None) -> None:
        """Adds a name to the equations' own scope, or to the one given."""
        scope = self.scope if scope is None else scope
        require_usable(name)
        require(name not in scope, f"{name} is defined twice")
        twin = self._appearances.setdefault(appearance(name), name)
        require(twin == name, f"the names {twin[:40]!a} and {name[:40]!a} look alike; rename one")
        scope[name] = meaning

    def declare_networks(self, networks: Mapping[str, Model]) -> None:
        for name, model in sorted(networks.items()):
            self.declare(name, self._caller(name, model))

    def _declare_controls(self) -> None:
        """Each control names one output of the controller at the states. See "Feedback" in proofs/theorems.md."""
        controls, controller, count = self.system.controls or (), self.system.controller, len(self.system.states)
        require(0 < len(controls) <= MAX_STATES, f"controls: write from 1 to {MAX_STATES}, each as u = [low, high]")
        if controller is None:
            raise InputError("controls: there is no controller to set them; `certify lyapunov` designs one")
        with at("controller"):
            require(input_size(controller) == count, f"it must read the {count} states, and nothing else")
            outputs = self._caller("of the feedback", controller)(self.inputs[:count])
            require(outputs.size == len(controls), f"it has {outputs.size} outputs for {len(controls)} controls")
        for control, node in zip(controls, self.graph.elements(outputs), strict=True):
            if not self.system.sampled:  # or else the name stands for its held value
                self.declare(control.name, node)
            place = f"controls.{control.name}"
            lower, upper = (self.formula(place, end, self.constants) for end in (control.lower, control.upper))
            _require_ranges([place], self.enclosures([lower]), self.enclosures([upper]))
            self.controls[control.name], self.limits[control.name] = node, (lower, upper)

    def _caller(self, name: str, model: Model) -> Callable[[list[Node]], Node]:
        """What a network's name means in a formula: a function from its arguments to its outputs."""
        graph = self.graph  # it keeps the calls, so that one made by a hint is forgotten with the hint's nodes

        def call(args: list[Node]) -> Node:
            require(len(args) == input_size(model), f"{name} takes {input_size(model)} arguments, not {len(args)}")
            x = graph.input if args == self.inputs else graph.concat(args)
            if (name, x) not in graph.calls:  # each call holds its own copy of the weights
                graph.weights += len(model.layers) + sum(tensor.size for tensor in model.tensors.values())
                require(graph.weights <= MAX_ELEMENTS, f"the network calls hold more than {MAX_ELEMENTS:,} weights")
                with at(f"network {name}"):
                    graph.calls[name, x] = lower(model, x)
            return graph.calls[name, x]

        return call

    def formula(self, place: str, text: str, scope: Scope | None = None) -> Node:
        with at(place):
            return parse_formula(text, self.graph, self.scope if scope is None else scope)

    def matrix(
        self, place: str, rows: Rows, columns: int | None = None, scope: Scope | None = None
    ) -> list[list[Node]]:
        """It has a row for each state. Without `columns`, it has as many as its first row."""
        count = len(self.system.states)
        width = columns or (len(rows[0]) if rows else 0)
        shaped = len(rows) == count and 0 < width <= MAX_STATES and all(len(row) == width for row in rows)
        entries = columns or "the same number of"
        require(shaped, f"{place}: write {count} rows, one for each state, each of {entries} entries")
        return [
            [self.formula(f"{place}[{i}][{j}]", text, scope) for j, text in enumerate(row)]
            for i, row in enumerate(rows)
        ]

    def enclosures(self, constants: Sequence[Node]) -> Interval:
        return bounds_on(self.graph.concat(constants), Interval.of(0.0))[0]

    def scope_without(self, names: Collection[str]) -> Scope:
        hidden = set(names)
        return {name: meaning for name, meaning in self.scope.items() if name not in hidden}

    def state_scope(self) -> Scope:
        """What a set may read: no ranged parameter, no disturbance, and no control, whose meaning a witness chooses."""
        return self.scope_without([*self.ranged, *self.controls])

    def steady_scope(self) -> Scope:
        """What a formula that is differentiated along a path may read. A disturbance has no derivative in time."""
        return self.scope_without(self.disturbances)

    def function_scope(self) -> Scope:
        """What W may read. With no control in it, a W that the claim gives is the same under every controller."""
        unheld = self.controls.keys() - set(self.held)  # a held value is an input of its own
        return self.scope_without([*self.disturbances, *unheld])

    def set(self, place: str, text: str) -> Alternatives:
        with at(place):
            return parse_set(text, self.graph, self.state_scope())

    def reads_parameters(self, node: Node) -> bool:
        """Whether a node may depend on an input that is not a state."""
        readers = [each for each in ancestors([node]) if self.graph.input in each.args]
        count = len(self.system.states)
        return bool(self.ranged) and not all(isinstance(r, Gather) and r.indices.max() < count for r in readers)


def _require_sizes(system: System) -> None:
    require(0 < len(system.states) <= MAX_STATES, f"states: there must be from 1 to {MAX_STATES}")
    require(len(system.parameters) <= MAX_PARAMETERS, f"parameters: there are more than {MAX_PARAMETERS}")
    require(len(system.disturbances or ()) <= MAX_STATES, f"disturbances: there are more than {MAX_STATES}")
    states = ", ".join(system.states)
    require(set(system.region) == set(system.states), f"region: give a range for each of {states}, and no other")


def _require_ranges(places: list[str], low: Interval, high: Interval) -> None:
    """That each lower end is sure to be below its upper end, and that both are finite."""
    ordered = (low.hi < high.lo) & np.isfinite(low.lo + high.hi)
    require(ordered.all(), f"{places[ordered.argmin()]}: write finite ends, the lower one first")


def _held_names(system: System) -> list[str]:
    """The controls in their order, and then the sampled formulas by name."""
    if system.sampled is None:
        return []
    require(system.step is None, "sampled: it is for continuous time; with a step, write the controller into the step")
    require(system.learned is None, "sampled: a learned model has no held values")
    names = [*(control.name for control in system.controls or ()), *sorted(system.sampled.held)]
    require(0 < len(names) <= MAX_STATES, f'sampled: write from 1 to {MAX_STATES} formulas to hold, such as u = "-x"')
    return names


def _clock_name(system: System) -> str:
    """The word clock, with as many underscores after it as keep it apart from the system's own names."""
    taken = {*system.states, *system.parameters, *system.networks, *(system.disturbances or ()), *_held_names(system)}
    name = "clock"
    while name in taken:
        name += "_"
    return name
