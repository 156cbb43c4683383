"""The inputs of a system's graph, their ranges, and what each kind of formula may read."""

from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.codec import encode
from outward.claims.systems import dynamics, variables
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from small_claims import chain
from system_claims import FOG, FOGGY_ENDS, claim

IDENTITY = encode(chain(1, ("Identity",)))
EVERY_INPUT = {
    "drift": ["u + w + d + p"],
    "parameters": {"p": ["2", "3"], "k": ["7"]},
    "disturbances": {"d": ["4", "5"]},
    "sampled": {"period": "0.5", "held": {"w": "6", "u": "k*x + d"}},
}


def dynamics_of(**changes):
    return claim("stability", **changes).theorem.dynamics


def sides(box):
    return np.stack([box.lo[0], box.hi[0]], -1).round(9).tolist()


def test_the_order_and_the_ranges_of_the_inputs():
    names = dynamics_of(**EVERY_INPUT)
    assert [names.scope[name] for name in ("x", "p", "u", "w", "clock", "d")] == names.inputs
    assert sides(names.box) == [[-1, 1], [2, 3], [-3, 12], [6, 7], [0, 1], [4, 5]]
    assert (names.held_inputs, names.clock_input) == (slice(2, 4), 4)
    assert names.state_scope().keys() == {"x", "k"}
    assert names.function_scope().keys() == {"x", "k", "p", "u", "w", "clock"}


def test_the_box_holds_a_region_whose_ends_are_not_floats():
    box = claim("stability", region={"x": ["-1/3", "1/3"]}).obligations[0].boxes
    assert box.lo.item() < Fraction(-1, 3) and box.hi.item() > Fraction(1, 3)


def test_a_sample_renews_the_held_values_and_the_clock():
    names = dynamics_of(**EVERY_INPUT)

    def sampled(lo, hi):
        box = names.box[[0]]
        box[:, :1] = Interval(np.array(lo), np.array(hi))
        return sides(names.just_sampled(box))

    assert sampled(0.0, 0.5) == [[0, 0.5], [2, 3], [4, 8.5], [6, 6], [0, 0], [4, 5]]
    assert sampled(np.nan, np.nan)[2] == sampled(-9.0, 9.0)[2] == [-3, 12]


def test_the_range_of_a_sampled_control_is_its_limits():
    controls = {"controls": [{"name": "u", "lower": "-2", "upper": "3"}], "drift": ["u"]}
    names = dynamics_of(**controls, sampled={"period": "1", "held": {"v": "2*u"}}, controller=IDENTITY)
    assert sides(names.box)[1:3] == [[-2, 3], [-2, 2]] and "u" in names.function_scope()


@pytest.mark.parametrize(("formula", "reads"), [("x + 1", False), ("p", True), ("x*q", True), ("n(x, p, q)", True)])
def test_whether_a_formula_reads_more_than_the_states(formula, reads):
    names = dynamics_of(parameters={"p": ["0", "1"], "q": ["0", "1"]})
    names.declare_networks({"n": chain(3, ("MatMul", np.ones((3, 1))))})
    assert names.reads_parameters(names.formula("", formula)) == reads


def test_a_selection_of_inputs_reads_a_parameter_if_any_of_them_is_one():
    names = dynamics_of(parameters={"p": ["0", "1"]})
    assert names.reads_parameters(names.graph.gather(names.graph.input, [1, 0]))


def test_the_clock_is_named_apart_from_a_disturbance():
    assert dynamics_of(**EVERY_INPUT | {"disturbances": {"d": RANGE, "clock": RANGE}}).clock == "clock_"


def test_a_mass_matrix_divides_the_drift_and_not_the_diffusion():
    names = dynamics_of(mass=[["4"]], drift=["2"], diffusion=[["3"]])
    assert (names.drift, names.noise) == ([names.graph.node(Fraction(1, 2))], [[names.graph.node(3)]])


def test_the_drift_and_each_column_of_the_noise_count_as_a_derivative(monkeypatch):
    names = dynamics.Dynamics(claim("stability", diffusion=[["1", "2"]]).system)
    square = names.formula("", "x**2")
    monkeypatch.setattr(dynamics, "MAX_DERIVATIVE_STEPS", 5)
    names.generator(square)
    with pytest.raises(InputError, match="more than 5 steps"):
        names.generator(square)


def test_a_network_of_all_the_inputs_reads_no_parameter_if_there_is_none():
    names = dynamics_of()
    names.declare_networks({"n": chain(1, ("Tanh",))})
    assert not names.reads_parameters(names.formula("", "n(x)"))


