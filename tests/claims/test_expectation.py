"""The checker's mean after a step, against sympy's exact one and mpmath's quadrature."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.discrete.laws import Exponential, Normal, Uniform
from outward.claims.systems.system import Aim, Cut, Distribution, System, Witness
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_on
from outward_trainer.testing import assert_encloses, exact_generator, real
from outward_trainer.testing.strategies import rngs
from small_claims import chain

LAWS = [
    Distribution(normal=("0.1", "0.3")),
    Distribution(normal=("p", "2 + p")),
    Distribution(uniform=("-0.2", "0.7")),
    Distribution(exponential="4"),
]
CONSTANT_LAWS = [LAWS[0], *LAWS[2:]]
OF_STATES = ["x", "y", "sin(y)", "max(x, d)", "p*x", "0.3", "x*y"]
OF_NOISE = ["v", "w", "v*w", "v**2", "(v - w)**2", "(x + v)*w", "L(x + v, w)[0]", "L(v, y)[1]**2"]
FUNCTIONS = ["x**2 + y**2", "(x - 2*y)**3 + p*y", "x*y - 3", "L(x, y)[0]**2 + L(y, x)[1]", "-(x + 1)*(y - p)**2"]
WEIGHTS, BIAS = [[0.5, -1], [0.75, 2]], [0.25, -0.5]
FEW = settings(max_examples=max(settings().max_examples // 5, 1), deadline=None)
DENSITIES = {
    Normal: (mpmath.npdf, -mpmath.inf, mpmath.inf),
    Uniform: (lambda z: 0.5, -1, 1),
    Exponential: (lambda z: mpmath.exp(-z - 1), -1, mpmath.inf),
}


def layer(*args):
    weights, bias = (sympy.Matrix(m).applyfunc(sympy.Rational) for m in (WEIGHTS, [BIAS]))
    return list(sympy.Matrix([args]) * weights + bias)


def plane(step, **noise):
    return System(
        states=("x", "y"),
        drift=(),
        step=tuple(step),
        noise=noise,
        region={"x": ("-1", "1"), "y": ("-1", "1")},
        claim=Aim("stability", alpha=Fraction(1, 10)),
        parameters={"p": ("-1", "1")},
        disturbances={"d": ("-1", "1")},
        networks={"L": chain(2, ("Gemm", WEIGHTS, BIAS))},
    )


def theorem_of(system, function, **witness):
    return SystemClaim(system, Witness(function, **witness)).theorem


def at(node, point):
    return bounds_on(node, Interval.of(np.array([point], float)))[0, 0]


def some_point(rng):
    return (rng.integers(-8, 9, 4) / 8).tolist()


@FEW
@given(rngs)
def test_moments_give_the_exact_mean(rng):
    step = [f"{rng.choice(OF_STATES)} - {rng.choice(OF_STATES)}*{rng.choice(OF_NOISE)}" for _ in "xy"]
    system, function = plane(step, v=rng.choice(LAWS), w=rng.choice(LAWS)), rng.choice(FUNCTIONS)
    point = some_point(rng)
    bounds = at(theorem_of(system, function).LW, point)
    exact = exact_generator(system, function, {"L": layer})(point)
    assert assert_encloses(bounds + Interval(np.array(-1e-50), np.array(1e-50)), exact)  # the oracle has 60 digits
    assert bounds.hi - bounds.lo < 1e-9 * (1 + abs(bounds.hi))


@FEW
@given(rngs)
def test_exponentials_have_their_exact_mean(rng):
    step, function = [
        (["x*exp(v) + v", "y"], "x**2 + x*y"),
        (["x + v", "sin(y) - v/2"], "exp(2*x) + y*exp(-x - y)"),
        (["exp(v/2)*exp(x - v/2)", "v*exp(-v)"], "(x + y)**3"),
    ][rng.integers(3)]
    system, point = plane(step, v=rng.choice(CONSTANT_LAWS)), some_point(rng)
    bounds = at(theorem_of(system, function).LW, point)
    exact = float(exact_generator(system, function, {"L": layer})(point))
    assert (bounds.lo, bounds.hi) == pytest.approx((exact, exact), rel=1e-8, abs=1e-8)


@FEW
@given(st.sampled_from(list(DENSITIES)), st.integers(0, 9), st.integers(1, 100))
def test_a_window_has_its_integrals_and_its_tail(kind, power, hundredths):
    law, window = kind(Graph(1)), Fraction(hundredths, 100 if kind is Uniform else 10)
    (density, least, most), (lo, hi) = DENSITIES[kind], map(real, law.ends(window))
    with mpmath.workdps(30):
        exact = mpmath.quad(lambda z: z**power * density(z), [lo, (lo + hi) / 2, hi])
        tail = mpmath.quad(density, [least, lo]) + mpmath.quad(density, [hi, most])
    bounds = at(law.integral(power, window), [0])
    assert bounds.lo - 1e-20 <= exact <= bounds.hi + 1e-20
    assert bounds.hi - bounds.lo < 1e-6
    assert tail <= real(law.tail(window)) + 1e-28
    assert law.variance == law.moment(2) <= law.deviation**2


@FEW
@given(rngs)
def test_cells_bracket_the_mean_and_narrow_in_on_it(rng):
    law = rng.choice(CONSTANT_LAWS)
    step = [rng.choice(["tanh(x + 3*v)", "x*cos(v)", "y/(1 + v**2)"]), "y + v*x"]
    system, function, point = plane(step, v=law), rng.choice(["x**2 + y**2", "sin(x + y)"]), some_point(rng)
    exact, widths = float(exact_generator(system, function, {"L": layer})(point)), []
    window = Fraction(1 if law.uniform else 8 if law.normal else 40)
    for count in (4, 60):
        cut = Cut(
            window, tuple(round(window * Fraction(k, count) ** (1 if law.uniform else 2), 6) for k in range(1, count))
        )
        theorem = theorem_of(system, function, cuts={"v": cut})
        box = theorem.dynamics.box[[0]]
        box[0, :4] = Interval.of(point)
        bounds = bounds_on(theorem.LW, box)[0, 0]
        assert bounds.lo - 1e-9 <= exact <= bounds.hi + 1e-9
        widths.append(bounds.hi - bounds.lo)
    assert widths[1] <= widths[0] / 3 + 1e-9


def test_two_noises_share_their_cells_rightly():
    """With each size at the root of its cell's mean square, a function of the squares gets its exact mean."""
    uniform = Distribution(uniform=("-1", "1"))
    system, cut = plane(["x + v*w", "w"], v=uniform, w=uniform), Cut(Fraction(1), (Fraction(1, 2),))
    sizes = [(1 / 12) ** 0.5, (7 / 12) ** 0.5]
    bounds = at(theorem_of(system, "x**2 + y**2", cuts={"v": cut, "w": cut}).LW, [0.5, 0, 0, 0, 0, 0, *sizes, *sizes])
    assert bounds.hi == pytest.approx(1 / 9 + 1 / 3)


