"""`certify latent`, its data files and its gate."""

import json
import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch

import outward
from outward.certificate.document import parse_certificate
from outward.claims.systems.claim import SystemClaim
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on
from outward.kernel.proof.tree import SPLIT
from outward_trainer.cli.main import main
from outward_trainer.files.certificates import write_certificate
from outward_trainer.latent import Comparison, Settings, Shadow, certify_latent, from_paths, observe, read_observations
from outward_trainer.latent.scoring import evaluate
from outward_trainer.latent.trace_bounds import cauchy_schwarz, exact_trace
from outward_trainer.lyapunov import arm, from_sympy
from outward_trainer.lyapunov.simulation import simulate
from outward_trainer.prover.torch_graph import TorchGraph

ARM = arm(2, rate=0.7)


def pendulum(friction="1"):
    drift, region = ["w", f"-4*sin(a) - {friction}*w"], {"a": (-1, 1), "w": (-2, 2)}
    return from_sympy("aw", drift, diffusion=[[0], [0.02]], region=region, claim={"kind": "stability", "alpha": 0.1})


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    path = tmp_path_factory.mktemp("latent") / "c.json"
    report = certify_latent(observe(ARM, 8192), path, Settings(steps=1600), jobs=1)
    return report, parse_certificate(path.read_text())


def test_the_arm_is_learned_and_certified_by_splitting_eta_alone(learned):
    report, certificate = learned
    assert report.verdict == "holds" and report.claim.startswith("This is about a learned model")
    assert report.details["drift_error"] < 0.2 and report.details["plant_violations"] < 0.05
    proof, d = certificate.proofs[0], sum(name.startswith("eta") for name in certificate.claim.system.states)
    assert set(proof.arguments[proof.actions == SPLIT]) == set(range(d)) and d < 4


def test_a_plant_may_use_the_models_names(tmp_path):
    states, claim = ["eta1", "V"], {"kind": "stability", "alpha": 0.1}
    region = dict.fromkeys(states, (-1, 1))
    plant = from_sympy(states, ["-eta1", "-V"], diffusion=[[0], [0.02]], region=region, claim=claim)
    report = certify_latent(observe(plant, 2048), tmp_path / "c.json", Settings(steps=100, couplings=0), jobs=1)
    assert report.verdict == "holds" and "coordinates eta1, V, on the region eta1_ in" in report.claim


def test_a_plant_with_a_disturbance_is_learned_about_the_equilibrium_that_it_has(tmp_path):
    given = {"region": {"x": (1, 3), "y": (-1, 1)}, "claim": {"kind": "stability", "alpha": 0.1}}
    given |= {"disturbances": {"d": ("k", "3*k")}, "parameters": {"k": 1}}
    data = observe(from_sympy("xy", ["d - x", "-y"], diffusion=[[0], [0.02]], **given), 2048)
    assert data.rest == (2, 0)
    assert certify_latent(data, tmp_path / "c.json", Settings(steps=100, couplings=0), jobs=1).verdict == "holds"


@pytest.mark.parametrize("motion", [{"step": ["x/2"]}, {"drift": ["u"], "sampled": {"period": 0.1, "u": "-x"}}])
def test_only_a_plant_in_continuous_time_is_observed(motion):
    plant = from_sympy("x", region={"x": (-1, 1)}, claim={"kind": "stability", "alpha": 0.1}, **motion)
    with pytest.raises(InputError, match="only from a system in continuous time"):
        observe(plant)


def test_the_model_has_the_stated_structure(learned):
    claim = learned[1].claim
    dynamics, d = claim.theorem.dynamics, sum(name.startswith("eta") for name in claim.system.states)
    drift = TorchGraph([dynamics.graph.concat(dynamics.drift)], torch.float64)
    W = TorchGraph([claim.theorem.W], torch.float64)
    y = torch.tensor([0.3, -0.7, 0.5, 1.1], dtype=torch.float64)
    A = torch.autograd.functional.jacobian(lambda y: drift(y[None])[0][0], y)
    Q = torch.autograd.functional.hessian(lambda y: W(y[None])[0][0, 0], y)[d:, d:] / 2
    assert not drift(0 * y[None])[0].any() and not A[:d, d:].any()
    assert np.allclose(A[d:, d:].T @ Q + Q @ A[d:, d:], -np.eye(4 - d))
    assert np.abs(evaluate(Comparison(claim.system, ARM).y, np.zeros((1, 4)))).max() < 1e-12
    residual = claim.system.networks["latent_f"].tensors["W0"]
    assert np.linalg.norm(residual, 2) < 1.001


