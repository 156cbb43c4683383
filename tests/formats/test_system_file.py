import csv
from fractions import Fraction

import pytest

from onnx_models import mlp
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import Witness
from outward.errors import InputError
from outward.formats.system_file import read_system

PENDULUM = """
states = ["theta", "omega"]
drift = ["omega", "-g*sin(theta)   - d*omega"]
diffusion = [[0], [0.05]]
[parameters]
g = 9.81
d = [0.9, 1.1]
[region]
theta = [-1, "pi/2"]
omega = [-4, 4]
[claim]
kind = "stability"
alpha = 0.3
"""


def read(folder, old="", new=""):
    (folder / "s.toml").write_text(PENDULUM.replace(old, new, 1))
    system = read_system(folder / "s.toml")
    assert SystemClaim(system, Witness("1")).obligations
    return system


def test_numbers_are_exact(tmp_path):
    system = read(tmp_path, "9.81", "9.810_000_000_000_000_000_001")
    assert system.claim.alpha == Fraction(3, 10)
    assert system.parameters == {"g": ("9.810000000000000000001",), "d": ("0.9", "1.1")}
    assert system.drift[1] == "-g*sin(theta) - d*omega"


def test_a_name_may_be_that_of_a_key(tmp_path):
    system = read(tmp_path, "g = 9.81", "g = 9.81\nnetworks = 2\ncontroller = 3")
    assert (system.parameters["networks"], system.parameters["controller"]) == (("2",), ("3",))
    (tmp_path / "s.toml").write_text(PENDULUM.replace("d*", "mass*").replace("\nd =", "\nmass ="))
    assert read_system(tmp_path / "s.toml").parameters["mass"] == ("0.9", "1.1")


def test_constraints_are_written_once(tmp_path):
    top = 'constraints = ["theta <= 1"]\n'
    assert read(tmp_path, "states", top + "states").constraints == ("theta <= 1",)
    (tmp_path / "s.toml").write_text(top + PENDULUM.replace("[claim]", 'constraints = "omega <= 1"\n[claim]'))
    with pytest.raises(InputError, match="write constraints once"):
        read_system(tmp_path / "s.toml")


def test_a_step_and_its_noise(tmp_path):
    text = PENDULUM.replace("drift", "step").replace("diffusion = [[0], [0.05]]", "noise.v.normal = [0, 1e-1]")
    (tmp_path / "s.toml").write_text(text)
    system = read_system(tmp_path / "s.toml")
    assert (system.drift, system.step[0], system.noise["v"].normal) == ((), "omega", ("0", "0.1"))


def test_the_period_stands_beside_the_formulas_to_hold(tmp_path):
    system = read(tmp_path, "[claim]", '[sampled]\nperiod = 0.25\nu = "-theta"\n[claim]')
    assert (system.sampled.period, system.sampled.held) == ("0.25", {"u": "-theta"})


def test_the_name_of_a_file_keeps_its_spaces(tmp_path):
    mlp([2, 3, 1]).save(tmp_path / "a  b.onnx")
    (tmp_path / "s.toml").write_text('controller = "a  b.onnx"\nnetworks.n = "a  b.onnx"' + PENDULUM)
    system = read_system(tmp_path / "s.toml")
    assert len(system.controller.layers) == len(system.networks["n"].layers) == 3


