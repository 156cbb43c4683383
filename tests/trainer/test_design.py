"""Designing a controller: the claims that it meets, the file that it writes, and what it says when it fails."""

import json
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import outward
from onnx_models import lowered, mlp
from outward.certificate.document import canonical, parse_certificate
from outward.errors import InputError
from outward.formats.onnx_file import read_model
from outward.formats.system_file import read_system
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Role
from outward_trainer import certify_system
from outward_trainer.design import export_controller, search
from outward_trainer.design.controllers import controller_beside, float32_inside, write_controller
from outward_trainer.design.forecast import forecast
from outward_trainer.design.joint import trainer_for
from outward_trainer.design.linear import linearisations, regulators
from outward_trainer.design.networks import NeuralFunction
from outward_trainer.design.open_loop import OpenLoop
from outward_trainer.lyapunov import from_sympy
from outward_trainer.lyapunov.simulation import simulate
from outward_trainer.lyapunov.trained.generator import ito
from outward_trainer.prover.bounders.two_passes import TwoPassBounder
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import start_search
from outward_trainer.prover.evaluator import Evaluator

PENDULUM = 'states = ["a", "r"]\ndrift = ["r", "9.81*sin(a) - 0.15*r + u"]\n'
PENDULUM_BOX = "[region]\na = [-1, 1]\nr = [-2, 2]\n"
LINE = 'states = ["x"]\ndrift = ["x + u"]\n[controls]\nu = [-2, 2]\n[region]\nx = [-1, 1]\n'
STABLE = '[claim]\nkind = "stability"\nalpha = 0.1\n'
NEAR = '"a**2 + r**2 <= 0.04"'
PLANTS = {
    "a set-point that needs a control, with limits that float32 lacks": """
        states = ["h", "k"]
        drift = ["q - 0.5*sqrt(h)", "0.5*sqrt(h) - 0.4*sqrt(k)"]
        diffusion = [[0.01], [0]]
        equilibrium = [1.44, 2.25]
        controls = {q = [0.1, 1.2]}
        region = {h = [0.5, 2.5], k = [1.5, 3]}
    """
    + STABLE,
    "a set-point for the search to choose": """
        states = ["h"]
        drift = ["q - 0.5*sqrt(h)"]
        controls = {q = [0, 1.2]}
        region = {h = [0.5, 2.5]}
    """
    + STABLE,
    "two controls out of order, a mass matrix, a parameter and a disturbance": """
        states = ["x", "y"]
        drift = ["p*x + z + d", "x + a - 1"]
        mass = [[2, 0.5], [0.5, 1]]
        controls = {z = [-5, 5], a = [-2, 4]}
        parameters = {p = [0.5, 1]}
        disturbances = {d = [-0.05, 0.05]}
        region = {x = [-1, 1], y = [-1, 1]}
        claim = {kind = "safety", initial = "x**2 + y**2 <= 0.1", horizon = 100}
    """,
    "reach-avoid": LINE + '[claim]\nkind = "reach-avoid"\ninitial = "0.5 <= x <= 0.6"\ngoal = "x**2 <= 0.01"\n',
    "steps": """
        states = ["T"]
        step = ["T + 0.1*(15 - T) + 0.2*u*(55 - T) + v"]
        noise = {v = {normal = [0, 0.1]}}
        controls = {u = [0, 1]}
        region = {T = [17, 25]}
        claim = {kind = "safety", initial = "20 <= T <= 22", horizon = 1000, probability = 0.999}
    """,
    "sampled, through a held formula": PENDULUM.replace("+ u", "+ push")
    + f'[controls]\nu = [-3, 3]\n[sampled]\nperiod = 0.02\npush = "2*u"\n{PENDULUM_BOX}'
    + f'[claim]\nkind = "safety"\ninitial = {NEAR}\nhorizon = 10\n',
    "a Stratonovich noise that reads the control": 'diffusion = [["0.1*u"]]\ncalculus = "stratonovich"\n'
    + LINE
    + STABLE,
    "a control that multiplies the state": LINE.replace("x + u", "x*(1 + u)") + STABLE,
    "a given W": LINE + STABLE + 'function = "x**2"\n',
}


def designed(tmp_path, text, **options):
    (tmp_path / "plant.toml").write_text(text)
    return certify_system(tmp_path / "plant.toml", tmp_path / "c.json", **{"jobs": 1, "timeout": 900} | options)