def test_a_c_below_the_noise_floor_is_refused(learned, tmp_path):
    report, certificate = learned
    c = Fraction(report.details["noise_floor"][0]) * Fraction(99, 100)
    false = SystemClaim(certificate.claim.system, replace(certificate.claim.witness, c=c))
    write_certificate(tmp_path / "c.json", replace(certificate, claim=false))
    assert "not shown that LW + αW ≤ c" in outward.check(tmp_path / "c.json").reason


def test_the_slack_of_cauchy_schwarz_does_not_vanish_with_the_box(learned):
    theorem, halves = learned[1].claim.theorem, np.array([[0.1], [1e-3], [1e-7]]) * np.ones(4)
    boxes, floor = Interval(-halves, halves), bounds_on(theorem.LW, theorem.centre).lo[0, 0]
    exact, baseline = exact_trace(theorem, boxes), cauchy_schwarz(theorem, boxes)
    assert floor <= exact[2] < 1.0001 * floor < exact[1] < exact[0]
    assert (baseline > 2 * floor).all()


def test_the_push_forward_has_its_second_order_term(learned):
    """Noise in the angles passes through the coupling's networks, whose curvature then moves the mean."""
    plant = replace(ARM, diffusion=(("1",), ("0",), ("0",), ("0",)))
    noisy, quiet = (Comparison(learned[1].claim.system, each) for each in (plant, replace(plant, diffusion=None)))
    x, h = np.array([[0.4, -0.3, 0.1, 0.2]]), np.array([1e-3, 0, 0, 0])
    term = evaluate(noisy.plant.generator(noisy.y), x) - evaluate(quiet.plant.generator(quiet.y), x)
    y = [evaluate(noisy.y, x + k * h) for k in range(-2, 3)]
    curvature = np.tensordot([-1, 16, -30, 16, -1], y, 1) / 12e-6  # three points alone are off by more than 1e-4
    assert np.allclose(term, curvature / 2, atol=1e-4) and np.abs(term).max() > 0.01


def test_the_full_mode_splits_every_coordinate_and_learns_from_the_plant(tmp_path):
    region = dict.fromkeys("xyz", (-1, 1))
    drift, aim = ["-x + y", "-x - y", "-4*z + x*z"], {"kind": "stability", "alpha": 1}
    plant = from_sympy("xyz", drift, diffusion=0.05 * np.eye(3), region=region, claim=aim)
    settings = Settings("full", steps=150, couplings=2, against="plant")
    report = certify_latent(observe(plant, 4096), tmp_path / "c.json", settings, jobs=1)
    proof = parse_certificate((tmp_path / "c.json").read_text()).proofs[0]
    assert report.verdict == "holds" and set(proof.arguments[proof.actions == SPLIT]) == {0, 1, 2}


def chain(damping, rest=0):
    """Three coupled pendulums in six states. The first has its own damping."""
    a = [f"(a{i} - {rest})" for i in range(3)]
    forces = [f"-2*sin({a[i]}) - sin({a[i]} - {a[i - 1]})/4 - ({d})*w{i}" for i, d in enumerate([damping, 1, 1])]
    region = {f"a{i}": (rest - 1, rest + 1) for i in range(3)} | {f"w{i}": (-1.5, 1.5) for i in range(3)}
    return from_sympy(
        list(region),
        ["w0", "w1", "w2", *forces],
        diffusion=0.02 * np.eye(6)[:, 3:],
        equilibrium=[rest] * 3 + [0] * 3,
        region=region,
        claim={"kind": "stability", "alpha": 0.1},
    )


@pytest.mark.parametrize("noise", ["additive", "state"])
def test_eight_states_get_a_margin_and_rare_exits_in_the_plants_units(tmp_path, noise):
    data = observe(arm(4, noise, rate=0.7), 8192)
    report = certify_latent(data, tmp_path / "c.json", Settings(steps=700), jobs=1)
    assert report.verdict == "holds" and float(report.details["ratio_at_least"]) >= 10
    assert report.details["drift_error"] < 0.15 and float(report.details["risk_at_most"]["hour"]) < 1e-3
    assert 0.1 < float(report.details["range_kept"]["theta1_offset"][1]) < 0.7


