"""The search on each kind of claim, its answers against simulation, and the truth of what it says when it fails."""

import csv
import json
import math
from fractions import Fraction

import numpy as np
import pytest
import sympy

import outward
from onnx_models import Net
from outward.errors import InputError
from outward.formats.system_file import read_system
from outward_trainer.cli.main import main
from outward_trainer.lyapunov import certify_system, from_sympy, write_system
from outward_trainer.lyapunov.search.trials import is_beyond_chance
from outward_trainer.lyapunov.simulation import simulate

SQUARE = {"x": (-1, 1), "y": (-1, 1)}
STABILITY = {"kind": "stability", "alpha": 0.5}


@pytest.fixture
def certify(tmp_path):
    """Each verdict is also that of `check --system` on the system's own file."""

    def run(system, **options):
        (output := tmp_path / "c.json").unlink(missing_ok=True)
        report = certify_system(system, output, **{"jobs": 1, "timeout": 600} | options)
        if not system.networks:
            write_system(system, tmp_path / "system.toml")
            assert outward.check(output, system=tmp_path / "system.toml").verdict == report.verdict
        return report

    return run


def system(drift, claim=STABILITY, region=SQUARE, **others):
    return from_sympy(list(region), drift, region=region, claim=claim, **others)


def box(report, key):
    return np.array(list(report.details[key].values()), float).T


def corners(lo, hi):
    return np.stack(np.meshgrid(*zip(lo, hi, strict=True)), -1).reshape(-1, len(lo))


def within(paths, lo, hi):
    return bool(((lo <= paths) & (paths <= hi)).all())


@pytest.mark.parametrize("given", [{}, {"function": "x**2 + y**2 + x**4/2"}], ids=["quadratic", "quartic"])
def test_paths_respect_the_answers_under_noise_and_a_disturbance(certify, given):
    drift, noise = ["y - x", "-sin(x) - y + wind"], [[0], [0.03]]
    gusty = system(drift, STABILITY | given, diffusion=noise, disturbances={"wind": (-0.1, 0.1)})
    report = certify(gusty)
    assert report.verdict == "holds" and Fraction(report.details["risk_at_most"]["year"]) < Fraction(1, 10**30)
    paths = simulate(gusty, corners(*box(report, "starts")).repeat(50, 0), 20.0, 1000)
    assert within(paths, *box(report, "range_kept")) and (np.diff(box(report, "starts"), axis=0) > 0.7).all()
    sizes = np.array(list(report.details["settles_to_rms"].values()), float)
    seen = np.sqrt(np.square(paths[-200:]).mean((0, 1)))
    assert (seen < sizes).all() and (sizes < 8 * seen).all()


def test_a_spring_of_unknown_stiffness_is_stable_and_one_that_varies_is_not(certify):
    drift, claim = ["y", "-(1 + d)*x - 0.1*y"], {"kind": "stability", "alpha": 0.05}
    report = certify(system(drift, claim, parameters={"d": (-0.5, 0.5)}))
    assert report.verdict == "holds"
    assert certify(system(drift, claim, disturbances={"d": (-0.5, 0.5)}), family="polynomial").verdict == "unproven"


def test_the_equilibrium_is_found_and_named(certify):
    report = certify(system(["2 - x**2", "x - y"], region={"x": (0.5, 3), "y": (0, 3)}))
    assert report.verdict == "holds" and "the search took x* = (1.41421356237" in report.claim


def test_an_equilibrium_in_a_corner_seals_its_faces(certify):
    drift, noise = ["1 - s - 0.4*s*i", "0.4*s*i - i"], [[0], ["0.1*s*i"]]
    report = certify(system(drift, region={"s": (0.1, 1), "i": (0, 0.7)}, diffusion=noise))
    assert report.verdict == "holds" and "the upper face of s, the lower face of i, which no path" in report.claim


