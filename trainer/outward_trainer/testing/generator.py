"""The generator of a system, derived by sympy and evaluated by mpmath."""

import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import mpmath
import sympy
from hypothesis import strategies as st

from outward.interface.commands import DECIMAL, require
from outward.interface.graphs import NAME
from outward.interface.proofs import lies_in
from outward.interface.systems import System, dynamics_of
from outward_trainer.design.controllers import with_some_controller
from outward_trainer.testing.expectation import density, mean_change
from outward_trainer.testing.oracle import Real, fractions, real

DIGITS = 60
BUILT_IN = {name: getattr(sympy, name) for name in ("sin", "cos", "tan", "tanh", "exp", "log", "sqrt", "pi")}
BUILT_IN |= {"abs": sympy.Abs, "min": sympy.Min, "max": sympy.Max, "sigmoid": lambda x: 1 / (1 + sympy.exp(-x))}
BUILT_IN |= {name: getattr(sympy, name) for name in ("atan", "atan2", "asin", "acos", "sinh", "cosh", "erf")}


def exact_generator(
    system: System,
    function: str,
    networks: Mapping[str, Callable[..., Any]] | None = None,
    theta: Fraction | int = 0,
    feedback: Mapping[str, Callable[..., Any]] | None = None,
) -> Callable[[Sequence[float | Fraction]], Real]:
    """LW as a function of a point: the states, then the ranged parameters and the disturbances, each by name.

    `networks` gives each of the system's networks as a function of sympy expressions. With `theta`, it is
    L e^(θW)/(θ·e^(θW)), on which the bound on rare exits rests. In discrete time LW is E W(next) − W, and with
    `theta` it is log E e^(θ·(W(next) − W)), over θ. Under sampled control the held values and the clock come before
    the disturbances, and LW includes the change of W with the clock. `feedback` gives each control that is not sampled
    as a function of the states.
    """
    dynamics = dynamics_of(with_some_controller(system))
    dynamics.formula("W", function)  # sympy runs its text as Python, so the checker's parser reads all of it first
    require(system.learned is None, "the oracle needs stated equations, and not a learned model")
    require(system.networks.keys() <= (networks or {}).keys(), "give each network as a function of sympy expressions")
    symbols = {name: sympy.Dummy(real=True) for name in (*system.states, *dynamics.ranged)}
    names = {**BUILT_IN, **(networks or {}), **symbols}
    names |= {name: _parsed(value[0], BUILT_IN) for name, value in system.parameters.items() if len(value) == 1}
    states = [symbols[name] for name in system.states]
    for name in dynamics.controls.keys() - symbols.keys():
        require(name in (feedback or {}), "give each control in `feedback`, as a function of sympy expressions")
        names[name] = sympy.sympify((feedback or {})[name](*states), strict=True)

    if system.step is not None:
        noises = {name: sympy.Dummy(real=True) for name in system.noise or {}}
        later = {name: _parsed(text, names | noises) for name, text in zip(system.states, system.step, strict=True)}
        change = _parsed(function, names | later) - _parsed(function, names)
        laws = {
            noises[name]: density(stated, lambda text: _parsed(text, names))
            for name, stated in (system.noise or {}).items()
        }
        return mean_change(change, list(symbols.values()), laws, theta)

    def matrix(rows: Sequence[Sequence[str]]) -> Any:
        return sympy.Matrix([[_parsed(text, names) for text in row] for row in rows])

    W = matrix([[function]])
    tilted = (sympy.Rational(theta) * W).applyfunc(sympy.exp) if theta else W
    gradient, unit = tilted.jacobian(states), sympy.Rational(theta) * tilted if theta else sympy.ones(1)
    noise = matrix(system.diffusion or system.forcing or [["0"]] * len(states))
    drift, mass = matrix([system.drift]).T, matrix(system.mass) if system.mass else sympy.eye(len(states))
    corrections = [noise[:, k].jacobian(states) for k in range(noise.cols) if system.calculus == "stratonovich"]
    with_clock = sympy.zeros(1)
    if system.sampled:
        with_clock = tilted.diff(symbols[dynamics.clock]) / _parsed(system.sampled.period, names)
    parts = [unit, with_clock, gradient, gradient.jacobian(states), drift, noise, mass, *corrections]
    evaluate = sympy.lambdify(list(symbols.values()), parts, "mpmath", cse=True)

    def generator(point: Sequence[float | Fraction]) -> Real:
        with mpmath.workdps(DIGITS):
            divisor, waiting, first, hessian, f, g, inertia, *slopes = evaluate(
                *(mpmath.mpf(real(value)) for value in point)
            )
            f, g = inertia**-1 * f, inertia**-1 * g if system.forcing else g
            for k, slope in enumerate(slopes):
                f += slope * g[:, k] / 2
            curvature = sum((g[:, k].T * hessian * g[:, k])[0] for k in range(g.cols))
            return ((first * f)[0] + waiting[0] + curvature / 2) / divisor[0]

    return generator


def _parsed(text: str, names: Mapping[str, Any]) -> Any:
    """Each name and number goes by an alias, as a state may be called `lambda`, and a number written 007."""
    aliases: dict[str, Any] = {}

    def alias(token: re.Match[str]) -> str:
        aliases[name := f"v{len(aliases)}"] = names[token[0]] if token[0] in names else sympy.Rational(token[0])
        return name

    return sympy.sympify(re.sub(rf"(?<!\[){DECIMAL}|{NAME}", alias, " ".join(text.split())), aliases)


def region_points(system: System) -> st.SearchStrategy[tuple[float, ...]]:
    """Points of the region, as `exact_generator` takes them."""
    dynamics = dynamics_of(with_some_controller(system))
    box = st.tuples(*map(st.floats, dynamics.low.hi.tolist(), dynamics.high.lo.tolist()))
    inside = [(h, False) for h in dynamics.constraints]
    return box.filter(lambda point: not inside or lies_in([inside], fractions(point)))
