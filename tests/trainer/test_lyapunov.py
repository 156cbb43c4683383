"""`certify lyapunov`, and simulated paths against every bound that its reports state."""

import csv
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
import torch
from sympy.physics import mechanics

import outward
from onnx_models import Net
from outward.certificate.document import parse_certificate
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.dynamics import Dynamics
from outward.errors import InputError
from outward.formats.system_file import read_system
from outward_trainer.cli.main import main
from outward_trainer.lyapunov import arm, certify_system, from_mechanics, from_sympy, write_system
from outward_trainer.lyapunov.plant.points import values_at
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.search.advice import local_obstacle
from outward_trainer.lyapunov.simulation import simulate
from outward_trainer.lyapunov.trained.functions import Neural
from outward_trainer.lyapunov.trained.generator import TorchPlant

PENDULUM = Path(__file__).resolve().parents[2] / "examples" / "pendulum.toml"
x, y = sympy.symbols("x y")
SQUARE = {x: (-1, 1), y: (-1, 1)}


@pytest.fixture
def certify(tmp_path):
    def run(system, **options):
        report = certify_system(system, tmp_path / "c.json", **{"jobs": 1, "timeout": 200} | options)
        return report, parse_certificate((tmp_path / "c.json").read_text()).claim

    return run


def stability(drift, noise=None, **claim):
    return from_sympy([x, y], drift, diffusion=noise, region=SQUARE, claim={"kind": "stability", "alpha": 0.5} | claim)


def inside_until(paths, inside):
    return np.logical_and.accumulate(inside(paths), 0)


def function_on(claim, paths):
    return values_at([claim.theorem.W], paths.reshape(-1, paths.shape[-1])).reshape(paths.shape[:2])


def test_paths_respect_a_stability_report(certify):
    system = stability([-x + y, -x - y - y**3], [[0.3, 0], [0, 0.3 + 0.1 * x]], alpha=1.5, margin=2)
    report, claim = certify(system)
    alpha, c, m = (float(report.details[key]) for key in ("alpha", "c", "m"))
    paths, t = simulate(system, [[0.9, 0.3]] * 2000, 2.0, 400), np.linspace(0, 2, 401)
    alive, W = inside_until(paths, lambda p: (abs(p) < 1).all(-1)), function_on(claim, paths)
    bound, mean = np.exp(-alpha * t) * W[0, 0] + c / alpha * (1 - np.exp(-alpha * t)), (W * alive).mean(1)
    assert (mean <= 1.03 * bound).all() and (mean > 0.2 * bound).all()
    assert 0 < 1 - alive[-1].mean() <= (W[0, 0] + c * 2) / m
    assert float(report.details["noise_floor"][0]) <= c and float(report.details["ratio_at_least"]) >= 2


def test_paths_and_volume_respect_a_sublevel_report(certify):
    system = stability([-x + 3 * x**3, -y], [[0.2 * x], [0.2 * y]], scope="sublevel", function=x**2 + y**2)
    report, claim = certify(system)
    m, c = float(report.details["m"]), float(report.details["c"])
    assert 0.2 < m < 1 / 3 and 0.97 * np.pi * m < float(report.details["volume_at_least"]) <= np.pi * m
    W = function_on(claim, simulate(system, [[0.42, 0.0]] * 2000, 3.0, 600))
    assert 0 < (W.max(0) >= m).mean() <= (W[0, 0] + 3 * c) / m


def test_paths_respect_a_safety_report(certify):
    claim = {"kind": "safety", "initial": "x**2 + y**2 <= 0.04", "unsafe": x >= 0.8, "horizon": 2, "probability": 0.6}
    system = from_sympy([x, y], [-x, -y], diffusion=[[0.3, 0], [0, 0.3]], region=SQUARE, claim=claim)
    report, _ = certify(system)
    safe = inside_until(
        simulate(system, [[0.2, 0.0]] * 4000, 2.0, 400), lambda p: (abs(p) < 1).all(-1) & (p[..., 0] < 0.8)
    )
    assert 0.6 <= float(report.details["probability_at_least"]) <= safe[-1].mean() < 1