def test_rare_exits_reach_a_probability_that_markov_cannot(certify):
    claim = {"kind": "safety", "initial": "19.5 <= T <= 20", "unsafe": "T <= 17 or T >= 23", "horizon": 3600}
    room = system(["(18.5 - T)/5"], claim | {"probability": 0.9999}, {"T": (1, 50)}, diffusion=[[0.1]])
    report = certify(room)
    assert report.verdict == "holds" and float(report.details["risk_at_most"]["horizon"]) <= 1e-4


def test_with_no_noise_safety_is_certain_and_leaving_may_be_allowed(certify):
    claim = {"kind": "safety", "initial": "0.2 <= x <= 0.3", "unsafe": "x <= 0", "horizon": 100, "probability": 1}
    line = {"x": (-1, 1)}
    report = certify(system(["x"], claim | {"leaving": "allowed"}, line), family="polynomial")
    assert report.details["probability_at_least"] == "1"
    report = certify(system(["x"], claim, line))
    assert report.verdict == "unproven" and "this path leaves the region" in report.details["simulation"]


def test_attraction_covers_most_of_the_true_basin(certify):
    """It is the disc of radius 1, which the region cuts to a strip."""
    claim = {"kind": "attraction", "goal": "x**2 + y**2 <= 0.01", "function": "x**2 + y**2"}
    drift = ["x*(x**2 + y**2 - 1)", "y*(x**2 + y**2 - 1)"]
    strip = system(drift, claim, {"x": (-2, 2), "y": (-0.5, 0.5)})
    report, exact = certify(strip), math.pi / 3 + 3**0.5 / 2
    assert report.verdict == "holds" and 0.9 * exact < float(report.details["volume_at_least"]) < exact
    paths = simulate(strip, corners(*box(report, "starts")), 30.0, 600)
    assert within(paths, *box(report, "range_kept")) and np.square(paths[-1]).sum(1).max() < 0.01


def test_a_polynomial_covers_more_of_a_lopsided_basin_than_a_quadratic(certify):
    """The basin is from −1 to 3, of which a quadratic about the equilibrium covers a length of 2."""
    claim = {"kind": "attraction", "goal": "x**2 <= 0.01"}
    report = certify(system(["x*(x + 1)*(x - 3)"], claim, {"x": (-4, 4)}), family="polynomial")
    assert report.verdict == "holds" and 3.6 < float(report.details["volume_at_least"]) < 4


def test_a_volume_in_three_states_is_within_five_percent(certify):
    claim = STABILITY | {"scope": "sublevel", "function": "x**4 + y**4 + z**4"}
    report = certify(system(["-x", "-y", "-z"], claim, SQUARE | {"z": (-1, 1)}))
    exact = 8 * math.gamma(1.25) ** 3 / math.gamma(1.75) * float(report.details["m"]) ** 0.75
    assert 0.95 * exact < float(report.details["volume_at_least"]) < exact


def test_a_function_that_is_not_zero_at_the_equilibrium_gets_constants(certify):
    claim = {"kind": "stability", "alpha": 0.1, "scope": "sublevel", "function": "0.01 + x**2"}
    report = certify(system(["x**3 - x"], claim, {"x": (-2, 2)}))
    assert report.verdict == "holds" and 1.8 < float(report.details["volume_at_least"]) < 2


def test_a_false_safety_claim_gets_a_path_that_fails(certify):
    claim = {"kind": "safety", "initial": "-0.1 <= x <= 0.1", "unsafe": "x >= 0.5", "horizon": 5, "probability": 0.9}
    report = certify(system(["-x"], claim, {"x": (-3, 1)}, diffusion=[[0.5]]), family="polynomial")
    assert report.verdict == "unproven" and "seems to be false" in report.details["search"]
    assert "meets the unsafe set" in report.details["simulation"] and "timeout" not in report.next_step
    assert float(report.details["simulation"].split("(")[-1].rstrip(")")) >= 0.5