def test_the_gate_refuses_many_states_that_turn_unstable(tmp_path):
    """The second has a small limit cycle, and is damped on average. The third has one pendulum with no damping."""
    gate = Shadow(tmp_path / "active.json", Settings("ellipsoid", steps=400, alpha="0.25"), memory=1, jobs=1)
    assert gate.update(observe(chain(1, rest=5), 4096)).details["alpha"] == "0.25"
    for damping in ("-0.5", "4*(a0 - 5)**2 - 0.6", "0"):
        assert not gate.update(observe(chain(damping, rest=5), 4096))
    assert (gate.updates, gate.swaps) == (4, 1) and outward.check(gate.path).digest == gate.active.report.digest


def test_options_about_eta_choose_the_mode_that_has_it():
    assert Settings().modes(8) == ("ellipsoid", "factorised")
    assert Settings().modes(4) == Settings(dimensions=3).modes(8) == ("factorised",)


def test_the_gate_keeps_the_active_model_when_the_plant_turns_unstable(tmp_path):
    path = tmp_path / "active.json"
    gate = Shadow(path, Settings(steps=200), memory=1, jobs=1)
    assert gate.update(observe(pendulum(), 2048)) and gate.update(observe(pendulum("0.5"), 2048, seed=2), 200)
    active, saved = gate.active, path.read_bytes()
    refusal = gate.update(observe(pendulum("(-1)"), 2048, seed=4), 400, timeout=60)
    assert refusal.verdict == "unproven" and "mode of rate" in refusal.details["search"]
    assert gate.active is active and path.read_bytes() == saved and (gate.updates, gate.swaps) == (3, 2)
    assert outward.check(path).digest == active.report.digest and list(tmp_path.iterdir()) == [path]


def recorded(acceleration, sigma, reach=1.0, count=12, steps=400, dt=0.02):
    """Paths of an oscillator, by the midpoint rule on steps finer than those that are recorded."""
    random, h = np.random.default_rng(0), dt / 4
    states = [random.uniform(-reach, reach, (2, count))]
    for _ in range(4 * steps):
        x = states[-1]
        middle = x + h / 2 * np.array([x[1], acceleration(*x)])
        kick = sigma * h**0.5 * random.normal(size=count)
        states.append(x + [h * middle[1], h * acceleration(*middle) + kick])
    return from_paths(np.array(states[::4]).transpose(2, 0, 1), dt, [0, sigma])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: recorded(lambda x, v: (1 - x**2) * v - x, 0.05, 2), "does not attract|data contradict"),
        (lambda: recorded(lambda x, v: (1 - x**2) * v / 5 - x, 0.05, 6, 6, 1500), "does not attract|data contradict"),
        (lambda: recorded(lambda x, v: -4 * np.sin(x), 0.01, dt=0.05), "W does not fall along the data"),
        (lambda: recorded(lambda x, v: -4 * x - v + 12 * np.sin(40 * x) * v, 0.01), "its drift is off by"),
    ],
    ids=["Van der Pol", "a limit cycle from outside", "no damping", "a rough drift"],
)
def test_a_model_that_the_data_contradict_gets_no_proof(tmp_path, data, cause):
    report = certify_latent(data(), tmp_path / "c.json", Settings(steps=150), jobs=1)
    assert report.verdict == outward.check(tmp_path / "c.json").verdict == "unproven"
    assert re.search(cause, report.details["search"]) and "timeout" not in report.next_step


def test_the_gate_does_not_swap_in_a_contradicted_model(tmp_path):
    gate = Shadow(tmp_path / "active.json", Settings(steps=100), jobs=1)
    assert not gate.update(recorded(lambda x, v: -4 * np.sin(x), 0.01, dt=0.05))
    assert gate.active is None and not list(tmp_path.iterdir())


def test_noise_that_swamps_each_step_contradicts_nothing(tmp_path):
    data = recorded(lambda x, v: -4 * np.sin(x) - v, 1.0, count=20, dt=0.005)
    report = certify_latent(data, tmp_path / "c.json", Settings(steps=150), jobs=1)
    assert report.verdict == "holds" and report.details["drift_error"] > 0.9