@FEW
@given(rngs)
def test_the_exponential_moment_is_bounded_and_closely(rng):
    law = rng.choice([LAWS[0], LAWS[2]])
    system, function = plane(["x/2 + v", f"sin(y) - {rng.choice(['v', 'x*v'])}"], v=law), "(x - y)**2 + 2*x**2"
    theorem, point = theorem_of(system, function), some_point(rng)
    theta = Fraction(int(rng.integers(1, 10)), 20) / theorem.curvature_in_noise()
    exact = float(exact_generator(system, function, {"L": layer}, theta)(point))
    assert at(theorem.LW, point).lo <= exact <= at(theorem.tilted(theta), point).hi
    gentle = float(exact_generator(system, function, {"L": layer}, theta / 1000)(point))
    assert at(theorem.tilted(theta / 1000), point).hi == pytest.approx(gentle, abs=2e-3)


@FEW
@given(rngs)
def test_the_exponential_moment_of_several_normal_noises(rng):
    mixing, standard = rng.integers(-3, 4, (2, 3)) / 4, Distribution(normal=("0", "1"))
    step = [f"{name} + {a}*u + {b}*v + {c}*w" for name, (a, b, c) in zip("xy", mixing, strict=True)]
    theorem, point = theorem_of(plane(step, u=standard, v=standard, w=standard), "x**2 + y**2"), some_point(rng)
    curvature = theorem.curvature_in_noise()
    assert np.linalg.norm(mixing, 2) ** 2 <= curvature * (1 + 1e-12)
    theta, x = Fraction(2, 5) / (curvature or 1), np.array(point[:2])
    shrunk = np.eye(2) - 2 * float(theta) * mixing @ mixing.T
    exact = x @ np.linalg.solve(shrunk, x) - x @ x - np.linalg.slogdet(shrunk)[1] / 2 / float(theta)
    assert exact <= at(theorem.tilted(theta), point).hi + 1e-12


@FEW
@given(rngs)
def test_concentration_bounds_the_exponential_moment_in_a_window(rng):
    law, window = [(LAWS[0], Fraction(3)), (LAWS[2], Fraction(1))][rng.integers(2)]
    system, point = plane(["x/2 + v", "y - x*v**2"], v=law), some_point(rng)
    theorem, theta = (
        theorem_of(system, "x**4 + (x*y)**2", cuts={"v": Cut(window)}),
        Fraction(int(rng.integers(1, 40)), 4),
    )
    z = np.linspace(-1, 1, 2001) * float(window)
    v, weights = (0.1 + 0.3 * z, np.exp(-(z**2) / 2)) if law.normal else (0.25 + 0.45 * z, np.ones(len(z)))
    x, y = point[0] / 2 + v, point[1] - point[0] * v**2
    later, now = x**4 + (x * y) ** 2, point[0] ** 4 + (point[0] * point[1]) ** 2
    exact = np.log(np.average(np.exp(float(theta) * later), weights=weights)) / float(theta) - now
    points = Interval.of(np.column_stack([np.tile(point, (len(z), 1)), z]))
    assert exact <= bounds_on(theorem.tilted(theta), points).hi.max() + 1e-6
    slopes = bounds_on(theorem.dynamics.steepness(theorem.W), points).hi[1:-1, 0]
    assert slopes == pytest.approx(np.gradient(later, z)[1:-1] ** 2 * (1 if law.normal else 0.6367), abs=1e-3, rel=1e-3)
