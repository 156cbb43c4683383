"""Sampled control: a true claim of each kind, and for each condition a false one that it alone stops."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import sympy
from hypothesis import given, settings

import system_claims
from outward.claims.networks.model import Layer
from outward.claims.systems.claim import SystemClaim
from outward.errors import InputError
from outward.formats.system_file import read_system
from outward.kernel.enclosures.exact import exact_value
from outward_trainer.lyapunov.sympy_text import formula_text
from outward_trainer.testing.strategies import rngs
from small_claims import chain, checked, given_function, system_claim

# The second term is the hold error. The third lets splitting show that a sample does not raise W.
W = "x**2 + (1 - clock)*(x + u)**2 + 0.002*clock"
CONSTANTS = {
    "stability": {"alpha": "0.5", "c": "0.045"},
    "safety": {"probability": "0.9", "a": "0.0112", "c": "0.06", "start": ["0", "0", "0"]},
    "reach-avoid": {"initial": "0.4 <= x <= 0.5", "probability": "0.6", "a": "0.26", "start": ["0.4", "0", "0"]},
    "attraction": {"a": "0.08", "start": ["0.5", "0", "0"]},
}
for kind in ("reach-avoid", "attraction"):
    CONSTANTS[kind] |= {"goal": "-0.3 <= x <= 0.3", "zeta": "0.01"}
V = "x**2 + 0.001"


def claim(kind, W=W, period="0.25", u="-x", **changes):
    """dx = u dt + 0.1 dB, with no noise for attraction."""
    loop = {"drift": ["u"], "sampled": {"period": period, "held": {"u": u}}}
    return system_claims.claim(kind, W, **loop | CONSTANTS[kind] | changes)


certificate_of = partial(system_claims.searched, boxes=2500)
unmet = partial(system_claims.unmet, prove=certificate_of)


@pytest.mark.parametrize("between", [None, V])
@pytest.mark.parametrize("kind", CONSTANTS)
def test_a_true_claim_holds(kind, between):
    assert unmet(claim(kind, between=between)) == []


@pytest.mark.parametrize("kind", CONSTANTS)
def test_a_period_that_is_too_long_fails_in_the_flow(kind):
    """Each sample multiplies x by −1.5."""
    (name,) = unmet(claim(kind, period="2.5"))
    assert name.startswith("LW")


@pytest.mark.parametrize("kind", CONSTANTS)
def test_a_sample_must_not_raise_W(kind):
    """Away from the starts, the controller gives up and then pushes the wrong way."""
    assert unmet(claim(kind, u="-x + 3*max(0, x - 0.5)")) == ["no sample raises W"]


def test_only_the_sample_stops_a_controller_of_the_wrong_sign():
    assert unmet(claim("stability", u="x")) == ["no sample raises W"]
    assert unmet(claim("stability", u="x", between=V)) == ["W ≤ V just after a sample"]
    assert unmet(claim("stability", u="x", between="5*x**2 + 0.001")) == ["W ≥ V just before a sample"]


def test_only_the_sample_stops_a_W_that_falls_with_the_clock_alone():
    unstable = claim("stability", "x**2 + 3*(1 - clock)*x**2", drift=["0.5*x + 0*u"], diffusion=None)
    assert unmet(unstable) == ["no sample raises W"]


def test_a_whole_region_needs_its_samples_checked_above_the_level_too():
    rough = {"u": "-x + 2*max(0, x - 0.96)"}
    assert unmet(claim("stability", **rough)) == ["no sample raises W"]
    assert unmet(claim("stability", **rough, scope="sublevel")) == []


def test_every_disturbance_of_a_sample_is_covered():
    noisy_sensor = {"u": "-x - error", "scope": "sublevel"}
    assert unmet(claim("stability", **noisy_sensor, disturbances={"error": ["-0.02", "0.02"]})) == []
    assert unmet(claim("stability", **noisy_sensor, disturbances={"error": ["-0.02", "0.06"]})) == [
        "no sample raises W"
    ]


def test_the_boundary_is_guarded_between_samples():
    """W dips in the middle of each period alone."""
    dipping = claim("stability", "x**2*(1 - clock*(1 - clock))", drift=["-9*x + 0*u"])
    assert unmet(dipping) == ["W ≥ m on the faces of the region"]


def test_the_unsafe_set_is_guarded_between_samples():
    dipping = claim("safety", "x**2*(1 - clock*(1 - clock))", drift=["-9*x + 0*u"], b="0.74")
    assert unmet(dipping) == ["W ≥ b on the unsafe set"]


def test_a_start_has_its_fresh_sample():
    """With the held value at the middle of its range, W would be 0.01 on the initial set."""
    biased = {"W": "x**2 + (1 - clock)*(x + u)**2 + 0.005*clock", "u": "-x - 0.07", "c": "0.07", "probability": "0.8"}
    assert unmet(claim("safety", **biased, a="0.016")) == []
    assert unmet(claim("safety", **biased, a="0.013")) == ["W ≤ a on the initial set"]


def test_V_stands_for_W_at_the_starts():
    assert unmet(claim("safety", between="x**2 + 0.0015")) == ["W ≤ a on the initial set"]
    details = checked(certificate_of(claim("stability", between=V, scope="sublevel"))).details
    assert float(details["volume_at_least"]) == pytest.approx(2 * 0.899**0.5, rel=1e-5)
    assert details["range_kept"] == {"x": ["-1", "1"]} and "settles_to_rms" not in details  # V is not under W
    assert details["held_values_within"]["u"][1].startswith("1")


def test_theta_bounds_a_reach_avoid_risk_only_if_it_is_paid_for():
    sure = {"probability": "0.99"}
    assert unmet(claim("reach-avoid", **sure)) == ["the probability is at least the one claimed"]
    assert unmet(claim("reach-avoid", **sure, theta="10")) == []
    assert unmet(claim("reach-avoid", **sure, theta="200")) == ["LW ≤ −ζ where W ≤ b"]
    assert unmet(claim("reach-avoid", theta="-1")) == ["θ > 0"]
    assert Fraction("0.004516") < claim("reach-avoid").theorem.risk(claim("reach-avoid", theta="10").witness) < 0.00452
    assert unmet(claim("reach-avoid", probability="1", diffusion=None)) == []


def test_rare_exits_see_the_clock():
    rare = {"theta": "10", "a": "0.2", "b": "0.05"}
    assert unmet(claim("stability", rare=rare)) == []
    assert len(unmet(claim("stability", rare=rare | {"theta": "200"}))) == 1


def test_the_clock_does_not_pass_for_noise():
    """There is no noise, and the origin repels. W's rise with the clock must not count as a noise floor."""
    rising = "x**2 + 0.001 + 0.02*(clock - clock**2/4)*(exp(-20*x**2) + 0.1)"
    repelling = {"drift": ["0.1*x - 100*x**3"], "diffusion": None, "alpha": "1", "c": "0.097", "m": "0.99"}
    floor = checked(certificate_of(claim("stability", rising, **repelling))).details["noise_floor"]
    assert all(abs(float(end)) < 1e-300 for end in floor)
    assert unmet(claim("stability", rising, **repelling, tolerance="0.01")) == ["c ≤ β + tolerance"]


