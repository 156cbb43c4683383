"""A learned model's transport, against mpmath on a formula that is written again here."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.claims.networks.model import Layer
from outward.claims.networks.operators import tensors
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import Aim, Coupling, Learned, Sampled, System, Witness
from outward.claims.systems.transport import Transport, _inverse
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.cells import Space
from outward.kernel.proof.points import bounds_on
from outward.kernel.proof.quadratic import QuadraticRule
from outward_trainer.lyapunov.networks import tanh_network
from small_claims import checked, proved

SIGMA = (("0.1*q", "0"), ("0", "0"), ("cos(p)", "0.3"))


def sigma(x):
    return mpmath.matrix([[x[1] / 10, 0], [0, 0], [mpmath.cos(x[0]), mpmath.mpf(3) / 10]])


def learned_system(seed=0, layers=((2,), (0, 1)), **changes):
    random = np.random.default_rng(seed)

    def network(moved):
        weights = [random.normal(size=(3 - len(moved), 3)), random.normal(size=(3, len(moved)))]
        return tanh_network(weights, [random.normal(size=3), random.normal(size=len(moved))])

    couplings = tuple(Coupling(moved, Fraction(3, 10), network(moved), network(moved)) for moved in layers)
    matrix = (random.integers(-3, 4, (3, 3)) + 10 * np.eye(3)[random.permutation(3)]).astype(np.int32)
    rest, scales = (Fraction(1, 3), Fraction(0), Fraction(-2)), (Fraction(2), Fraction(-1, 10), Fraction(1))
    learned = Learned(("p", "q", "r"), rest, scales, couplings, matrix, Fraction(7), Fraction(1, 8), "data", SIGMA)
    region, aim = dict.fromkeys("abc", ("-2", "2")), Aim("stability", alpha=Fraction(1))
    return System(tuple("abc"), ("-a", "-b", "-c"), region, aim, learned=replace(learned, **changes))


def number(value):
    return mpmath.mpf(value.numerator) / value.denominator


def run(network, v):
    t = {name: mpmath.matrix(tensor.T.tolist()) for name, tensor in network.tensors.items()}
    return t["W1"] * (t["W0"] * mpmath.matrix(v) + t["b0"]).apply(mpmath.tanh) + t["b1"]


def reference(learned, x):
    def coupled(u):
        for layer in learned.couplings:
            v = [u[i] for i in range(3) if i not in layer.moved]
            for i, s, t in zip(layer.moved, run(layer.log_scale, v), run(layer.shift, v), strict=True):
                u[i] = u[i] * mpmath.exp(number(layer.bound) * mpmath.tanh(s)) + t
        return mpmath.matrix(u)

    u = [(x[i] - number(learned.rest[i])) / number(learned.scales[i]) for i in range(3)]
    return mpmath.matrix(learned.matrix.tolist()) * (coupled(u) - coupled([0, 0, 0])) / number(learned.divisor)


def around(values, radius):
    middle = np.array([[float(value) for value in values]])
    return Interval(np.nextafter(middle - radius, -np.inf), np.nextafter(middle + radius, np.inf))


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.lists(st.sampled_from([(0,), (2,), (0, 1), (0, 2)]), max_size=3),
    st.tuples(*[st.floats(-3, 3)] * 3),
    st.sampled_from([0, 1e-3, 1]),
)
def test_the_transport_its_inverse_and_the_noise_are_enclosed(seed, layers, x, radius):
    system = learned_system(seed, layers)
    dynamics, learned = Dynamics(system), system.learned
    graph, transport = dynamics.graph, Transport(learned, dynamics.graph)
    with mpmath.workdps(120):
        x, step = mpmath.matrix(x), mpmath.mpf(10) ** -50
        y = reference(learned, x)
        noise = [(reference(learned, x + step * sigma(x)[:, k]) - y) / step for k in range(2)]
        cases = [(transport.forward(dynamics.inputs), x, y), (graph.concat(transport.inverse(dynamics.inputs)), y, x)]
        cases += [(graph.concat(column), y, exact) for column, exact in zip(dynamics.noise, noise, strict=True)]
        for node, point, exact in cases:
            bounds = bounds_on(node, around(point, radius))[0]
            assert all(lo <= value <= hi for lo, value, hi in zip(bounds.lo, exact, bounds.hi, strict=True))
            assert radius or (bounds.hi - bounds.lo < 1e-7 * (1 + bounds.magnitude())).all()


def test_a_mass_matrix_divides_the_noise():
    mass = (("2", "0", "0"), ("0", "1", "0"), ("0", "0", "2"))
    plain, heavy = (Dynamics(learned_system(mass=each)) for each in (None, mass))
    point = Interval.of(np.array([[0.3, -0.2, 0.5]]))
    a, b = (bounds_on(d.graph.concat(d.noise[0] + d.noise[1]), point).midpoint() for d in (plain, heavy))
    assert np.allclose(a, 2 * b) and np.abs(a).min() > 0


def test_the_report_says_first_that_the_model_is_learned():
    words = SystemClaim(learned_system(), Witness("a**2 + b**2 + c**2")).words()
    assert words.startswith("This is about a learned model, and not about the plant.") and "12.5%" in words
    assert "states the plant's noise; neither is checked" in words
    assert "gives it no noise" in SystemClaim(learned_system(diffusion=None), Witness("a**2")).words()


def test_a_long_box_does_not_hide_the_constraints():
    names = tuple(f"rho{i}" for i in range(30))
    region, aim = dict.fromkeys(names, ("-2.302", "2.302")), Aim("stability", alpha=Fraction(1))
    system = System(names, ("0",) * 30, region, aim, constraints=("rho0**2 + rho1**2 <= 0.01",))
    assert "characters in all), rho0**2 + rho1**2 <= 0.01. The function" in SystemClaim(system, Witness("1")).words()


LAYER = learned_system().learned.couplings[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"matrix": np.array([[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.int32)}, "singular"),
        ({"matrix": np.eye(2, dtype=np.int32)}, "3 by 3"),
        ({"divisor": Fraction(0)}, "is zero"),
        ({"scales": (Fraction(1), Fraction(0), Fraction(1))}, "is zero"),
        ({"rest": ()}, "a rest value"),
        ({"states": ("p", "q")}, "must be 3"),
        ({"states": ("p", "q", "q")}, "defined twice"),
        ({"states": ("p", "q", "a")}, "need other names"),
        ({"error": Fraction(-1)}, "at least 0"),
        ({"diffusion": (("a",), ("0",), ("0",))}, "unknown name 'a'"),
        ({"couplings": (LAYER,) * 17}, "more than 16"),
        *(({"couplings": (replace(LAYER, moved=m),)}, "some states") for m in [(), (2, 2), (-1,), (3,), (0, 1, 2)]),
        ({"couplings": (replace(LAYER, shift=tanh_network([np.eye(2)], [None])),)}, "an output for each"),
    ],
)
def test_a_transport_that_may_not_be_invertible_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Dynamics(learned_system(**changes))


def test_a_learned_model_brings_no_noise_of_its_own():
    with pytest.raises(InputError, match="no noise or mass matrix of its own"):
        Dynamics(replace(learned_system(), diffusion=(("0",),) * 3))


def test_a_learned_model_is_not_sampled():
    with pytest.raises(InputError, match="a learned model has no held values"):
        Dynamics(replace(learned_system(), sampled=Sampled("1", {"u": "a"})))


def test_the_plants_noise_must_be_defined():
    claim = SystemClaim(learned_system(diffusion=(("log(p)",), ("0",), ("0",))), Witness("a**2"))
    assert claim.obligations[0].name == "the argument of log is positive"


def test_a_coupling_may_only_shift():
    layer = replace(learned_system().learned.couplings[1], bound=Fraction(0))
    learned = learned_system(couplings=(layer,)).learned
    graph = Dynamics(learned_system()).graph
    image = Transport(learned, graph).forward(graph.elements(graph.input))
    expected = [float(value) for value in reference(learned, [1, 2, 3])]
    assert np.allclose(bounds_on(image, around([1, 2, 3], 0)).midpoint(), expected)


def test_all_the_networks_of_a_claim_share_one_limit(monkeypatch):
    """Each use of a tensor copies it, so the size of the file does not bound the memory."""
    monkeypatch.setattr(tensors, "MAX_WORK", 20_000)
    small = tanh_network([np.ones((2, 10)), np.ones((10, 10)), np.ones((10, 1))], [None] * 3)
    again = [Layer("MatMul", "", [f"r{i - 1}" if i else "h1", "W1"], [f"r{i}"], {}) for i in range(10)]
    network = replace(small, layers=small.layers + again)
    coupling, plain = replace(LAYER, log_scale=network, shift=network), replace(learned_system(), learned=None)

    def calling(count):
        drift = " + ".join(f"u(a, {i})" for i in range(count))
        return replace(plain, drift=(drift, "0", "0"), networks={"u": network})

    assert Dynamics(learned_system(couplings=(coupling,))).noise and Dynamics(calling(8)).drift
    for system in (learned_system(couplings=(coupling,) * 2), calling(16)):
        with pytest.raises(InputError, match="read and build"):
            Dynamics(system)


def test_the_plants_mass_matrix_must_be_nonsingular():
    system = learned_system(mass=(("p", "0", "0"), ("0", "1", "0"), ("0", "0", "1")))
    assert SystemClaim(system, Witness("a**2")).obligations[0].name == "a divisor is nonzero"
    with pytest.raises(InputError, match="no mass matrix of its own"):
        _ = SystemClaim(system, Witness("a**2", definite_mass=True)).obligations


@pytest.mark.parametrize("variables", [(0,), (1, 2), (0, 1, 2), (7,)])
def test_no_expansion_hides_the_noise(variables):
    """With W = |y|² and F = −y, LW + W = |J_T·Σ|² − |y|². A cell closes for a c just above that, and not just below."""
    system = learned_system()
    with mpmath.workdps(60):
        x, step = mpmath.matrix([0.4, 0.01, -1.8]), mpmath.mpf(10) ** -25
        y = reference(system.learned, x)
        columns = [(reference(system.learned, x + step * sigma(x)[:, k]) - y) / step for k in range(2)]
        value = Fraction(float(sum(mpmath.norm(column) ** 2 for column in columns) - mpmath.norm(y) ** 2))

    def closes(shift, radius, basis):
        witness = Witness("a**2 + b**2 + c**2", c=value + shift)
        space, box = Space(SystemClaim(system, witness).obligations[0]), around(y, radius)
        rule = QuadraticRule(((0, Fraction(1)),), basis, variables=variables)
        return rule.apply(space, space.roots()._replace(lo=box.lo, hi=box.hi), np.zeros(1, int)).closed.all()

    assert closes(Fraction(1, 10**4), 1e-12, ())
    for radius, basis in product([0, 0.1], [(), ("1",), ("b", "c", "1")]):
        assert not closes(-Fraction(1, 10**9), radius, basis)


def test_a_learned_model_does_not_pass_for_the_equations_that_it_copies(tmp_path):
    (tmp_path / "plant.toml").write_text(
        'states = ["y"]\ndrift = ["-y"]\nregion = { y = [-1, 1] }\nclaim = { kind = "stability", alpha = 1 }'
    )
    plain = System(("y",), ("-y",), {"y": ("-1", "1")}, Aim("stability", alpha=Fraction(1)))
    one = Fraction(1)
    learned = replace(plain, learned=Learned(("x",), (one,), (one,), (), np.eye(1, dtype="i4"), one, one, "plant"))
    witness = Witness("y**2", c=Fraction(1, 100), m=Fraction(1, 2))
    honest, copy = (proved(SystemClaim(system, witness)) for system in (plain, learned))
    assert checked(honest, system=tmp_path / "plant.toml") and checked(copy)
    assert checked(copy, system=tmp_path / "plant.toml").verdict == "error"
    assert checked(copy).digest != checked(honest).digest


@pytest.mark.parametrize("changes", [{"calculus": "stratonovich"}, {"mass": tuple(map(tuple, ["200", "020", "002"]))}])
def test_a_learned_model_has_no_calculus_or_mass_of_its_own(changes):
    with pytest.raises(InputError, match="no noise or mass matrix of its own"):
        Dynamics(replace(learned_system(), **changes))


def test_a_learned_model_may_report_no_error():
    assert "drift at 0%" in SystemClaim(learned_system(error=Fraction(0)), Witness("a**2")).words()


def test_the_limits_on_states_and_couplings(monkeypatch):
    monkeypatch.setattr("outward.claims.systems.transport.MAX_COUPLINGS", 2)
    monkeypatch.setattr("outward.claims.systems.transport.MAX_LEARNED_STATES", 3)
    assert len(Dynamics(learned_system()).noise) == 2
    monkeypatch.setattr("outward.claims.systems.transport.MAX_LEARNED_STATES", 2)
    with pytest.raises(InputError, match="more than 2 states"):
        Dynamics(learned_system())


def test_a_matrix_with_zeros_on_its_diagonal_is_inverted_exactly():
    matrix = np.array([[0, 2, 0], [0, 0, 3], [5, 0, 7]], np.int32)
    assert (_inverse(matrix) @ matrix == np.eye(3)).all()
