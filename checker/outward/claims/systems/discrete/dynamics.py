"""A system's step as a graph, and the expectation of a function after it. See "The expectation" in proofs/steps.md."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from outward.claims.systems.discrete.laws import Law, standardised
from outward.claims.systems.discrete.rewriting import Factor, NotPolynomial, Polynomial, Rewriter, degree_in_variables
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.names import quoted
from outward.claims.systems.system import Cut, System
from outward.claims.systems.variables import MAX_STATES
from outward.errors import InputError, require
from outward.kernel.graph.formulas import Meaning
from outward.kernel.graph.nodes import Node

MAX_CELLS = 256  # of all the noises together, since each is an input
MAX_OUTCOMES = 4096  # combinations of the noises' cells
MAX_RATIO = 10**60  # of each whole number in a rate, whose powers are taken exactly
CONTINUOUS_KEYS = ("drift", "diffusion", "forcing", "mass", "learned")


class NeedsCells(InputError):
    def __init__(self, names: list[str]) -> None:
        listed = quoted(", ".join(names), length=80)
        super().__init__(f"its mean after a step has no closed form in the noise {listed}, which needs cells")
        self.names = names


@dataclass
class RandomInput:
    """One noise, which is offset + scale·z."""

    name: str
    law: Law
    z: Node  # it may have any value that the law gives, and only obligations of definedness read it
    cut: Cut | None
    drawn: Node | None = None  # if it is cut: an input, for any z in the window
    outcomes: list[tuple[Node, Node]] = field(default_factory=list)  # if it has cells: a probability, and a z

    def integral(self, power: int, rate: Fraction) -> Node | Fraction:
        """Of z^power·e^(rate·z), over the window."""
        if not rate:
            return self.law.integral(power, self.cut.window) if self.cut else self.law.moment(power)
        require(max(abs(rate.numerator), rate.denominator) < MAX_RATIO, "a rate in an exponent has too many digits")
        if self.cut or (moment := self.law.tilted_moment(power, rate)) is None:
            raise NeedsCells([self.name])
        return moment


class Spread(NamedTuple):
    """A function after the step is w + ℓ·y + yᵀMy, where y is the noises' z, each over its standard deviation."""

    slopes_squared: Node  # |ℓ|²
    trace: Node  # of M
    entries: dict[tuple[int, int], Node]  # on and above the diagonal; each is at least as large in size as M's