def assert_deployable(tmp_path):
    """The file is the network that is proved, and onnxruntime computes it, within the limits even far outside."""
    assert outward.check(tmp_path / "c.json", system=tmp_path / "plant.toml", model=tmp_path / "c.onnx")
    onnx.checker.check_model(tmp_path / "c.onnx", full_check=True)
    dynamics = parse_certificate((tmp_path / "c.json").read_text()).claim.theorem.dynamics
    box, count = dynamics.box[0], len(dynamics.system.states)
    fractions = np.random.default_rng(0).uniform([[[0]], [[-50]]], [[[1]], [[50]]], (2, 200, len(box.lo)))
    points = (box.lo + fractions.reshape(400, -1) * (box.hi - box.lo)).astype(np.float32)
    (found,) = onnxruntime.InferenceSession(tmp_path / "c.onnx").run(None, {"states": points[:, :count].copy()})
    proved = Evaluator(dynamics.graph.concat(list(dynamics.controls.values())))(points.astype(float))
    assert found[:200] == pytest.approx(proved[:200], abs=1e-3)
    for control, values in zip(dynamics.system.controls, found.T.tolist(), strict=True):
        assert Fraction(control.lower) <= min(values) and max(values) <= Fraction(control.upper)


@pytest.mark.parametrize("name", PLANTS)
def test_a_regulator_is_enough(name, tmp_path):
    report = designed(tmp_path, PLANTS[name])
    assert (report.verdict, report.details["feedback"]) == ("holds", "linear")
    assert report.details["controller"] == str(tmp_path / "c.onnx")
    assert_deployable(tmp_path)


def test_a_trained_pair_reaches_further_than_an_ellipsoid(tmp_path, monkeypatch):
    """Just the starts below 0.5 can be brought back. An interval about 0 holds at most 1 of that 1.4."""
    monkeypatch.setitem(search.STEPS, 1, 300)
    text = 'states = ["x"]\ndrift = ["3*x**2 + x*u + u"]\n[controls]\nu = [-0.5, 9]\n[region]\nx = [-0.9, 1]\n'
    report = designed(tmp_path, text + '[claim]\nkind = "attraction"\ngoal = "x**2 <= 0.0025"\n')
    assert (report.verdict, report.details["feedback"], report.details["family"]) == ("holds", "neural", "neural")
    assert 1.1 < float(report.details["volume_at_least"]) < 1.4
    assert_deployable(tmp_path)
    low, high = map(float, report.details["starts"]["x"])
    paths = simulate(tmp_path / "plant.toml", [[low], [high]], 30, 1500, controller=tmp_path / "c.onnx")
    assert np.abs(paths[-1]).max() <= 0.05


def test_on_a_line_of_equilibria_the_set_point_stays_in_the_goal():
    claim, square = {"kind": "attraction", "goal": "x**2 + y**2 <= 0.01"}, dict.fromkeys("xy", (-1, 1))
    plant = OpenLoop(from_sympy("xy", ["y", "-x - y + u"], controls={"u": (-1, 1)}, region=square, claim=claim))
    (rest,) = plant.set_points
    assert np.abs(rest.centre).max() < 0.02 and rest.controls == pytest.approx(rest.centre[0], abs=1e-9)


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "plant.toml"
    path.write_text(f"{PENDULUM}equilibrium = [0.2, 0]\n[controls]\nu = [-9, 7]\n{PENDULUM_BOX}{STABLE}")
    torch.manual_seed(0)
    plant = OpenLoop(read_system(path))
    conditions = trainer_for(plant, regulators(linearisations(plant), Budget(0))[0], neural=True).conditions
    with torch.no_grad():
        for bent in (conditions.function.root, conditions.feedback.steering):
            bent.last.mul_(30)
    return conditions


def test_the_networks_that_are_exported_are_those_that_are_trained(untrained):
    z, plant = torch.rand(50, 2) - 0.5, untrained.plant
    offsets = z.double().numpy() * plant.reach
    controls = Evaluator(lowered(untrained.feedback.model()))(offsets + [0.2, 0])
    assert controls == pytest.approx(untrained.feedback(z).detach().numpy(), abs=1e-4)
    roots = Evaluator(lowered(untrained.function.model(4.0)))(offsets)
    assert np.square(roots).sum(1) == pytest.approx(4 * untrained.function(z).detach().numpy(), rel=1e-4)
    assert untrained.feedback(0 * z[:1]).item() == pytest.approx(-9.81 * np.sin(0.2), abs=1e-5)


def test_the_forward_generator_is_that_of_autograd(untrained):
    function: NeuralFunction = untrained.function
    z, drift, noise = torch.randn(20, 2), torch.randn(20, 2), torch.randn(20, 3, 2)
    expected = ito(function, z, drift, noise)
    for found, wanted in zip(function.action(z, drift, noise, None), expected, strict=False):
        torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)
    in_a_short_period = function.action(z, drift, noise, 1e-3).generator
    torch.testing.assert_close(in_a_short_period, expected.generator, rtol=0.05, atol=0.5)


