"""The laws of the noises: their moments, tails and cells. See "The noise" in proofs/steps.md.

Each noise is offset + scale·z, where z has mean 0 and a standard law. The *size* of z is |z| for a normal or a uniform
noise, and z + 1 for an exponential one. A *window* keeps the sizes up to some number, and the rest is the *tail*.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from fractions import Fraction

from outward.claims.systems.names import quoted
from outward.claims.systems.system import Distribution
from outward.claims.systems.variables import Variables
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.points import bounds_on


class Law(ABC):
    """A standard law. Its probabilities and integrals are constant nodes, which are exact and which a rule encloses."""

    variance: Fraction
    deviation: Fraction  # at least the root of the variance
    widest: Fraction  # the widest window. Beyond it the tail is empty, or below 10⁻²⁸⁰
    sub_gaussian = True  # E e^(t·z) ≤ e^(t²·variance/2) for every t
    # In any window, z is a function of a standard normal whose slope² is at most this (lemma `concentration`).
    stretch: Fraction | None = Fraction(1)

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def unknown(self) -> Node:
        """A new node that may have any value of z."""
        return self.graph.noise(self.graph.zero, 0.0, math.inf, math.inf)

    def ends(self, window: Fraction) -> tuple[Fraction, Fraction]:
        """Of z in a window."""
        return -window, window

    def of_size(self, size: Node) -> list[Node]:
        """The values of z that have this size. They are equally likely."""
        return [size, -size]

    @abstractmethod
    def moment(self, power: int) -> Fraction:
        """E z^power."""

    @abstractmethod
    def tilted_moment(self, power: int, rate: Fraction) -> Node | None:
        """E z^power·e^(rate·z), for a rate other than 0. None if it is infinite."""

    def _exp(self, exponent: Fraction) -> Node:
        return self.graph.apply("exp", self.graph.node(exponent))

    @abstractmethod
    def integral(self, power: int, window: Fraction) -> Node:
        """E[z^power; the size is at most `window`]."""

    @abstractmethod
    def tail(self, window: Fraction) -> Fraction:
        """At least the probability that the size is above `window`."""


class Normal(Law):
    variance, deviation, widest = Fraction(1), Fraction(1), Fraction(36)

    def moment(self, power: int) -> Fraction:
        return Fraction(0 if power % 2 else math.prod(range(1, power, 2)))

    def tilted_moment(self, power: int, rate: Fraction) -> Node:
        """The factor e^(bz) moves the law by b, and multiplies it by e^(b²/2)."""
        moved = sum(math.comb(power, k) * self.moment(k) * rate ** (power - k) for k in range(power + 1))
        return self._exp(rate**2 / 2) * Fraction(moved)

    def _density(self, z: Fraction) -> Node:
        return self._exp(-z * z / 2) / self.graph.apply("sqrt", 2 * self.graph.pi())

    def integral(self, power: int, window: Fraction) -> Node:
        """By parts, Iₖ = (k − 1)·Iₖ₋₂ − 2·rᵏ⁻¹·φ(r) for an even k, and I₀ = erf(r/√2)."""
        graph = self.graph
        if power % 2 or not window:
            return graph.zero
        of_density = Fraction(0)
        for k in range(2, power + 1, 2):
            of_density = (k - 1) * of_density - 2 * window ** (k - 1)
        mass = graph.apply("erf", window / graph.apply("sqrt", graph.node(2)))
        return self.moment(power) * mass + of_density * self._density(window)

    def tail(self, window: Fraction) -> Fraction:
        """By Mills' inequality, P(z > r) ≤ φ(r)/r."""
        return min(2 * _at_most(self._density(window)) / window, Fraction(1))


class Uniform(Law):
    """On [−1, 1]."""

    variance, deviation, widest = Fraction(1, 3), Fraction("0.57735027"), Fraction(1)
    stretch = Fraction("0.6367")  # above 2/π

    def unknown(self) -> Node:
        return self.graph.noise(self.graph.node(1), 1.0, 0.0, math.inf)

    def moment(self, power: int) -> Fraction:
        return Fraction(0 if power % 2 else 1, power + 1)

    def tilted_moment(self, power: int, rate: Fraction) -> Node:
        """By parts, Iₖ = (eᵇ − (−1)ᵏ·e⁻ᵇ)/(2b) − k·Iₖ₋₁/b."""
        of_upper = of_lower = Fraction(0)
        for k in range(power + 1):
            of_upper = (Fraction(1, 2) - k * of_upper) / rate
            of_lower = (Fraction(-((-1) ** k), 2) - k * of_lower) / rate
        return of_upper * self._exp(rate) + of_lower * self._exp(-rate)

    def integral(self, power: int, window: Fraction) -> Node:
        return self.graph.node(self.moment(power) * window ** (power + 1))

    def tail(self, window: Fraction) -> Fraction:
        return 1 - window