class DiscreteDynamics(Dynamics):
    """x′ = F(x, v). The inputs end with a z for each noise that is cut, and then a size for each cell.

    With `pathwise`, every noise is cut and counts as a disturbance within its window, so there is no mean to take.

    `drift` is the change in a step at the noise's mean. A verdict reads it only to ask whether the origin is at rest.
    `noise` is for a search alone. It has the change for a standard deviation of each noise, and then `drift` again.
    With these, Itô's formula is this generator for a quadratic W, if the step is affine in the noise.
    """

    def __init__(self, system: System, cuts: Mapping[str, Cut] | None = None, pathwise: bool = False) -> None:
        self.cuts, self.pathwise, stated = dict(cuts or {}), pathwise, system.noise or {}
        require(len(stated) <= MAX_STATES, f"noise: there are more than {MAX_STATES}")
        require(self.cuts.keys() <= stated.keys(), "witness.cuts: a cut names no noise")
        cells = [len(cut.cells) + 1 for cut in self.cuts.values() if cut.cells is not None]
        require(sum(cells) <= MAX_CELLS, f"witness.cuts: there are more than {MAX_CELLS} cells")
        require(not (pathwise and cells), "witness.cuts: a pathwise claim takes no mean, so it has no cells")
        super().__init__(system, extra=len(self.cuts) + sum(cells))

    def read_equations(self) -> None:
        system, count = self.system, len(self.system.states)
        for key in CONTINUOUS_KEYS:
            require(not getattr(system, key, None), f"{key}: it is for continuous time, and this system has a step")
        require(system.calculus == "ito", "calculus: it is for continuous time, and this system has a step")
        require(len(system.step or ()) == count, f"step: write {count} formulas, one for each state")

        scope = dict(self.scope)  # only the step may read a noise
        self.noises = [self._declare_noise(name, scope) for name in sorted(system.noise or {})]
        self._add_inputs()
        self.next = [self.formula(f"step[{i}]", text, scope) for i, text in enumerate(system.step or ())]

        # The probability that some noise is in its tail, and the next state for any noise that is not.
        self.tail = sum((each.law.tail(each.cut.window) for each in self.noises if each.cut), Fraction(0))
        drawn = {each.z: each.drawn for each in self.noises if each.drawn is not None}
        self.landing = Rewriter().substituted(self.next, drawn) if len(drawn) == len(self.noises) else None
        require(self.landing or not self.pathwise, "witness.cuts: a pathwise claim needs a window for every noise")
        self._describe_for_a_search()

    def _declare_noise(self, name: str, scope: dict[str, Meaning]) -> RandomInput:
        place, cut = f"noise.{quoted(name, length=40)}", self.cuts.get(name)
        law, offset, scale = standardised(self, place, (self.system.noise or {})[name])
        if cut:
            _require_usable(cut, law, place)
        z = law.unknown()
        self.declare(name, offset + scale * z, scope)
        return RandomInput(name, law, z, cut)

    def _add_inputs(self) -> None:
        """A z for each noise that is cut, and then a size for each cell."""
        for each in self.noises:
            if each.cut:
                each.drawn = self._add_input(f"standardised {each.name}", *each.law.ends(each.cut.window))
        for each in self.noises:
            if each.cut and each.cut.cells is not None:
                for number, (low, high) in enumerate(pairwise(_edges(each.cut)), 1):
                    values = each.law.of_size(self._add_input(f"size of {each.name} in cell {number}", low, high))
                    probability = (each.law.integral(0, high) - each.law.integral(0, low)) / len(values)
                    each.outcomes += [(probability, z) for z in values]
        outcomes = math.prod(len(each.outcomes) or 1 for each in self.noises)
        require(outcomes <= MAX_OUTCOMES, f"witness.cuts: the cells have more than {MAX_OUTCOMES:,} combinations")
        self._enclose_ends()

    def _add_input(self, name: str, low: Fraction, high: Fraction) -> Node:
        """The name is for messages. No formula can use it."""
        self.ranged = [*self.ranged, name]
        self.lower.append(self.graph.node(low))
        self.upper.append(self.graph.node(high))
        return self.inputs[len(self.lower) - 1]

    def _describe_for_a_search(self) -> None:
        """Sets `drift` and `noise`, as the class describes them."""
        rewriter, graph = Rewriter(), self.graph
        at_mean = {each.z: graph.zero for each in self.noises}
        typical = self.landing if self.pathwise and self.landing else rewriter.substituted(self.next, at_mean)
        self.drift = self.forces = [after - before for after, before in zip(typical, self.inputs, strict=False)]
        for each in self.noises if self.noisy else ():
            alone = rewriter.substituted(self.next, {z: zero for z, zero in at_mean.items() if z is not each.z})
            if parts := _affine_parts(alone, [each.z], rewriter):
                self.noise.append([each.law.deviation * part.get((Factor(0),), graph.zero) for part in parts])
            else:
                up, down = (rewriter.substituted(alone, {each.z: graph.node(s * each.law.deviation)}) for s in (1, -1))
                self.noise.append([(high - low) / 2 for high, low in zip(up, down, strict=True)])
        self.noise.append(self.drift)

    @property
    def noisy(self) -> bool:
        return bool(self.noises) and not self.pathwise

    def after(self, function: Node, state: list[Node], rewriter: Rewriter) -> Node:
        """The function at another state, with the same parameters."""
        point = self.graph.concat([*state, *self.inputs[len(state) :]])
        return rewriter.substituted([function], {self.graph.input: point})[0]

    def generator(self, function: Node) -> Node:
        """LW, the mean change of W in a step. W counts as 0 after a noise in its tail."""
        return self.mean_after(function) - function

    def mean_after(self, function: Node) -> Node:
        """E[W(x′); no noise is in its tail], or with cells a node whose mean that is (lemma `expectation`)."""
        rewriter = Rewriter()
        if self.pathwise and self.landing:
            return self.after(function, self.landing, rewriter)
        later = self.after(function, self.next, rewriter)
        in_cells = [each for each in self.noises if each.outcomes]
        mean = self._by_moments(later, [each for each in self.noises if not each.outcomes], rewriter)
        for each in in_cells:
            terms = [weight * rewriter.substituted([mean], {each.z: z})[0] for weight, z in each.outcomes]
            mean = self.graph.total(terms)
        return mean

    def _by_moments(self, later: Node, noises: list[RandomInput], rewriter: Rewriter) -> Node:
        """The integral over these noises. They are independent, so that of a monomial is a product of integrals."""
        polynomial, terms = self._expanded([later], noises, rewriter)[0], []
        cut = {number for number, each in enumerate(noises) if each.cut}  # whose integral of 1 is below 1
        integral = cache(lambda number, power, rate: noises[number].integral(power, rate))
        for monomial, coefficient in polynomial.items():
            weight = self.graph.node(1)
            for number in sorted(cut.union(factor.variable for factor in monomial)):
                rates = [factor.rate for factor in monomial if factor.variable == number]
                power = rates.count(Fraction(0))  # a factor with no rate is z itself
                weight *= integral(number, power, sum(rates, Fraction(0)))
            terms.append(weight * coefficient)
        return self.graph.total(terms)

    @staticmethod
    def _expanded(targets: list[Node], noises: list[RandomInput], rewriter: Rewriter) -> list[Polynomial]:
        try:
            return rewriter.expanded(targets, [each.z for each in noises])
        except NotPolynomial as error:
            raise NeedsCells([noises[number].name for number in sorted(error.variables)]) from None

    def is_affine_in_noise(self) -> bool:
        return _affine_parts(self.next, [each.z for each in self.noises], Rewriter()) is not None

    def spread(self, function: Node) -> Spread:
        """What bounds the exponential moments of a convex function. See "Rare exits" in proofs/steps.md."""
        noises, rewriter, graph = self.noises, Rewriter(), self.graph
        usable = not self.cuts and all(each.law.sub_gaussian for each in noises)
        require(usable, "rare: exponential moments are for normal and uniform noises that are not cut")
        require(self.is_affine_in_noise(), "rare: exponential moments are for a step that is affine in the noise")
        later = self._expanded([self.after(function, self.next, rewriter)], noises, rewriter)[0]
        require(degree_in_variables(later) <= 2, "rare: exponential moments are for a W that is quadratic in the noise")

        slopes, diagonal, entries = [], {}, {}
        for monomial, coefficient in later.items():
            match [factor.variable for factor in monomial]:
                case [i]:
                    slopes.append(noises[i].law.variance * coefficient**2)
                case [i, j] if i == j:
                    entries[i, i] = diagonal[i] = noises[i].law.variance * coefficient
                case [i, j]:
                    entries[i, j] = noises[i].law.deviation * noises[j].law.deviation / 2 * coefficient
        return Spread(graph.total(slopes), graph.total(list(diagonal.values())), entries)

    def steepness(self, function: Node) -> Node:
        """Σ stretch·(∂W(x′)/∂z)², at the z that are inputs. Its greatest value serves lemma `concentration`."""
        noises, rewriter = self.noises, Rewriter()
        usable = all(each.cut and not each.outcomes and each.law.stretch for each in noises)
        require(usable and not self.pathwise, "rare: cut every noise or none, with no cells and no exponential noise")
        polynomial = self._expanded([self.after(function, self.next, rewriter)], noises, rewriter)[0]
        require(degree_in_variables(polynomial) < math.inf, "rare: W after a step must be a polynomial in the noise")
        slopes: list[list[Node]] = [[] for _ in noises]
        for monomial, coefficient in polynomial.items():
            powers = Counter(factor.variable for factor in monomial)
            for number, power in powers.items():
                term = power * coefficient
                for other, exponent in powers.items():
                    term *= (noises[other].drawn or self.graph.zero) ** (exponent - (other == number))
                slopes[number].append(term)
        pairs = zip(noises, slopes, strict=True)
        return self.graph.total([(each.law.stretch or 0) * self.graph.total(terms) ** 2 for each, terms in pairs])

    def variance(self, function: Node) -> Node:
        """For a search: what θ/2 multiplies in the condition for rare exits, and 0 if there is no such condition."""
        try:
            return self.steepness(function) if self.cuts else self.spread(function).slopes_squared
        except InputError:
            return self.graph.zero


def _require_usable(cut: Cut, law: Law, place: str) -> None:
    edges = _edges(cut)
    ordered = all(low < high for low, high in pairwise(edges)) and cut.window <= law.widest
    require(ordered, f"witness.cuts: for {place}, the edges must rise from 0 to a window of at most {law.widest}")
    require(max(edge.denominator for edge in edges) <= 10**6, "witness.cuts: an edge has more than six decimals")


def _edges(cut: Cut) -> tuple[Fraction, ...]:
    return (Fraction(0), *(cut.cells or ()), cut.window)


def _affine_parts(targets: list[Node], variables: list[Node], rewriter: Rewriter) -> list[Polynomial] | None:
    """The targets' expansions, if all of them are affine."""
    try:
        parts = rewriter.expanded(targets, variables)
    except NotPolynomial:
        return None
    return parts if max(map(degree_in_variables, parts)) <= 1 else None


def dynamics_of(system: System, cuts: Mapping[str, Cut] | None = None) -> Dynamics:
    """In whichever kind of time the system has."""
    return Dynamics(system) if system.step is None else DiscreteDynamics(system, cuts)