def test_a_forecast_of_a_small_proof_is_exact(untrained):
    from outward.kernel.arithmetic.interval import Interval
    from outward.kernel.proof.obligation import Obligation

    output = lowered(untrained.function.model())
    gap = output.graph.total([each**2 for each in output.graph.elements(output)]) + Fraction(1, 1000)
    box = Interval(-np.ones((1, 2)), np.ones((1, 2)))
    bounder = TwoPassBounder(Space(Obligation.of("", box, [[(gap, False)]], Role.NONNEGATIVE)))
    whole = start_search(bounder, lambda _: None).run(Budget(60))
    assert whole.proved and forecast(bounder, Budget(60)).cells == whole.examined > 1


@pytest.mark.parametrize(
    ("drift", "hint"),
    [
        ('["x + u", "0.5*y"]', "a mode in y that no control moves, and it grows at the rate 0.5"),
        ('["x + u", "-0.01*y"]', "it decays at a rate of only 0.01; lower alpha"),
        ('["3 + u", "-y"]', "found no controls within the limits that hold the plant at rest at (0, 0)"),
    ],
)
def test_an_obstacle_is_named_and_no_controller_is_written(drift, hint, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "HOPELESS_SECONDS", 0.5)
    monkeypatch.setattr(search, "MOST_STATES_TO_TRAIN", 0)
    text = f'states = ["x", "y"]\ndrift = {drift}\n[controls]\nu = [-2, 2]\n[region]\nx = [-1, 1]\ny = [-1, 1]\n'
    report = designed(tmp_path, text + STABLE + "margin = 1000\n")
    assert report.verdict == "unproven" and hint in report.details["hint"]
    assert not (tmp_path / "c.onnx").exists()


def test_a_failure_under_one_controller_refutes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MOST_STATES_TO_TRAIN", 0)
    report = designed(tmp_path, LINE.replace("[-2, 2]", "[-0.5, 0.5]") + STABLE + 'function = "x**2"\n')
    assert report.verdict == "unproven" and "Another controller may do better" in report.details["search"]
    assert report.next_step.startswith("widen the limits")
    assert "counterexample" not in json.loads((tmp_path / "c.json").read_text())


def test_only_an_unchanged_design_is_replaced(tmp_path):
    file = tmp_path / "c.onnx"
    own = mlp([1, 1]).save(file).read_bytes()
    with pytest.raises(InputError, match="is not an unchanged controller that Outward wrote"):
        designed(tmp_path, LINE + STABLE)
    assert file.read_bytes() == own and not (tmp_path / "c.json").exists()

    file.unlink()
    assert designed(tmp_path, LINE + STABLE) and designed(tmp_path, LINE.replace("x + u", "x - u") + STABLE)
    assert_deployable(tmp_path)
    with pytest.raises(InputError, match=r"\[networks\] hold this controller"):
        designed(tmp_path, LINE + '[networks]\ninner = "c.onnx"\n' + STABLE)
    edited = onnx.load(file)
    edited.graph.name = "mine"
    onnx.save(edited, file)
    with pytest.raises(InputError, match="is not an unchanged controller"):
        export_controller(tmp_path / "c.json", file)
    with pytest.raises(InputError, match="would replace an input"):
        designed(tmp_path, LINE + STABLE, controller=tmp_path / "c.json")


def test_the_file_follows_the_certificate_that_is_kept(tmp_path):
    text = LINE + STABLE + 'function = "x**2"\n'
    assert designed(tmp_path, text)
    written = (tmp_path / "c.onnx").read_bytes()
    (tmp_path / "c.onnx").unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "MOST_STATES_TO_TRAIN", 0)
        patch.setattr(search, "regulators", lambda *args: [regulators(*args)[0]._replace(gain=np.zeros((1, 1)))])
        report = designed(tmp_path, text)
    assert report and "kept" in report.details and (tmp_path / "c.onnx").read_bytes() == written


def test_a_designed_controller_can_be_proved_again_for_another_claim(tmp_path):
    assert designed(tmp_path, LINE + STABLE)
    safety = '[claim]\nkind = "safety"\ninitial = "x**2 <= 0.25"\nhorizon = 5\n'
    report = designed(tmp_path, 'controller = "c.onnx"\n' + LINE + safety)
    assert report and "feedback" not in report.details
    assert_deployable(tmp_path)
    with pytest.raises(InputError, match="--feedback and --controller are for"):
        designed(tmp_path, 'controller = "c.onnx"\n' + LINE + safety, feedback="linear")


def test_a_written_controller_reads_back_the_same(untrained, tmp_path):
    model = untrained.feedback.model()
    write_controller(tmp_path / "u.onnx", model, untrained.plant.stated)
    assert canonical(read_model(tmp_path / "u.onnx")) == canonical(model)


def test_small_helpers():
    assert [controller_beside(name).name for name in ("a/c.json", "c.JSON.gz", "v1.2")] == [
        "c.onnx",
        "c.onnx",
        "v1.2.onnx",
    ]
    tenth = Fraction(1, 10)
    assert float32_inside(tenth, -1) < tenth < float32_inside(tenth, 1) and float32_inside(Fraction(3), 1) == 3