def test_paths_respect_a_reach_avoid_report_in_four_dimensions(certify):
    states = sympy.symbols("a b c d")
    sets = {"initial": [(0.4, 0.5)] * 4, "goal": [(-0.2, 0.2)] * 4}
    claim = {
        key: " and ".join(f"{lo} <= {s} <= {hi}" for s, (lo, hi) in zip(states, ends, strict=True))
        for key, ends in sets.items()
    }
    claim |= {"kind": "reach-avoid", "unsafe": "a <= -0.9", "probability": 0.9}
    drift = [-1.5 * s + 0.3 * t for s, t in zip(states, states[1:] + states[:1], strict=True)]
    noise = 0.2 * sympy.diag(*states)
    system = from_sympy(states, drift, diffusion=noise, region=dict.fromkeys(states, (-1, 1)), claim=claim)
    report, _ = certify(system)
    paths = simulate(system, [[0.5] * 4] * 1000, 5.0, 500)
    alive = inside_until(paths, lambda p: (abs(p) < 1).all(-1) & (p[..., 0] > -0.9))
    assert 0.9 <= float(report.details["probability_at_least"]) <= (alive & (abs(paths) <= 0.2).all(-1)).any(0).mean()


def test_simulation_follows_the_stated_calculus():
    for calculus, mean in (("ito", 1.0), ("stratonovich", np.exp(0.125))):
        system = from_sympy(
            [x], [0], diffusion=[[x / 2]], calculus=calculus, region={x: (-9, 9)}, claim={"kind": "stability"}
        )
        assert simulate(system, [[1.0]] * 20000, 1.0, 50)[-1].mean() == pytest.approx(mean, abs=0.015)


def test_the_exported_network_has_the_generator_that_was_trained():
    torch.manual_seed(0)
    system = arm(2, "state", rate=2)
    function, points = Neural(Dynamics(system), np.eye(4)), np.random.default_rng(0).uniform(-0.6, 0.6, (20, 4))
    action = TorchPlant(Dynamics(system)).act_on(function, torch.tensor(points))
    theorem = SystemClaim(system, function.witness()).theorem
    expected = torch.stack([action.value, action.generator], 1).detach().numpy()
    assert np.allclose(values_at([theorem.W, theorem.LW], points), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("links", "noise"), [(1, "additive"), (4, "additive"), (6, "state"), (2, "actuator")])
def test_the_arm_is_proved_without_splitting(certify, tmp_path, links, noise):
    report, _ = certify(arm(links, noise), max_boxes=0)
    assert report.verdict == "holds" and report.details["family"] == "energy"
    assert float(report.details["ratio_at_least"]) >= 10
    write_system(arm(links, noise), tmp_path / "arm.toml")
    assert outward.check(tmp_path / "c.json", system=tmp_path / "arm.toml").verdict == "holds"
    if noise == "additive":  # β = σ²/2 · tr M
        lo, hi = map(Fraction, report.details["noise_floor"])
        assert lo <= Fraction(1, 800) * Fraction(links * (links + 1), 8) <= hi


def test_a_neural_function_on_the_pendulum(certify):
    report, claim = certify(PENDULUM, family="neural")
    assert report.verdict == "holds" and claim.witness.networks


def test_the_command_proves_the_pendulum(tmp_path):
    assert main(["lyapunov", str(PENDULUM), "-o", str(tmp_path / "c.json"), "--jobs", "1"]) == 0
    assert outward.check(tmp_path / "c.json", system=PENDULUM).verdict == "holds"


@pytest.mark.parametrize("system", [arm(2, tolerance=0.0001), stability([-x, -y], [[0.2], [0]], tolerance=0.0001)])
def test_a_tolerance_is_met(certify, system):
    report, _ = certify(system)
    assert Fraction(report.details["c"]) <= Fraction(report.details["noise_floor"][1]) + Fraction("0.0001")


def test_a_constrained_region_around_another_equilibrium(certify):
    region, disc = {x: (0, 2), y: (-1, 1)}, (x - 1) ** 2 + y**2 <= 0.81
    claim = {"kind": "stability", "alpha": 1}
    system = from_sympy([x, y], [1 - x + y, -y], region=region, constraints=[disc], equilibrium=[1, 0], claim=claim)
    report, _ = certify(system)
    assert report.verdict == "holds" and report.details["c"] == "0" and "attraction" in report.claim


def test_an_onnx_controller_in_the_drift(certify, tmp_path):
    net = Net(x=[1, 2])
    hidden = net.add("Relu", net.add("MatMul", "x", np.array([[3, -3], [2, -2]], np.float32)))
    net.add("MatMul", hidden, np.array([[-1], [1]], np.float32))
    drift, noise = [y, sympy.sin(x) + sympy.Function("u")(x, y)], [[0], [0.02]]
    networks, claim = {"u": net.save(tmp_path / "u.onnx")}, {"kind": "stability", "alpha": 0.3}
    assert certify(from_sympy([x, y], drift, diffusion=noise, networks=networks, region=SQUARE, claim=claim))[0]


