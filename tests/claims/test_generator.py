"""sympy derives the exact generator, mpmath evaluates it, and the checker's enclosures must close in on it."""

from fractions import Fraction

import numpy as np
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import Aim, RareExit, System, Witness
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.affine import propagate
from outward.kernel.graph.nodes import ancestors
from outward.kernel.proof.points import bounds_on
from outward_trainer.testing.generator import exact_generator
from outward_trainer.testing.oracle import assert_encloses
from outward_trainer.testing.strategies import rngs
from small_claims import chain

SMOOTH = ["sin({})", "cos({})", "tanh({})", "exp({}/4)", "log(2 + ({})**2)", "sqrt(1 + ({})**2)", "({})**3/2", "-{}"]
SMOOTH += ["1/(3 + cos({}))", "tan(sin({})/2)", "({} * {})", "({} - 0.3*{})", "u({}, {})[0]", "u({}, {})[1]"]
SMOOTH += ["atan({})", "atan2({}, 2 + sin({}))", "asin(sin({})/2)", "acos(cos({})/2)", "sinh({}/4)", "cosh({}/4)"]
SMOOTH += ["sigmoid({})", "erf({})"]
ROUGH = ["abs({})", "max({}, {})", "min({}, {})"]
HIDDEN, BIAS, LAST = [[0.5, -1, 0.25], [0.75, 0.5, -2]], [0.5, 0, -0.25], [[1, 0.5], [-0.5, 2], [0.25, -1]]
CONTROLLER = chain(2, ("Gemm", HIDDEN, BIAS), ("Tanh",), ("MatMul", LAST), ("Sigmoid",))


def formula(rng, names, forms=SMOOTH, depth=1):
    if depth == 0:
        return str(rng.choice(list(names)))
    return rng.choice(forms).format(*(formula(rng, names, forms, depth - 1) for _ in range(2)))


def controller(*args):
    hidden, bias, last = (sympy.Matrix(m).applyfunc(sympy.Rational) for m in (HIDDEN, [BIAS], LAST))
    return [1 / (1 + sympy.exp(-v)) for v in (sympy.Matrix([args]) * hidden + bias).applyfunc(sympy.tanh) * last]


@settings(max_examples=settings().max_examples * 2 // 5)
@given(rngs, st.sampled_from(["ito", "stratonovich", "mass", "forcing", "mass stratonovich"]))
def test_enclosures_hold_the_generator_and_shrink_to_it(rng, kind):
    columns = rng.integers(1, 3)
    noise = tuple(tuple(formula(rng, "xxyypk") for _ in range(columns)) for _ in range(2))
    mass = ((f"3 + sin({formula(rng, 'xyp')})", "cos(x - y)"), ("k*y", "2 + p*p"))
    system = System(
        states=("x", "y"),
        drift=tuple(f"{formula(rng, 'xypk', SMOOTH + ROUGH * 2)} - {name}" for name in "yx"),
        region={"x": ("-1", "1"), "y": ("-1", "1")},
        claim=Aim("stability"),
        mass=mass if "mass" in kind or kind == "forcing" else None,
        calculus="stratonovich" if "stratonovich" in kind else "ito",
        parameters={"p": ("-1", "1"), "k": ("0.7",)},
        networks={"u": CONTROLLER},
        **{"forcing" if kind == "forcing" else "diffusion": noise},
    )
    function = f"{formula(rng, 'xxyyk', depth=rng.integers(1, 3))} * x + y**2"
    dynamics = Dynamics(system)
    generator = dynamics.generator(dynamics.formula("W", function))
    point, radii = rng.uniform(-1, 1, 3), np.array([0.3, 1e-3, 1e-6, 0])[:, None]
    boxes = Interval(point - radii * rng.random(3), point + radii * rng.random(3))
    exact = exact_generator(system, function, {"u": controller})(point)
    forms = propagate(ancestors([generator]), {dynamics.graph.input: boxes})
    for bounds in (bounds_on(generator, boxes), forms.range()):
        assert_encloses(bounds, exact)
        assert ((bounds.hi - bounds.lo)[1:] < 1e3 * radii[1:] + 1e-10).all()


@settings(max_examples=settings().max_examples // 10)
@given(rngs, st.sampled_from(["ito", "stratonovich", "forcing"]))
def test_rare_exits_bound_the_generator_of_the_exponential(rng, kind):
    """With a disturbance d in the equations, and a W that reads the parameter p."""
    in_noise = "xyp" if kind == "stratonovich" else "xypd"
    noise = tuple(tuple(formula(rng, in_noise) for _ in range(2)) for _ in range(2))
    system = System(
        states=("x", "y"),
        drift=tuple(f"{formula(rng, 'xypdd', SMOOTH + ROUGH)} - d*{name}" for name in "yx"),
        region={"x": ("-1", "1"), "y": ("-1", "1")},
        claim=Aim("stability", alpha=Fraction(1)),
        mass=(("3 + sin(d)", "cos(x - y)"), ("y/2", "2 + p*p")) if kind == "forcing" else None,
        calculus="stratonovich" if kind == "stratonovich" else "ito",
        parameters={"p": ("-1", "1")},
        disturbances={"d": ("-1", "1")},
        networks={"u": CONTROLLER},
        **{"forcing" if kind == "forcing" else "diffusion": noise},
    )
    function, point = f"{formula(rng, 'xypp')} * x + (2 + p)*y**2", rng.uniform(-1, 1, 4)
    rare = RareExit(Fraction(int(rng.integers(1, 40)), 7), Fraction(0), Fraction(0))
    terms = SystemClaim(system, Witness(function, rare=rare)).obligations[-1].terms
    bounds = -bounds_on(terms, Interval.of(point[None]))[:, :1]  # with a = b = 0, the first term is its negative
    assert_encloses(bounds, exact_generator(system, function, {"u": controller}, rare.theta)(point))
    assert (bounds.hi - bounds.lo < 1e-9).all()