class Exponential(Law):
    """The size has the rate 1, and z is the size less its mean."""

    variance, deviation, widest = Fraction(1), Fraction(1), Fraction(650)
    sub_gaussian, stretch = False, None

    def unknown(self) -> Node:
        return self.graph.apply("abs", super().unknown()) - 1

    def ends(self, window: Fraction) -> tuple[Fraction, Fraction]:
        return Fraction(-1), window - 1

    def of_size(self, size: Node) -> list[Node]:
        return [size - 1]

    def moment(self, power: int) -> Fraction:
        """By parts, E zᵏ = k·E zᵏ⁻¹ + (−1)ᵏ."""
        moment = 1
        for k in range(1, power + 1):
            moment = k * moment + (-1) ** k
        return Fraction(moment)

    def tilted_moment(self, power: int, rate: Fraction) -> Node | None:
        """With z = u − 1, and E uᵏ·e^(bu) = k!/(1 − b)ᵏ⁺¹ for b < 1."""
        if rate >= 1:
            return None
        terms = ((-1) ** (power - k) * math.perm(power, k) / (1 - rate) ** (k + 1) for k in range(power + 1))
        return self._exp(-rate) * sum(terms, Fraction(0))

    def integral(self, power: int, window: Fraction) -> Node:
        """The tail holds e^(−r)·Tₖ of the moment, where Tₖ = k·Tₖ₋₁ + (r − 1)ᵏ and T₀ = 1."""
        in_tail = Fraction(1)
        for k in range(1, power + 1):
            in_tail = k * in_tail + (window - 1) ** k
        return self.moment(power) - in_tail * self._exp(-window) if window else self.graph.zero

    def tail(self, window: Fraction) -> Fraction:
        return _at_most(self._exp(-window))


def _at_most(constant: Node) -> Fraction:
    return Fraction(bounds_on(constant, Interval.of(0.0)).hi.item())


def standardised(names: Variables, place: str, stated: Distribution) -> tuple[Law, Node, Node]:
    """The law of z, the offset and the scale. The numbers of a distribution may read parameters, and nothing else."""
    given = [key for key, value in vars(stated).items() if value is not None]
    forms = "{normal = [mean, deviation]}, {uniform = [low, high]} or {exponential = rate}"
    require(len(given) == 1, f"{place}: write one of {forms}")
    place, scope = f"{place}.{given[0]}", {name: names.scope[name] for name in names.system.parameters}

    def least(node: Node) -> float:
        return bounds_on(node, names.box).lo.item()

    if stated.normal is not None:
        mean, deviation = (names.formula(place, text, scope) for text in stated.normal)
        require(least(deviation) >= 0, f"{place}: the standard deviation must be at least 0")
        return Normal(names.graph), mean, deviation
    if stated.uniform is not None:
        low, high = (names.formula(place, text, scope) for text in stated.uniform)
        require(least(high - low) >= 0, f"{place}: write the lower end first")
        return Uniform(names.graph), (low + high) / 2, (high - low) / 2
    rate = names.formula(place, stated.exponential or "", scope)
    require(least(rate) > 0, f"{place}: the rate must be above 0")
    return Exponential(names.graph), 1 / rate, 1 / rate


def numbers_of(stated: Distribution) -> tuple[str, ...]:
    return stated.normal or stated.uniform or (stated.exponential or "",)


def law_in_words(stated: Distribution) -> str:
    if stated.normal:
        return "normal with mean {} and standard deviation {}".format(*stated.normal)
    if stated.uniform:
        return "uniform in [{}, {}]".format(*stated.uniform)
    return f"exponential with rate {stated.exponential}"


def noises_in_words(noises: Mapping[str, Distribution]) -> str:
    listed = "; ".join(f"{name} {law_in_words(stated)}" for name, stated in sorted(noises.items()))
    return f"with noise that is drawn independently at each step ({quoted(listed)})"