def test_a_sympy_mechanics_model(certify):
    q, frame, origin = mechanics.dynamicsymbols("q"), mechanics.ReferenceFrame("N"), mechanics.Point("O")
    origin.set_vel(frame, 0)
    link = frame.orientnew("A", "Axis", [q, frame.z])
    bob = origin.locatenew("P", link.x / 2)
    bob.v2pt_theory(origin, frame, link)
    particle = mechanics.Particle("bob", bob, 2)
    particle.potential_energy = -9.81 * sympy.cos(q)
    method = mechanics.LagrangesMethod(
        mechanics.Lagrangian(frame, particle), [q], [(link, -q.diff() * frame.z)], frame=frame
    )
    method.form_lagranges_equations()
    region, claim = {q: (-1, 1), q.diff(): (-4, 4)}, {"kind": "stability", "alpha": 0.3}
    system = from_mechanics(method, diffusion=[[0], [0.05]], region=region, claim=claim)
    assert system.states == ("q", "q_dot")
    assert np.allclose(values_at(Dynamics(system).drift, np.array([[0.5, 1.0]])), [[1, (-9.81 * np.sin(0.5) - 1) * 2]])
    report, _ = certify(system)
    assert report.verdict == "holds" and report.details["family"] == "energy"


def test_a_real_violation_is_named_with_its_place(certify):
    report, _ = certify(stability([x, -y]), family="quadratic")
    assert report.verdict == "unproven"
    assert report.details["search"].startswith("a real violation: 'LW + αW ≤ c' is false at x = ")
    assert "grows at the rate 1 at the equilibrium" in report.details["hint"]


@pytest.mark.parametrize(
    ("drift", "hint"),
    [([-x, 0.5 - y], "the drift of y is 0.5 at"), ([-x / 10, -y], "only 0.2; lower alpha"), ([9 * x**3 - x, -y], "")],
)
def test_an_obstacle_at_the_equilibrium_is_named(drift, hint):
    found = local_obstacle(Problem(replace(stability(drift), equilibrium=("0", "0"))))
    assert hint in found and bool(found) == bool(hint)


def test_a_loose_bound_is_told_from_a_violation(certify):
    system = stability([-x + sympy.sin(9 * y) * sympy.cos(9 * y) * x, -y], [[0.05], [0]], function=x**2 + y**2)
    report, _ = certify(system, max_boxes=4)
    assert report.verdict == "unproven" and report.details["search"].startswith("a loose bound")
    assert certify(system)[0].verdict == "holds"


def test_a_false_function_of_the_users_is_violated(certify):
    report, _ = certify(stability([x, -y], function=x**2 + y**2))
    assert report.verdict == "violated" and "inside near" in report.reason and "low near" not in report.reason


def test_an_undefined_equation_is_found(certify):
    report, _ = certify(stability(["-x + 0/(x - 0.25)", -y], function=x**2 + y**2))
    assert report.verdict == "unproven" and "a divisor is nonzero" in report.reason and report.certified == 0


def test_no_time_still_leaves_a_certificate(certify):
    assert certify(PENDULUM, timeout=0)[0].verdict == "unproven"


def test_no_false_system_holds(shared, certify):
    for case in csv.DictReader((shared / "systems" / "expected.csv").read_text().splitlines()):
        if case["system"] == "false_kink.toml":
            with pytest.raises(InputError, match="two derivatives"):
                certify(shared / "systems" / case["system"])
        elif case["expected"] == "false":
            assert certify(shared / "systems" / case["system"], max_boxes=5000)[0].verdict in ("violated", "unproven")


@pytest.mark.parametrize("name", ["ito", "polynomial10", "gbm5"])
def test_published_systems_hold(shared, certify, tmp_path, name):
    path = shared / "systems" / f"{name}.toml"
    assert certify(read_system(path))[0].verdict == outward.check(tmp_path / "c.json", system=path).verdict == "holds"


def test_a_neural_function_proves_a_larger_area_than_the_published_quadratic(shared, certify):
    report, _ = certify(shared / "systems" / "van_der_pol.toml", family="neural", timeout=900)
    assert report.details["family"] == "neural" and float(report.details["volume_at_least"]) >= 1.5 * 4.45