def test_each_call_of_a_network_counts_its_layers_and_weights(monkeypatch):
    monkeypatch.setattr(variables, "MAX_ELEMENTS", 6)
    names = dynamics_of()
    names.declare_networks({"n": chain(1, ("Gemm", [[2]], [1]))})
    names.formula("", "n(x) + n(x) + n(2*x)")
    with pytest.raises(InputError, match="more than 6 weights"):
        names.formula("", "n(3*x)")
    with pytest.raises(InputError, match="n takes 1 arguments, not 2"):
        names.formula("", "n(x, x)")


RANGE = ["0", "1"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": [], "region": {}}, "states: there must be from 1"),
        ({"states": ["x", "y"], "region": {"x": RANGE, "y": RANGE}}, "states: there must be from 1"),
        ({"parameters": {"p": RANGE, "q": RANGE}}, "parameters: there are more than"),
        ({"disturbances": {"p": RANGE, "q": RANGE}}, "disturbances: there are more than"),
        ({"sampled": {"period": "1", "held": {"u": "x", "v": "x"}}}, "sampled: write from 1"),
        ({"controls": [{"name": name, "lower": "0", "upper": "1"} for name in "uv"]}, "controls: write from 1"),
        ({"diffusion": [["1", "1"]]}, "diffusion: write 1 rows"),
        ({"diffusion": [[]]}, "diffusion: write 1 rows"),
        ({"diffusion": [["1"], ["1"]]}, "diffusion: write 1 rows"),
        ({"sampled": {"period": f"1 + {FOG}", "held": {"u": "x"}}}, "period: it must be finite, and above 0"),
        ({"sampled": {"period": "1e400", "held": {"u": "x"}}}, "period: it must be finite, and above 0"),
        *[({"sampled": {"period": "1", "held": {"u": f"{sign}exp(1000*x)"}}}, "find no bound") for sign in "+-"],
        ({"sampled": {"period": "1", "held": {"u": "1e308*x"}}}, "find no bound"),
        ({"noise": {"v": {"exponential": "1"}}}, "noise: it is for a system with step"),
        *[({"parameters": {name: ["1"]}}, "cannot be a name") for name in ("_a", "1a", "a b")],
        ({"parameters": {"\u0445": ["1"]}}, "look alike"),
        ({"step": ["x"]}, "step: this is for continuous time alone"),
    ],
)
def test_what_passes_a_limit_is_refused(monkeypatch, changes, message):
    monkeypatch.setattr(variables, "MAX_STATES", 1)
    monkeypatch.setattr(variables, "MAX_PARAMETERS", 1)
    with pytest.raises(InputError, match=message):
        dynamics.Dynamics(claim("stability", **changes).system)


def test_a_system_may_reach_each_limit(monkeypatch):
    monkeypatch.setattr(variables, "MAX_STATES", 1)
    monkeypatch.setattr(variables, "MAX_PARAMETERS", 1)
    controls = {"controls": [{"name": "u", "lower": "0", "upper": "1"}], "controller": IDENTITY}
    names = dynamics_of(parameters={"p": RANGE}, disturbances={"d": RANGE}, sampled={"period": "1"}, **controls)
    assert names.ranged == ["p", "u", "clock", "d"]


PLANE = {"states": ["x", "y"], "diffusion": None, "region": {"x": ["-1", "1"], "y": ["-1", "1"]}, "drift": ["-x", "-y"]}


@pytest.mark.parametrize(
    ("changes", "rests"),
    [
        (PLANE, True),
        ({"drift": [FOG], "constraints": [f"{FOG} <= 0"]}, True),
        ({"drift": ["p"], "parameters": {"p": ["-1", "1"]}}, True),
        ({"drift": ["u"], "sampled": {"period": "1", "held": {"u": "x + x**2"}}}, True),
        ({**PLANE, "drift": ["-x", "-1"]}, False),
        ({"constraints": ["x <= 1", "x <= 0"]}, False),
        *[({**PLANE, "region": {"x": ["-1", "1"], "y": ends}}, False) for ends in (["0", "1"], ["-1", "0"])],
        ({"region": {"x": [FOGGY_ENDS["x"][0] + " + 0.75", "1"]}}, False),
        ({"region": {"x": ["-1", FOGGY_ENDS["x"][1] + " - 0.75"]}}, False),
    ],
)
def test_whether_the_origin_is_inside_and_may_be_at_rest(changes, rests):
    assert dynamics.Dynamics(claim("stability", **changes).system).rests_at_origin() == rests