@pytest.mark.parametrize(
    ("drift", "ending"),
    [(["y", "-x + (0.25 - x**2)*y/2"], "outside the goal"), (["x", "-y"], "leaves the region")],
    ids=["a limit cycle", "a saddle"],
)
def test_a_false_claim_of_attraction_gets_a_path_that_fails(certify, drift, ending):
    claim, region = {"kind": "attraction", "goal": "x**2 + y**2 <= 0.04"}, dict.fromkeys("xy", (-2, 2))
    report = certify(system(drift, claim, region), family="polynomial")
    assert report.verdict == "unproven" and "no simulated path stays in the goal" in report.details["search"]
    assert ending in report.details["simulation"] and "timeout" not in report.next_step


def test_a_basin_that_is_smaller_than_the_goal_is_not_called_false(certify):
    claim = {"kind": "attraction", "goal": "x**2 <= 0.25"}
    report = certify(system(["x*(10000*x**2 - 1)/(10000*x**2 + 1)"], claim, {"x": (-1, 1)}), family="polynomial")
    assert report.verdict == "unproven" and "simulation" not in report.details


def test_a_flat_function_meets_the_margin_but_does_not_pass_for_a_pull(certify):
    """The origin repels, and paths settle near ±0.8."""
    claim = STABILITY | {"function": "x**100", "margin": 1000}
    report = certify(system(["x*(0.64 - x**2)"], claim, {"x": (-1, 1)}, diffusion=[[0.01]]))
    assert report.verdict == "holds" and float(report.details["settles_to_rms"]["x"]) > 0.8
    assert "flat" in report.details["caution"] and "Caution" in report.summary


@pytest.mark.parametrize(("faces", "least"), [(1, 0.99), (2, 0.7)])
def test_the_volume_of_an_ellipsoid_that_sealed_faces_cut(certify, faces, least):
    """W's cross term makes the quadrant where x and y are positive the smaller one."""
    names, claim = "xyzuv", STABILITY | {"scope": "sublevel", "function": "x**2 + x*y + y**2 + z**2 + u**2 + v**2"}
    region = dict.fromkeys(names, (-1, 1)) | dict.fromkeys(names[:faces], (0, 1))
    report = certify(system([f"-{name}" for name in names], claim, region), timeout=5)
    whole = 8 * math.pi**2 / 15 * float(report.details["m"]) ** 2.5 / 0.75**0.5
    exact = whole / 2 if faces == 1 else whole / 6
    assert least * exact < float(report.details["volume_at_least"]) < exact


def test_a_claim_that_is_only_out_of_reach_is_not_called_false(certify):
    """An exit needs six standard deviations, but no W that ignores time can show that."""
    claim = {"kind": "safety", "initial": "x**2 <= 0.01", "horizon": 2, "probability": 0.9999}
    report = certify(system(["0"], claim, {"x": (-1, 1)}, diffusion=[[0.1]]), family="polynomial")
    assert report.verdict == "unproven" and "false" not in str(report.details) + report.next_step


def test_more_boxes_are_advised_only_where_they_help(certify):
    wavy = system(["-x + sin(9*y)*cos(9*y)*x", "-y"], STABILITY | {"function": "x**2 + tanh(y)**2"})
    report = certify(wavy, max_boxes=1)
    assert report.verdict == "unproven" and report.next_step == "allow more --max-boxes"
    report = certify(system(["x", "-y"]), family="polynomial")
    assert "allow" not in report.next_step and "grows at the rate 1" in report.details["hint"]


def test_an_equation_that_jumps_is_refused_and_one_that_does_not_is_proved(certify, tmp_path):
    net = Net(x=[1, 1])
    net.add("Sign", "x")
    networks = {"u": net.save(tmp_path / "u.onnx")}
    assert certify(system(["-x*u(x + 2)", "-y"], networks=networks)).verdict == "holds"
    report = certify(system(["-x - u(x)", "-y"], networks=networks))
    assert report.verdict == "unproven" and "continuous" in report.reason and report.certified == 0
    assert report.next_step.startswith("mend the formula")


