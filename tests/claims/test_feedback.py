"""Systems with [controls]: each false claim here is stopped by one rule about the controller alone."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from onnx_models import Net
from outward.certificate.document import digest
from outward.claims.systems.claim import SystemClaim
from outward.errors import InputError
from outward.formats.onnx_file import read_model
from outward.formats.system_file import read_system
from small_claims import chain, checked, given_function, proved, refuted
from system_claims import AIMS, claim, unmet

LIMITS = "the controller keeps to its limits"
PLANT = """
states = ["x"]
drift = ["x + u"]
diffusion = [["0.1"]]
[controls]
u = [-2, 2]
[region]
x = [-1, 1]
[claim]
kind = "stability"
alpha = 1
"""


def saturated(gain=-2, low=-2, high=2, bias=0):
    return chain(1, ("Gemm", [[gain]], [bias]), ("Clip", low, high))


def controlled(kind="stability", controller=None, limits=("-2", "2"), **changes):
    """x′ = x + u, which u = −2x turns into the decay that `claim` is about."""
    controls = [{"name": "u", "lower": limits[0], "upper": limits[1]}]
    stated = claim(kind, **{"drift": ["x + u"], "controls": controls} | changes)
    return SystemClaim(stated.system, replace(stated.witness, controller=controller or saturated()))


@pytest.mark.parametrize("kind", AIMS)
def test_each_kind_of_claim_holds_under_a_good_controller_and_fails_under_a_weak_one(kind):
    assert unmet(controlled(kind)) == []
    assert "LW" in unmet(controlled(kind, saturated(gain=-0.5)))[0]
    assert "state feedback that the certificate's author chose, which keeps u in [-2, 2]" in controlled(kind).words()


@pytest.mark.parametrize("kind", AIMS)
@pytest.mark.parametrize("limits", [("-2", "1.999"), ("-1.999", "2"), ("-2", "1.99999999999999999999")])
def test_a_controller_may_not_pass_either_limit(kind, limits):
    assert unmet(controlled(kind, limits=limits)) == [LIMITS]


def test_the_limits_hold_on_the_whole_box_and_not_only_where_w_is_low():
    assert unmet(controlled(scope="sublevel", m="0.2", limits=("-1", "1"))) == [LIMITS]


def test_each_control_has_its_own_limits():
    controller = chain(1, ("Gemm", [[-0.5, -1.5]], [0, 0]))

    def with_limits(first, second):
        controls = [{"name": name, "lower": f"-{end}", "upper": end} for name, end in (("v", first), ("u", second))]
        return controlled(controller=controller, drift=["x + u + v"], controls=controls)

    assert unmet(with_limits("0.6", "1.6")) == []
    assert unmet(with_limits("1.6", "0.6")) == [LIMITS]


def test_a_controller_that_jumps_is_refused():
    relay = chain(1, ("Sign",), ("Mul", -1.9))
    assert "the controller is continuous, as sign never jumps" in unmet(controlled("attraction", relay))


@pytest.mark.parametrize("time", [{"drift": [], "step": ["x + u/4"]}, {"sampled": {"period": "0.01"}}])
def test_limits_and_continuity_are_asked_of_a_digital_controller_too(time):
    """A step and a sampled formula may jump, but the feedback is promised to be continuous."""
    relay = chain(1, ("Sign",), ("Mul", -2.5))
    failing = unmet(controlled("attraction", relay, **time))
    assert LIMITS in failing and "the controller is continuous, as sign never jumps" in failing


def test_a_controller_must_be_defined_everywhere():
    root = chain(1, ("Sqrt",), ("Mul", 0.0))
    assert "the argument of sqrt is nonnegative" in unmet(controlled(controller=root, drift=["-x + u"]))


@pytest.mark.parametrize("key", ["parameters", "disturbances"])
def test_a_controller_cannot_read_a_parameter_or_a_disturbance(key):
    cancelling = chain(2, ("Gemm", [[-2], [-1]], [0]))
    forged = controlled(controller=cancelling, drift=["x + u + d"], limits=("-3", "3"), **{key: {"d": ["-1", "1"]}})
    with pytest.raises(InputError, match="controller: it must read the 1 states, and nothing else"):
        unmet(forged)


@pytest.mark.parametrize(
    "changes",
    [
        {"kind": "attraction", "goal": "u**2 <= 1"},
        {"kind": "safety", "unsafe": "u >= 1"},
        {"constraints": ["u <= 1"]},
        {"W": "u**2"},
        {"limits": ("-2", "2 + u")},
    ],
)
def test_no_set_nor_w_reads_a_control(changes):
    with pytest.raises(InputError, match="unknown name 'u'"):
        unmet(controlled(**changes))


def test_a_controller_is_given_just_once_and_only_for_controls():
    good = controlled()
    given = replace(good.system, controller=saturated())
    assert unmet(SystemClaim(given, replace(good.witness, controller=None))) == []
    for system, witness, message in [
        (given, good.witness, "so the witness cannot"),
        (good.system, replace(good.witness, controller=None), "no controller to set them"),
        (replace(good.system, controls=None), good.witness, "controls: write from 1"),
        (replace(good.system, controls=good.system.controls * 2), good.witness, "1 outputs for 2 controls"),
        (controlled(limits=("2", "-2")).system, good.witness, "the lower one first"),
    ]:
        with pytest.raises(InputError, match=message):
            unmet(SystemClaim(system, witness))


def test_the_author_cannot_move_the_set_point_away_from_the_origin():
    holding = saturated(bias=0.25, low=-3, high=3)
    moved = {"W": "(x - 0.25)**2", "m": "0.5", "controller": holding, "limits": ("-3", "3")}
    assert unmet(controlled(equilibrium=["0.25"], **moved)) == []
    assert unmet(controlled(found=["0.25"], **moved))[0].startswith("x* is the origin")
    beside_the_origin = {"region": {"x": ["0", "1"]}, "diffusion": None, "m": "0.06", "c": "0.001"}
    assert unmet(controlled(found=["0.25"], **moved | beside_the_origin)) == []


def test_a_bad_controller_of_the_authors_refutes_nothing():
    bad = given_function(controlled(controller=saturated(gain=0)))
    points = {"inside": ["0.9"], "edge": ["1"]}
    assert checked(refuted(bad, **points)).verdict == "unproven"
    own = SystemClaim(replace(bad.system, controller=bad.witness.controller), replace(bad.witness, controller=None))
    assert checked(refuted(own, **points)).verdict == "violated"


def saved(path, gain=-2.0, high=2.0):
    net = Net(x=["batch", 1])
    net.add("Clip", net.add("Gemm", "x", [[gain]]), -2.0, high)
    return net.save(path)


def test_system_and_model_bind_the_plant_and_the_file_to_deploy(tmp_path):
    plant, own = tmp_path / "plant.toml", saved(tmp_path / "u.onnx")
    plant.write_text(PLANT)
    certificate = proved(SystemClaim(read_system(plant), replace(controlled().witness, controller=read_model(own))))
    assert checked(certificate, system=plant, model=own).verdict == "holds"
    for swapped in ({"gain": float(np.nextafter(np.float32(-2), 0))}, {"high": 3.0}):
        report = checked(certificate, system=plant, model=saved(tmp_path / "other.onnx", **swapped))
        assert report.verdict == "error" and "not about the controller in" in report.reason
    assert "one controller" in checked(certificate, model=[own, own]).reason
    plant.write_text(PLANT.replace("[-2, 2]", "[-1, 2]"))
    assert "they differ in controls" in checked(certificate, system=plant, model=own).reason
    plant.write_text('controller = "other.onnx"' + PLANT)
    assert "they differ in controller" in checked(certificate, system=plant).reason


def test_the_order_of_the_controls_is_part_of_the_system(tmp_path):
    def read(controls):
        (tmp_path / "plant.toml").write_text(PLANT.replace("u = [-2, 2]", controls))
        return read_system(tmp_path / "plant.toml")

    first, second = read("v = [0, 1]\nu = [-2, 2]"), read("u = [-2, 2]\nv = [0, 1]")
    assert [control.name for control in first.controls] == ["v", "u"]
    assert digest(first) != digest(second)
    assert Fraction(first.controls[1].lower) == -2
    with pytest.raises(InputError, match="controls"):
        read("u = 2")
