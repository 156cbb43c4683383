"""The search, the simulation and the page for sampled loops."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings

import outward
from outward.certificate.document import parse_certificate
from outward.errors import InputError
from outward.formats.system_file import read_system
from outward.kernel.enclosures.exact import exact_value
from outward_trainer.files.onnx_writer import Operation, chain_model
from outward_trainer.lyapunov import certify_system, from_sympy, write_system
from outward_trainer.lyapunov.simulation import simulate
from outward_trainer.testing import exact_generator
from outward_trainer.testing.strategies import rngs
from small_claims import system_claim

STABLE = {"kind": "stability", "alpha": 0.5, "scope": "sublevel"}
NEAR = "a**2 + w**2 <= 0.04"


def integrator(period, claim=STABLE | {"alpha": 0.02}, u="-x", **others):
    return from_sympy(["x"], ["u"], region={"x": (-1, 1)}, claim=claim, sampled={"period": period, "u": u}, **others)


def pendulum(claim, period=0.05, torque="-6*tanh(4*a + w)", noise=0.05, push="torque", **others):
    drift, diffusion = ["w", f"9.81*sin(a) - 0.15*w + {push}"], [[0], [noise]] if noise else None
    region, sampled = {"a": (-1, 1), "w": (-2, 2)}, {"period": period, "torque": torque}
    return from_sympy(["a", "w"], drift, diffusion=diffusion, region=region, claim=claim, sampled=sampled, **others)


@pytest.fixture
def certify(tmp_path):
    return lambda system, **options: certify_system(system, tmp_path / "c.json", jobs=1, timeout=120, **options)


def test_nearly_the_longest_stable_period_is_proved_with_c_0(certify):
    report = certify(integrator(1.9))
    assert report.verdict == "holds" and report.details["c"] == "0" and float(report.details["volume_at_least"]) > 1.9


@pytest.mark.parametrize(
    ("period", "alpha", "hint"),
    [(2.5, 0.02, "by a factor of 1.5 in each. It is stable for periods below 1.99"), (1.9, 0.5, "of only 0.111")],
)
def test_the_hint_names_a_period_that_does_work(period, alpha, hint, certify):
    claim = STABLE | {"alpha": alpha}
    report = certify(integrator(period, claim))
    assert report.verdict == "unproven" and hint in report.details["hint"]
    advised = float(report.details["hint"].split()[-1])
    assert certify(integrator(round(0.97 * advised, 3), claim)).verdict == "holds"


def test_a_loop_that_no_period_mends_is_not_blamed_on_its_period(certify):
    assert "check its signs" in certify(integrator(0.1, u="x")).details["hint"]


def test_simulated_paths_keep_to_the_answers_between_samples(certify):
    system = pendulum(STABLE, 0.2, noise=0.02, push="gain*torque", parameters={"gain": (0.98, 1.02)})
    details = certify(system).details
    starts, kept = (np.array([*details[key].values()], float) for key in ("starts", "range_kept"))
    corners = [[a, w] for a in starts[0] for w in starts[1]] * 25
    paths = simulate(system, corners, 12, 1237)  # the steps do not divide the period
    assert float(details["risk_at_most"]["minute"]) < 1e-6 and ((kept[:, 0] < paths) & (paths < kept[:, 1])).all()
    assert (np.sqrt((paths[-200:] ** 2).mean(1)) < np.array([*details["settles_to_rms"].values()], float)).all()


@pytest.mark.parametrize(
    "system",
    [
        pendulum({"kind": "safety", "initial": NEAR, "horizon": 3600, "probability": 0.999999}, noise="0.05 + 0.02*w"),
        pendulum(
            {"kind": "safety", "initial": NEAR, "horizon": 100, "probability": 1},
            torque="min(max(-24*(a + error) - 6*w, -6), 6)",
            noise=0,
            disturbances={"error": (-0.005, 0.005)},
        ),
        pendulum({"kind": "reach-avoid", "initial": NEAR, "goal": "-0.05 <= a <= 0.05", "probability": 0.9999}),
        pendulum({"kind": "attraction", "goal": "a**2 + w**2 <= 0.01"}, noise=0, mass=[[1, 0], [0, "1 + 0.1*cos(a)"]]),
        from_sympy(
            ["x", "v"],
            ["v", "u"],
            diffusion=[[0], [0.05]],
            region={"x": (-5, 5), "v": (-1, 1)},
            claim={"kind": "safety", "initial": "x**2 + v**2 <= 0.01", "horizon": 10, "probability": 0.9},
            sampled={"period": 0.1, "u": "-2*v"},
        ),
        from_sympy(
            ["x", "y", "heading"],
            ["cos(heading) - 1 + push", "sin(heading)", "turn"],
            region=dict.fromkeys(["x", "y", "heading"], (-0.5, 0.5)),
            claim={"kind": "stability", "alpha": 0.3},
            sampled={"period": 0.2, "push": "-2*x", "turn": "-y - 2*heading"},
        ),
    ],
    ids=["rare exits", "a sensor's error", "reach-avoid", "attraction", "no decay", "two held values"],
)
def test_each_kind_of_claim_is_proved_and_bound_to_its_file(system, certify, tmp_path):
    assert certify(system).verdict == "holds"
    write_system(system, tmp_path / "s.toml")
    assert read_system(tmp_path / "s.toml") == system
    assert outward.check(tmp_path / "c.json", system=tmp_path / "s.toml").verdict == "holds"


def write_controller(path, gains, *last):
    """32 ReLUs, which add up to the gains wherever none is beyond its kink."""
    random = np.random.default_rng(0)
    hidden = np.array(gains)[:, None] * random.uniform(0.5, 1.5, 32)
    output = 1 / (hidden[0] / gains[0] * 32)[:, None]
    biases = random.uniform(0.7, 3, 32) * abs(gains[0])
    layers = [Operation("Gemm", [hidden, biases]), Operation("Relu"), Operation("Gemm", [output, -biases @ output])]
    path.write_bytes(chain_model([*layers, *last], [len(gains)], [1]).SerializeToString())
    return {"net": path}


@pytest.mark.parametrize("last", [(), (Operation("Round"),)], ids=["relu", "quantised"])
def test_a_network_in_few_states_is_split(last, certify, tmp_path):
    networks = write_controller(tmp_path / "net.onnx", [-240.0], *last)
    system = integrator(0.05, STABLE, "0.01*net(x)", networks=networks, diffusion=[[0.02]])
    assert certify(system).verdict == "holds"


def test_the_drift_may_not_jump_though_a_sample_may(certify, tmp_path):
    networks = write_controller(tmp_path / "net.onnx", [-240.0], Operation("Round"))
    sampled = {"period": 0.05, "u": "0.01*net(x) - x"}
    system = from_sympy(
        ["x"], ["u + net(x)/1000"], region={"x": (-1, 1)}, claim=STABLE, sampled=sampled, networks=networks
    )
    report = certify(system)
    assert report.verdict == "unproven" and "never jumps" in report.details["search"]


def test_a_network_in_many_states_needs_no_splitting(certify, tmp_path):
    states = [f"x{i}" for i in range(5)]
    system = from_sympy(
        states,
        ["0.2*x0 + u", *(f"sin(x{i}) - x{i + 1}" for i in range(4))],
        region=dict.fromkeys(states, (-3, 3)),
        claim=STABLE | {"alpha": 0.2},
        sampled={"period": 0.1, "u": f"net({', '.join(states)})"},
        networks=write_controller(tmp_path / "net.onnx", [-3.0, -0.5, -0.1, -0.1, -0.1]),
    )
    assert certify(system).verdict == "holds"
    assert max(len(proof.actions) for proof in parse_certificate((tmp_path / "c.json").read_text()).proofs) <= 10


def test_a_polynomial_serves_where_the_linearisation_is_flat(certify):
    claim = {"kind": "safety", "initial": "-0.3 <= x <= 0.3", "horizon": 1000, "probability": 0.999}
    assert certify(integrator(0.2, claim, "-x**3", diffusion=[[0.05]]), family="polynomial").verdict == "holds"
    with pytest.raises(InputError, match="the families are quadratic and polynomial"):
        certify(integrator(0.2), family="neural")


def test_a_given_W(certify):
    assert certify(integrator(0.25, STABLE | {"function": "x**2 + (1 - clock)*(x + u)**2"})).verdict == "holds"
    assert "reads no held value" in certify(integrator(0.25, STABLE | {"function": "x**2"})).details["hint"]


def test_a_path_that_is_unsafe_only_between_samples_is_seen(certify):
    """Each period is a whole cycle, so at every sample the state is back at its start."""
    claim = {
        "kind": "safety",
        "initial": "0.5 <= x <= 0.6 and -0.01 <= v <= 0.01",
        "unsafe": "x <= -0.4",
        "horizon": 20,
    }
    region, sampled = {"x": (-1, 1), "v": (-1, 1)}, {"period": "2*pi", "u": "0.01*x"}
    report = certify(
        from_sympy(["x", "v"], ["v", "u - x"], region=region, claim=claim, sampled=sampled), family="quadratic"
    )
    assert report.verdict == "unproven" and "meets the unsafe set" in report.details["simulation"]


def test_simulation_follows_the_exact_map_of_a_period():
    region, sampled = {"x": (-1, 1), "v": (-1, 1)}, {"period": 0.3, "u": "-gain*x - v"}
    system = from_sympy(
        ["x", "v"], ["v", "u"], region=region, claim=STABLE, sampled=sampled, parameters={"gain": (1, 3)}
    )
    period = scipy.linalg.expm(0.3 * np.eye(3, k=1))[:2] @ [[1, 0], [0, 1], [-2, -1]]
    end = simulate(system, [[0.5, 0.1, 2]], 1.5, 2999)[-1, 0]
    assert end == pytest.approx(np.linalg.matrix_power(period, 5) @ [0.5, 0.1], abs=5e-4)


@settings(max_examples=10)
@given(rngs)
def test_the_oracle_has_the_clock(rng):
    W, theta = "x**2*(2 - clock) + clock**2*x*u", Fraction(int(rng.integers(3)))
    table = {"states": ["x"], "drift": ["u - x**3"], "diffusion": [["x*u"]], "region": {"x": ["-1", "1"]}}
    table |= {"sampled": {"period": "0.3", "held": {"u": "-x"}}, "claim": {"kind": "stability", "alpha": "1"}}
    claim, point = system_claim(table, W), [Fraction(int(k), 8) for k in rng.integers(9, size=3)]
    expected = exact_value(claim.theorem.tilted(theta), point).item()
    assert float(exact_generator(claim.system, W, theta=theta)(point)) == pytest.approx(float(expected), abs=1e-12)