@pytest.mark.parametrize("ends", [("-1e-200", "1e-200"), ("-1e200", "1e200"), ("1e12", "1e12 + 0.01")])
def test_a_region_beyond_the_floats_is_a_clear_error(certify, ends):
    with pytest.raises(InputError, match=r"region\.x: the search needs a width"):
        certify(system(["-x"], region={"x": ends}))


def test_the_command_gives_the_answers_as_json(tmp_path, capsys):
    write_system(system(["-x", "-y"], diffusion=[[0.01], [0]]), tmp_path / "s.toml")
    assert main(["lyapunov", str(tmp_path / "s.toml"), "-o", str(tmp_path / "c.json"), "--jobs", "1", "--json"]) == 0
    details = json.loads(capsys.readouterr().out)["details"]
    assert list(details)[:4] == ["starts", "range_kept", "risk_at_most", "settles_to_rms"]
    assert list(details["risk_at_most"]) == ["minute", "hour", "year"]


SLOW = ("barrier_discs.toml", "van_published.toml")  # benchmarks/systems.py has these


def test_the_plants_hold_with_their_volumes_and_no_false_one_does(shared, tmp_path):
    for case in csv.DictReader((shared / "plants" / "expected.csv").read_text().splitlines()):
        ours = case["needs"] in ("basics", "rare", "disturbance", "attraction") and case["system"] not in SLOW
        if not ours or case["expected"] == "goal":
            continue
        plant, false = read_system(shared / "plants" / case["system"]), case["expected"] == "false"
        family = "polynomial" if false and not plant.claim.function else "auto"  # training would only take longer
        report = certify_system(plant, tmp_path / f"{case['system']}.json", jobs=1, timeout=600, family=family)
        assert report.verdict in (("unproven", "violated") if false else ("holds",)), case
        assert float(report.details.get("volume_at_least", 0)) >= float(case["volume"] or 0), case


def test_a_family_with_nothing_to_offer_is_named_as_the_cause(certify):
    names = [f"x{i}" for i in range(16)]
    report = certify(system([f"-{x}" for x in names], region=dict.fromkeys(names, (-1, 1))), family="polynomial")
    assert "the polynomial family had no W" in report.details["search"]
    assert report.next_step.startswith("leave out --family")


def test_failures_must_be_beyond_chance_to_call_a_claim_false():
    assert is_beyond_chance(1000, 1000, 0.98) and is_beyond_chance(1, 1000, 0.0) and is_beyond_chance(32, 32, 1.0)
    assert not is_beyond_chance(32, 32, 0.9)  # which a true claim allows 3% of the time
    assert not is_beyond_chance(110, 1000, 0.1) and not is_beyond_chance(0, 1000, 0.0)


def test_a_lone_formula_and_an_array_are_understood():
    given = system(-sympy.Symbol("k") * sympy.Symbol("x"), region={"x": (-1, 1)}, parameters={"k": np.array([1, 2])})
    assert given == system(["-k*x"], region={"x": (-1, 1)}, parameters={"k": (1, 2)})


def test_a_number_that_is_not_finite_is_named_with_its_place():
    with pytest.raises(InputError, match="region: x: inf is not a finite number"):
        system(["-x"], region={"x": (0, math.inf)})


@pytest.mark.parametrize(
    ("starts", "duration", "steps", "message"),
    [
        ([[0, 0], [0]], 1, 5, "in lists of equal length"),
        (np.zeros((2, 2, 2)), 1, 5, "each of 2 finite numbers"),
        (np.zeros((0, 2)), 1, 5, "give one or more"),
        ([[math.nan, 0]], 1, 5, "each of 2 finite numbers"),
        ([[0, 0]], math.inf, 5, "duration must be"),
        ([[0, 0]], 1, 2.5, "steps must be"),
    ],
)
def test_a_mistake_in_a_simulation_is_explained(starts, duration, steps, message):
    with pytest.raises(InputError, match=message):
        simulate(system(["-x", "-y"]), starts, duration, steps)