def test_the_time_limit_covers_the_simulation(tmp_path):
    report = certify_latent(arm(24, rate=0.7), tmp_path / "c.json", timeout=0, jobs=1)
    assert report.verdict == "unproven" and "no certificate was written" in report.reason
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def paths():
    starts = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    return simulate(pendulum(), starts, 1.0, 50).swapaxes(0, 1).round(8)


def table(paths, header="path,t,angle (rad),rate", line="{p},{t},{a},{w}\n"):
    rows = (
        line.format(p=f"run{p:02}", t=k / 50, a=a, w=w) for p, path in enumerate(paths) for k, (a, w) in enumerate(path)
    )
    return f"{header}\n{''.join(rows)}"


def test_the_command_on_a_csv_file(paths, tmp_path, capsys):
    (tmp_path / "d.csv").write_text(table(paths))
    arguments = ["latent", str(tmp_path / "d.csv"), "--sigma", "0;0.02", "--steps", "200", "--json", "--jobs", "1"]
    assert main([*arguments, "-o", str(tmp_path / "c.json")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert "against held-out data" in report["claim"] and "angle_rad, rate" in report["claim"]
    assert report["details"]["drift_error"] < 0.2


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("path,t,a,w", "{p},{t},{a},{w}\n"),
        ("\ufeffTime [s];a;w\r", "{t}; {a}; {w}\r\n\r\n"),
        (",a\u00e9,w,t,episode", '7,"{a}",{w},{t},{p}\n'),
        ("t\ta\tw", "{t}\t{a}\t{w}\n"),
    ],
)
def test_files_as_people_save_them(paths, tmp_path, header, line):
    (tmp_path / "d.csv").write_bytes(table(paths, header, line).encode())
    np.savez(tmp_path / "d.npz", states=paths, t=np.arange(51) / 50, sigma=[0, 0.02])
    clean = from_paths(paths, 0.02, [0, 0.02])
    for data in (read_observations(tmp_path / "d.csv", [0, 0.02]), read_observations(tmp_path / "d.npz")):
        assert (data.before == clean.before).all() and (data.after == clean.after).all() and np.allclose(data.dt, 0.02)
        assert data.system.diffusion == (("0", "0"), ("0", "0.02"))


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("a,w", "{a},{w}\n", "line 2: a row above the numbers must name"),
        ("t;a;w", "{t};0,5;{w}\n", "line 2, column a: '0,5' is not a number"),
        ("t,a,w", "{t},nan,{w}\n", "line 2, column a"),
        ("t,a,w", "{t},{a}\n", "line 2: there are 2 cells"),
        ("path,t,a,w", "1,{t},{a},{w}\n", "time does not increase"),
        ("t,a,w", "{t},1,{w}\n", "a never changes"),
        ("t,a,w", "{t},1e999,{w}\n", "not finite"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(paths, tmp_path, header, line, message):
    (tmp_path / "d.csv").write_text(table(paths, header, line))
    with pytest.raises(InputError, match=rf"d\.csv: .*{message}"):
        read_observations(tmp_path / "d.csv", 0.1)


def test_bad_arrays(paths, tmp_path):
    np.savez(tmp_path / "d.npz", states=np.array([{}]), dt=1)
    with pytest.raises(InputError, match=r"not an \.npz of numbers"):
        read_observations(tmp_path / "d.npz", 0)
    for arguments, message in [
        ((paths, 0.02, None), "noise must be stated"),
        ((paths, 0.02, [1, 2, 3]), "one for each of the 2 states"),
        ((paths, 0.02, [[1], [1, 2]]), "sigma: a matrix needs rows of equal length"),
        ((paths, 0.02, np.nan), "sigma: nan is not a finite number"),
        ((paths, 0.02, 0, None, [np.inf, 0]), "equilibrium: inf is not a finite number"),
        ((paths, 0.02, 0, None, [[0], [0]]), "equilibrium: give 2 numbers"),
        (([paths[0], paths[1, :5]], 0.02, 0), "in lists of equal length"),
        ((paths + 50, 0.02, 0), "give the equilibrium"),
        ((paths[:1], 0.02, 0), "at least 100"),
        ((paths, [1, 2], 0), "each of the 50 steps"),
    ]:
        with pytest.raises(InputError, match=message):
            from_paths(*arguments)
    with pytest.raises(InputError, match="only a plant's equations"):
        certify_latent(from_paths(paths, 0.02, 0), tmp_path / "c.json", Settings(against="plant"))