def test_a_network_of_the_witness_does_not_hide_a_jump_in_a_set():
    """Its name is that of a function which the set calls, and its output reads no input."""
    constant = replace(chain(1, ("Identity",)), layers=[Layer("Identity", "", ["w"], ["y1"], {})])
    constant = replace(constant, tensors={"w": np.ones((1, 1), "f4")})
    own = claim("safety", unsafe="x + erf(relay(x - 0.5)) >= 1.8")
    own = SystemClaim(
        replace(own.system, networks={"relay": chain(1, ("Sign",))}),
        replace(own.witness, networks={"erf": constant}),
    )
    assert unmet(own) == ["the equations are continuous, as sign never jumps"]


def quantised(step):
    """u = −x, rounded to a multiple of the step."""
    rounding = chain(1, ("Neg",), ("QuantizeLinear", step), ("DequantizeLinear", step))
    layers = [replace(layer, inputs=[*layer.inputs, "zero"]) for layer in rounding.layers[1:]]
    tensors = rounding.tensors | {"zero": np.zeros((), "i1")}
    return {"net": replace(rounding, layers=[rounding.layers[0], *layers], tensors=tensors)}


@pytest.mark.parametrize(
    ("step", "changes", "failures"),
    [
        (1 / 64, {"u": "net(x)"}, []),
        (1 / 2, {"u": "net(x)"}, ["no sample raises W"]),
        (1 / 64, {"drift": ["u + net(x)/1000"]}, ["the equations are continuous, as floor never jumps"]),
    ],
)
def test_a_quantised_network_may_be_sampled_but_may_not_drive_the_flow(step, changes, failures):
    own = claim("stability", **changes)
    assert unmet(SystemClaim(replace(own.system, networks=quantised(step)), own.witness)) == failures


def test_a_sample_must_be_defined_though_nothing_reads_it():
    assert unmet(claim("stability", u="-x + 0*log(x)")) == ["the argument of log is positive"]


def test_no_point_refutes_a_sampled_claim():
    assert not given_function(claim("stability", "-x**2")).refuted_by({"low": (Fraction(1), Fraction(0), Fraction(0))})


