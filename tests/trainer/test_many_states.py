"""Systems that splitting cannot reach: energies, ellipsoids and Gram matrices, each closed by sums of squares."""

import csv
import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy

from onnx_models import Net
from outward.certificate.document import parse_certificate
from outward.claims.systems.system import Aim
from outward_trainer.lyapunov import arm, certify_system, from_sympy
from outward_trainer.lyapunov.families.energy import energy_candidates


@pytest.fixture
def certify(tmp_path):
    def run(system, **options):
        (tmp_path / "c.json").unlink(missing_ok=True)
        return certify_system(system, tmp_path / "c.json", **{"jobs": 1, "timeout": 200, "max_boxes": 0} | options)

    return run


def ring(count, noise=0.01):
    """Generators on a ring, each also tied to a bus."""
    angles, rates = [f"d{i}" for i in range(count)], [f"w{i}" for i in range(count)]
    forces = [
        f"-w{i}/2 - {1 + i / 10}*sin(d{i}) - 0.8*sin(d{i} - {angles[i - 1]}) - 0.8*sin(d{i} - d{(i + 1) % count})"
        for i in range(count)
    ]
    return from_sympy(
        angles + rates,
        rates + forces,
        diffusion=np.vstack([np.zeros((count, count)), noise * np.eye(count)]),
        region=dict.fromkeys(angles, (-1.2, 1.2)) | dict.fromkeys(rates, (-3, 3)),
        claim={"kind": "stability", "alpha": 0.1, "scope": "sublevel"},
    )


def disguised(system, seed):
    """In the states y = scale·x + shift, in another order. Also the factor by which that multiplies a volume."""
    random, count = np.random.default_rng(seed), len(system.states)
    order = random.permutation(count)
    scales = [Fraction(each) for each in random.choice(["1/1000", "1/8", "1", "573/10", "2500"], count)]
    shifts = [scale * int(k) for scale, k in zip(scales, random.integers(-30, 30, count), strict=True)]
    olds = {name: f"(({name} - ({b}))/({a}))" for name, a, b in zip(system.states, scales, shifts, strict=True)}

    def renamed(text):
        return re.sub(r"[a-z]\w*", lambda name: olds.get(name[0], name[0]), text)

    def moved(i, text):
        return str(scales[i] * Fraction(text) + shifts[i])

    weights = [1] * count if system.mass else scales  # a mass matrix takes the scales in its columns
    changed = replace(
        system,
        states=tuple(system.states[i] for i in order),
        drift=tuple(f"({weights[i]})*({renamed(system.drift[i])})" for i in order),
        diffusion=tuple(tuple(f"({scales[i]})*({renamed(g)})" for g in system.diffusion[i]) for i in order),
        mass=system.mass
        and tuple(tuple(f"({renamed(system.mass[i][j])})/({scales[j]})" for j in order) for i in order),
        region={name: tuple(moved(i, end) for end in system.region[name]) for i, name in enumerate(system.states)},
        equilibrium=tuple(moved(i, (system.equilibrium or "0" * count)[i]) for i in order),
    )
    return changed, float(np.prod(scales))


def figure(report, name):
    assert report.verdict == "holds", (report.reason, report.details)
    return float(report.details[name])


