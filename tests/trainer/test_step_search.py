"""The search in discrete time: each way to handle the noise, and what simulation says of the result."""

import json

import pytest

import outward
from outward.errors import InputError
from outward_trainer import certify_system
from outward_trainer.cli.main import main
from outward_trainer.lyapunov import from_sympy, write_system
from outward_trainer.lyapunov.simulation import simulate

NORMAL = {"v": {"normal": [0, 0.03]}}
STABLE = {"kind": "stability", "alpha": 0.1}
SAFE = {"kind": "safety", "initial": "-0.1 <= x <= 0.1", "horizon": 20, "probability": 0.999}
REACH = {"kind": "reach-avoid", "initial": "0.5 <= x <= 0.6", "goal": "-0.2 <= x <= 0.2", "probability": 0.999}


def line(step, claim, noise=NORMAL, region=(-1, 1), **keys):
    return from_sympy(["x"], step=[step], noise=noise, region={"x": region}, claim=claim, **keys)


def certified(system, folder, **options):
    report = certify_system(system, folder / "c.json", jobs=1, timeout=60, **options)
    return report, json.loads((folder / "c.json").read_text())["claim"]["witness"]


@pytest.mark.parametrize(
    ("system", "key"),
    [
        (line("0.7*x + v", SAFE), "rare"),
        (line("0.7*x + v", REACH), "theta"),
        (line("x + v/3", {**SAFE, "function": "x**2"}), "theta"),
        (line("x + v", SAFE), "growth_rate"),
        (line("0.7*x + tanh(v)", {**SAFE, "probability": 0.999999999}), "pathwise"),
        (line("0.7*x + tanh(v)", STABLE), "invariant"),
        (line("0.7*x*exp(5*v)", STABLE), "moment"),
        (line("0.7*x + v", {**STABLE, "function": "x**2*(1 - x**2/8) + 0.001"}), "landing"),
        (line("0.8*x*(1 - x)*(1 + v)", STABLE, {"v": {"uniform": [-0.2, 0.2]}}, (0, 0.9)), "sealed"),
        (line("0.7*x + v + d", STABLE, disturbances={"d": (-0.02, 0.02)}), "m"),
        (line("k*x - x**3/4", {"kind": "attraction", "goal": "x**2 <= 0.01"}, None, parameters={"k": (0.5, 0.7)}), "b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_search_finds_the_witness_that_each_system_needs(system, key, tmp_path):
    report, witness = certified(system, tmp_path, max_boxes=2000)
    assert report.verdict == "holds" and key in witness


def test_many_states_need_no_splitting(tmp_path):
    states = [f"x{i}" for i in range(8)]
    step = [f"0.6*{x} + 0.2*sin({states[i - 1]}) + v{i}*(0.2 + {x})" for i, x in enumerate(states)]
    noise = {f"v{i}": {"normal": [0, 0.01]} for i in range(8)}
    system = from_sympy(states, step=step, noise=noise, region=dict.fromkeys(states, (-1, 1)), claim=STABLE)
    report, _ = certified(system, tmp_path, max_boxes=50)
    assert report.verdict == "holds" and float(report.details["risk_at_most"]["million_steps"]) < 1e-6


def test_simulated_paths_fail_no_more_often_than_is_proved(tmp_path):
    system = line("0.8*x + v", {**SAFE, "probability": 0.5}, {"v": {"exponential": 12}}, (-1, 1.2))
    risk = 1 - float(certified(system, tmp_path)[0].details["probability_at_least"])
    paths = simulate(system, [[0.1]] * 40_000, steps=20)
    assert 0 < (paths > 1.2).any(0).mean() <= risk
    assert paths[1].mean() == pytest.approx(0.08 + 1 / 12, abs=2e-3)


def test_a_false_claim_is_shown_by_a_path(tmp_path):
    leap = line("2 + x/100", {**SAFE, "function": "sin(pi*x/2)**2"}, None)
    report, _ = certified(leap, tmp_path)
    assert report.verdict == "unproven" and "t = 1: (" in report.details["simulation"]


def test_the_users_file_binds_the_step_and_the_noise(tmp_path):
    certified(own := line("0.7*x + v", SAFE), tmp_path)
    others = {"step": line("0.9*x + v", SAFE), "noise": line("0.7*x + v", SAFE, {"v": {"uniform": [0, 0.03]}})}
    for key, system in {"": own, **others}.items():
        write_system(system, tmp_path / "s.toml")
        report = outward.check(tmp_path / "c.json", system=tmp_path / "s.toml")
        assert report.verdict == ("error" if key else "holds")
        assert not key or f"they differ in {key}" in report.reason


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(InputError, match="argument of sqrt must be nonnegative for every value of the noise v"):
        certified(line("x*sqrt(1 + v)/2", STABLE), tmp_path)
    with pytest.raises(InputError, match="the exponential family is for"):
        certified(line("x/2 + v", STABLE), tmp_path, family="exponential")
    with pytest.raises(InputError, match="give the number of steps alone"):
        simulate(line("x/2 + v", STABLE), [[0]], 2.5, 10)
    (tmp_path / "s.toml").write_text('states = ["x"]\ndrift = ["-x"]\nstep = ["x"]')
    with pytest.raises(InputError, match="not both"):
        certify_system(tmp_path / "s.toml", tmp_path / "c.json")


@pytest.mark.parametrize("name", ["room_steps", "false_leap"])
def test_the_published_cases(shared, name, tmp_path):
    report = certify_system(shared / "plants" / f"{name}.toml", tmp_path / "c.json", jobs=1, timeout=120)
    assert report.verdict == ("unproven" if "false" in name else "holds")


def test_the_command_takes_the_exponential_family(tmp_path):
    write_system(line("0.7*x + v", SAFE), tmp_path / "s.toml")
    arguments = [str(tmp_path / "s.toml"), "--family", "exponential", "-o", str(tmp_path / "c.json"), "--jobs", "1"]
    assert main(["lyapunov", *arguments]) == 0
    assert json.loads((tmp_path / "c.json").read_text())["provenance"]["family"] == "exponential"


def test_a_family_that_cannot_serve_is_refused_at_once(tmp_path):
    states, region = list("xyzw"), dict.fromkeys("xyzw", (-1, 1))
    system = from_sympy(states, step=[f"{x}/2 + v" for x in states], noise=NORMAL, region=region, claim=SAFE)
    for family, message in {"exponential": "in up to 3 states", "energy": "in discrete time, the families are"}.items():
        with pytest.raises(InputError, match=message):
            certified(system, tmp_path, family=family)