def test_constraints_and_networks(tmp_path):
    mlp([2, 3, 1]).save(tmp_path / "u.onnx")
    system = read(tmp_path, "[claim]", 'constraints = "u(theta, omega) <= 1"\n[networks]\nu = "u.onnx"\n[claim]')
    assert system.constraints == ("u(theta, omega) <= 1",)
    assert len(system.networks["u"].layers) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sin(theta)", "sin(thet)", "drift[1]: character 8: unknown name 'thet'; the names here are theta, omega"),
        ("d*omega", "omega^2", "write ** for a power"),
        ("diffusion", "difusion", "unknown key 'difusion'; write diffusion"),
        ("alpha", "Alpha", "claim: unknown key 'Alpha'; write alpha"),
        ("alpha = 0.3", "", "a stability claim needs alpha"),
        ("alpha = 0.3", 'alpha = "fast"', "s.toml: claim.alpha: 'fast' is not a finite number"),
        ("alpha = 0.3", "alpha = inf", "s.toml: claim.alpha: 'inf' is not a finite number"),
        ("[-4, 4]", "[-4, inf]", "s.toml: region.omega: 'inf' is not a finite number"),
        ("states", "learned = 1\nstates", "a learned model is stated only in its certificate"),
        ("states", 'step = ["0", "0"]\nstates', "drift for continuous time or step for discrete time, not both"),
        ("states", "controller = 1.5\nstates", "controller: expected text"),
        ("[claim]", "[controls]\nequilibrium = [0, 1]\n[claim]", "controls: no formula reads equilibrium"),
        ("[claim]", "[disturbances]\nforcing = [0, 1]\n[claim]", "disturbances: no formula reads forcing"),
        ("[[0], [0.05]]", "[[0], 0.05]", "diffusion: write a matrix with a row for each state"),
        ("[[0], [0.05]]", "true", "diffusion: write a matrix with a row for each state"),
        ("[region]", "[disturbances]", "the key region is missing"),
        ("[region]", "[[region]]", "region: expected a table"),
        ("[parameters]", "[[parameters]]", "parameters: expected a table"),
        ("alpha = 0.3", "alpha = ", "not valid TOML"),
        ('"stability"', '"stable"', "expected 'stability' or 'safety' or 'reach-avoid'"),
        ('["omega", ', "[", "drift: write 2 formulas"),
        ("[[0], [0.05]]", "[0, 0.05]", "diffusion: write a matrix with a row for each state"),
        ("[[0], [0.05]]", "0.05", "diffusion: write a matrix with a row for each state"),
        ("alpha = 0.3", "alpha = 0.3\nequilibrium = [0, 0]", "claim: equilibrium belongs at the top of the file"),
        ("[[0], [0.05]]", "[[0, 0.05]]", "diffusion: write 2 rows"),
        ("[[0], [0.05]]", "[[0], [0, 1]]", "the same number of entries"),
        ("diffusion", "mass", "each of 2 entries"),
        ("diffusion", "forcing", "forcing needs a mass matrix"),
        ("omega = [-4, 4]", "", "give a range for each of theta, omega"),
        ("[-4, 4]", "[-4]", "region.omega: expected a list of 2"),
        ("[0.9, 1.1]", "[1, 2, 3]", "write a number, or a range"),
        ("[0.9, 1.1]", "[1.1, 0.9]", "parameters.d: write finite ends, the lower one first"),
        ("g = 9.81", "g = 9.81\ndiffusion = [0, 0.05]", "parameters: no formula reads diffusion; as a key it"),
        ("g = 9.81", "g = 9.81\nequilibrium = [0, 1]", "parameters: no formula reads equilibrium"),
        ("g = 9.81", "g = true", "expected text"),
        ("g = 9.81", "g = 1\npi = 3", "'pi' cannot be a name"),
        ("[claim]", '[networks]\nu = "absent.onnx"\n[claim]', "absent.onnx: cannot be read"),
    ],
)
def test_a_mistake_is_explained(tmp_path, old, new, message):
    with pytest.raises(InputError) as error:
        read(tmp_path, old, new)
    assert message in str(error.value)


def test_the_published_systems_are_read(shared):
    with open(shared / "systems/expected.csv") as file:
        names = [row["system"] for row in csv.DictReader(file) if row["expected"] != "false"]
    assert names
    for name in names:
        system = read_system(shared / "systems" / name)
        assert SystemClaim(system, Witness(system.claim.function or f"{system.states[0]}**2")).obligations


def test_a_huge_name_does_not_bury_the_message(tmp_path):
    text = 'states = ["x"]\ndrift = ["-x"]\n[region]\nx = [-1, 1]\n[claim]\nkind = "stability"\n'
    (tmp_path / "s.toml").write_text(text.replace('["x"]', f'["{"x" * 5000}"]'))
    with pytest.raises(InputError, match=r"^region: give a range for each of x+ … x+, and no other$") as caught:
        Dynamics(read_system(tmp_path / "s.toml"))
    assert len(str(caught.value)) < 1500