def test_a_system_may_use_the_name_clock_itself():
    own = claim("stability", W.replace("clock", "clock_"), parameters={"clock": ["0.25"]}, period="clock")
    assert unmet(own) == [] and "clock_, which runs" in own.words()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"period": "0"}, "sampled.period: it must be finite, and above 0"),
        ({"period": "-1"}, "sampled.period: it must be finite, and above 0"),
        ({"period": "x"}, "sampled.period"),
        ({"period": "p", "parameters": {"p": ["0.1", "0.2"]}}, "sampled.period"),
        ({"u": "u - x"}, "sampled.u: a sample cannot read 'u'"),
        ({"u": "clock"}, "sampled.u: a sample cannot read 'clock'"),
        ({"u": "1/x"}, "sampled.u: intervals find no bound"),
        ({"sampled": {"period": "1"}}, "sampled: write from 1 to"),
        ({"sampled": {"period": "1", "held": {"x": "1"}}}, "x is defined twice"),
        ({"step": ["x"], "drift": [], "diffusion": None}, "sampled: it is for continuous time"),
        ({"initial": "u <= 0"}, "claim.initial"),
        ({"constraints": ["clock <= 0.5"]}, "region.constraints"),
        ({"between": "u**2"}, "witness.between"),
        ({"between": "clock"}, "witness.between"),
        ({"theta": "1"}, "a safety claim takes no theta"),
        ({"sampled": None, "drift": ["-x"], "W": "x**2", "between": "x**2"}, "takes no between"),
    ],
)
def test_what_has_no_meaning_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        claim("safety", **changes).obligations  # noqa: B018


FILE = """
states = ["x"]
drift = ["u"]
diffusion = [["0.1"]]
[sampled]
period = 0.25
u = "-x"
[region]
x = [-1, 1]
[claim]
kind = "stability"
alpha = 0.5
"""


@pytest.mark.parametrize(("old", "new"), [("", ""), ("0.25", "0.26"), ('"-x"', '"-2*x"')])
def test_the_system_file_binds_the_period_and_the_samples(old, new, tmp_path):
    (path := tmp_path / "loop.toml").write_text(FILE.replace(old, new))
    certificate = certificate_of(claim("stability"))
    if not old:
        assert checked(certificate, system=path).verdict == "holds"
    else:
        report = checked(certificate, system=path)
        assert report.verdict == "error" and "they differ in sampled" in report.reason


def test_a_file_must_give_the_period(tmp_path):
    (path := tmp_path / "loop.toml").write_text(FILE.replace("period = 0.25", ""))
    with pytest.raises(InputError, match="sampled: write the time between two samples"):
        read_system(path)


@settings(max_examples=max(settings().max_examples // 5, 10))
@given(rngs)
def test_the_generator_and_the_sample_agree_with_sympy(rng):
    x, y, p, u, v, clock, d = symbols = sympy.symbols("x y p u v clock d")

    def polynomial(*names):
        terms = (sympy.prod(rng.choice(names, rng.integers(4)).tolist()) for _ in range(4))
        return sum(sympy.Rational(int(rng.integers(-9, 10)), 4) * term for term in terms)

    calculus, period = rng.choice(["ito", "stratonovich"]).item(), sympy.Rational(int(rng.integers(1, 99)), 50)
    f, g = sympy.Matrix([polynomial(*symbols) for _ in "xy"]), sympy.Matrix([polynomial(x, y, u, p) for _ in "xy"])
    samples, function = {held: polynomial(x, y, p, d) for held in (u, v)}, sympy.Matrix([polynomial(*symbols[:-1])])
    system = {
        "states": ["x", "y"],
        "drift": list(map(formula_text, f)),
        "diffusion": [[formula_text(entry)] for entry in g],
        "calculus": calculus,
        "region": {"x": ["-1", "1"], "y": ["-1", "1"]},
        "parameters": {"p": ["0", "1"]},
        "disturbances": {"d": ["0", "1"]},
        "sampled": {"period": str(period), "held": {str(name): formula_text(each) for name, each in samples.items()}},
        "claim": {"kind": "stability", "alpha": "1"},
    }
    theorem = system_claim(system, formula_text(function[0])).theorem
    f += g.jacobian([x, y]) * g / 2 if calculus == "stratonovich" else 0 * f
    flow = function.jacobian([x, y]) * f + g.T * sympy.hessian(function, [x, y]) * g / 2 + function.diff(clock) / period
    point = [Fraction(int(k), 8) for k in rng.integers(0, 9, len(symbols))]
    for node, expected in (
        (theorem.LW, flow),
        (theorem.before, function.subs(clock, 1)),
        (theorem.after, function.subs({clock: 0, **samples})),
    ):
        assert exact_value(node, point).item() == expected[0].subs(dict(zip(symbols, point, strict=True)))
    held = theorem.dynamics.box[0, theorem.dynamics.held_inputs]
    fresh = np.array([float(each.subs(dict(zip(symbols, point, strict=True)))) for each in samples.values()])
    assert ((held.lo <= fresh) & (fresh <= held.hi)).all()