@pytest.mark.parametrize("seed", range(2))
def test_origin_units_and_order_do_not_change_an_ellipsoid(certify, seed):
    other, factor = disguised(ring(3), seed)
    volume = figure(certify(ring(3)), "volume_at_least")
    assert volume > 10 and figure(certify(other), "volume_at_least") / factor == pytest.approx(volume, rel=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_origin_units_and_order_do_not_change_an_energy(certify, seed):
    system = arm(4, gravity=9.81, pose=[0.3, -0.5, 0.2, 0.4], alpha=1)
    plain, other = certify(system), certify(disguised(system, seed)[0])
    assert figure(other, "ratio_at_least") == pytest.approx(figure(plain, "ratio_at_least"), rel=0.01)
    assert plain.details["family"] == other.details["family"] == "energy"


def test_an_arm_that_turns_about_two_axes(certify):
    """Its mass matrix is not that of a planar chain, and it sags under its weight."""
    states = sympy.symbols("a b c u v w")
    q, speeds = sympy.Matrix(states[:3]), sympy.Matrix(states[3:])
    elbow = sympy.Matrix([sympy.cos(q[1]), sympy.sin(q[1])]) / 2
    hand = elbow + sympy.Matrix([sympy.cos(q[1] + q[2]), sympy.sin(q[1] + q[2])]) / 2
    mass = sympy.diag(sympy.Rational(1, 10) + elbow[0] ** 2 + hand[0] ** 2, 0, 0)
    mass += elbow.jacobian(q).T * elbow.jacobian(q) + hand.jacobian(q).T * hand.jacobian(q)
    weight = 10 * (elbow + hand)[1:2, :].jacobian(q).T
    inertial = (speeds.T * mass * speeds / 2).jacobian(q).T - (mass * speeds).jacobian(q) * speeds
    system = from_sympy(
        states,
        [*speeds, *(inertial - weight + weight.subs(dict.fromkeys(q, 0)) - 40 * q - 8 * speeds)],
        mass=sympy.diag(sympy.eye(3), mass),
        diffusion=np.vstack([np.zeros((3, 3)), 0.05 * np.eye(3)]),
        region=dict.fromkeys(q, (-0.6, 0.6)) | dict.fromkeys(speeds, (-30, 30)),
        claim={"kind": "stability", "alpha": 0.2},
    )
    assert figure(certify(system, family="energy"), "ratio_at_least") > 100


def test_actuator_noise_at_twelve_states_with_rare_exits(certify):
    report = certify(arm(6, "actuator"))
    assert figure(report, "ratio_at_least") >= 10 and float(report.details["risk_at_most"]["year"]) < 1e-100


def test_actuator_noise_on_two_links_costs_little_more_than_its_floor(certify):
    report = certify(arm(2, "actuator"))
    assert figure(report, "c") < 1.5 * float(report.details["noise_floor"][1])


def test_an_energy_in_two_states_keeps_its_own_level_on_the_boundary(certify):
    """At θ = 1 the potential is 9.81·(1 − cos 1) = 4.51, and the best quadratic under it gives less."""
    region, claim = {"x": (-1, 1), "v": (-4, 4)}, {"kind": "stability", "alpha": 0.3}
    system = from_sympy(["x", "v"], ["v", "-9.81*sin(x) - v"], diffusion=[[0], [0.05]], region=region, claim=claim)
    report = certify(system, max_boxes=1000)
    assert report.details["family"] == "energy" and figure(report, "m") > 4.5


def test_an_arm_with_no_noise_is_attracted(certify):
    assert figure(certify(replace(arm(4, gravity=9.81), diffusion=None)), "c") == 0


def test_an_energy_on_a_level_set_of_a_region_that_is_too_large(certify, tmp_path):
    system = arm(5, gravity=9.81, scope="sublevel", alpha=0.5)
    system = replace(system, region=system.region | {f"theta{i}": ("-3", "3") for i in range(1, 6)})
    assert figure(certify(system, family="energy"), "ratio_at_least") > 100
    proofs = parse_certificate((tmp_path / "c.json").read_text()).proofs
    assert len(proofs[1].values) == 20  # the sides of a box that holds the level set


def test_a_stable_linearisation_gives_a_region_in_many_states(certify):
    names, count = [f"x{i}" for i in range(36)], 36
    drift = [f"({names[(i + 1) % count]} - {names[i - 2]})*{names[i - 1]} - x{i} + 0.5" for i in range(count)]
    claim, region = {"kind": "stability", "alpha": 0.1, "scope": "sublevel"}, dict.fromkeys(names, (-1, 2))
    lorenz = from_sympy(
        names, drift, equilibrium=[0.5] * count, diffusion=1e-3 * np.eye(count), region=region, claim=claim
    )
    report = certify(lorenz)
    assert figure(report, "ratio_at_least") >= 10 and Fraction(report.details["volume_at_least"]) > 0
    assert float(report.details["risk_at_most"]["year"]) < 1e-20


def test_too_many_terms_to_lift_still_give_a_region(certify, monkeypatch):
    lifted = figure(certify(ring(3), family="quadratic"), "volume_at_least")
    monkeypatch.setattr("outward_trainer.lyapunov.families.ellipsoid.MOST_MEMBERS", 3)
    assert lifted / 1000 < figure(certify(ring(3), family="quadratic"), "volume_at_least") < lifted


def test_a_rate_just_below_that_of_the_linearisation(certify):
    names = [f"x{i}" for i in range(6)]
    drift = [f"-x{i} + {f'x{i + 1}' if i < 5 else 0}/50 + sin({names[i - 1]})*{names[i - 2]}" for i in range(6)]
    claim = {"kind": "stability", "alpha": 1.98, "scope": "sublevel"}
    assert figure(certify(from_sympy(names, drift, region=dict.fromkeys(names, (-1, 1)), claim=claim)), "c") == 0


@pytest.mark.parametrize(("coupling", "holds"), [(0.9, True), (1.2, False)])
def test_a_given_quartic_in_five_states(certify, coupling, holds):
    names = [f"x{i}" for i in range(5)]
    drift = [f"-x{i} - x{i}**3 + {coupling}*{names[i - 1]}**3 + {names[i - 2]}/2" for i in range(5)]
    function = " + ".join(f"{x}**2 + {x}**4" for x in names) + " - x0**2*x1**2/10"
    claim, region = {"kind": "stability", "alpha": 0.1, "function": function}, dict.fromkeys(names, (-3, 3))
    assert bool(certify(from_sympy(names, drift, diffusion=0.01 * np.eye(5), region=region, claim=claim))) == holds


def test_the_plants_that_need_scale(shared, certify):
    cases = csv.DictReader((shared / "plants" / "expected.csv").read_text().splitlines())
    for case in (case for case in cases if case["needs"] == "scale"):
        report = certify(shared / "plants" / case["system"])
        assert report.verdict == "holds", case
        assert not case["volume"] or figure(report, "volume_at_least") >= float(case["volume"]), case


@pytest.mark.parametrize("noise", ["state", "actuator"])
@pytest.mark.parametrize("links", [2, 3, 4, 5])
def test_an_energy_proves_each_short_arm(tmp_path, links, noise):
    assert certify_system(arm(links, noise), tmp_path / "c.json", family="energy", jobs=1)


def test_noise_that_grows_with_the_state_gets_rare_exits(certify):
    """Six species in competition. Markov's inequality alone gives no risk below a half."""
    states = [f"x{i}" for i in range(6)]
    drift = [f"{x}*(1.5 - {x} - 0.3*{states[i - 1]} - 0.2*{states[i - 2]})" for i, x in enumerate(states)]
    noise = [[f"0.02*{x}" if x == y else 0 for y in states] for x in states]
    claim = {"kind": "stability", "alpha": 0.2, "scope": "sublevel"}
    species = from_sympy(states, drift, diffusion=noise, region=dict.fromkeys(states, (0.1, 3)), claim=claim)
    for system in (species, arm(2, "state")):
        assert float(certify(system).details["risk_at_most"]["year"]) < 0.01


def test_a_disturbance_for_which_the_first_ellipsoid_has_no_room(certify):
    """A planar quadrotor under LQR, in a wind."""
    thrust = "(9.81 - 2.91*z - 3.78*vz)"
    drift = ["vx", "vz", "om", f"wind - {thrust}*sin(th)", f"{thrust}*cos(th) - 9.81"]
    drift.append("92.3*x - 563*th + 140.7*vx - 98.2*om")
    region = {"x": (-1, 1), "z": (-1, 1), "th": (-1, 1), "vx": (-3, 3), "vz": (-3, 3), "om": (-8, 8)}
    claim, wind = {"kind": "stability", "alpha": 0.3, "scope": "sublevel"}, {"wind": (-0.05, 0.05)}
    report = certify(from_sympy(list(region), drift, region=region, claim=claim, disturbances=wind), family="quadratic")
    assert figure(report, "volume_at_least") > 10


@pytest.mark.parametrize(
    "system", [arm(3, rate=6), replace(arm(3, rate=6), diffusion=None), ring(7)], ids=["arm", "no noise", "grid"]
)
def test_safety_in_many_states_needs_no_splitting(certify, system):
    initial = " and ".join(f"-0.02 <= {name} <= 0.02" for name in system.states)
    unsafe = None if system.mass else "w0 >= 1"
    claim = Aim("safety", initial=initial, unsafe=unsafe, horizon=Fraction(3600), probability=Fraction(999, 1000))
    assert figure(certify(replace(system, claim=claim)), "probability_at_least") >= 0.999


def test_attraction_in_many_states_needs_no_splitting(certify):
    grid = replace(ring(3), diffusion=None)
    goal = " + ".join(f"{name}**2" for name in grid.states) + " <= 0.01"
    attracted = figure(certify(replace(grid, claim=Aim("attraction", goal=goal))), "volume_at_least")
    assert attracted > 0.9 * figure(certify(grid), "volume_at_least")


@pytest.mark.parametrize("activation", ["Elu", "HardSwish"])
def test_a_controller_with_kinks_in_many_states(certify, tmp_path, activation):
    net, states = Net(x=[1, 6]), [f"x{i}" for i in range(6)]
    net.add(activation, net.add("MatMul", "x", np.random.default_rng(0).normal(size=(6, 6)) / 4))
    drift = [f"-2*{x} + u({', '.join(states)})[{i}]" for i, x in enumerate(states)]
    claim = {"kind": "stability", "alpha": 0.5, "scope": "sublevel"}
    region, networks = dict.fromkeys(states, (-1, 1)), {"u": net.save(tmp_path / "u.onnx")}
    report = certify(from_sympy(states, drift, region=region, claim=claim, networks=networks))
    assert figure(report, "volume_at_least") > 4


def test_an_energy_is_written_without_factors_of_one_or_terms_of_zero():
    region, claim = {"x": (-1, 1), "v": (-4, 4)}, {"kind": "stability", "alpha": 0.3}
    system = from_sympy(["x", "v"], ["v", "-9.81*sin(x) - v"], region=region, claim=claim)
    function = next(energy_candidates(system)).witness.function
    assert re.fullmatch(r"\(v/2 \+ [\d.]+\*x\)\*v \+ x\*\([\d.]+\*x\) \+ \(-9\.81\)\*\(cos\(x\) - 1\.0\)", function)
