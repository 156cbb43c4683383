"""A typeset formula means what its text means, stays text, and costs little however long it is."""

import math
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from outward_trainer.reports.typesetting import MOST_CHARACTERS, typeset, typeset_risk, would_look_alike

TAGS = {"span", "code", "math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "msub", "msup"}
SIGNS = {"−": "-", "⋅": "*", "×": "*"}
VALUES = {"x": 0.7, "y": 1.3, "sin": math.sin, "sqrt": math.sqrt, "max": max}


def as_read(element):
    """Python for what a reader sees: only a bar, a root or a raised position groups, and an <mrow> is invisible."""
    parts = list(map(as_read, element))
    match element.tag:
        case "mfrac":
            return f"(({parts[0]})/({parts[1]}))"
        case "msup":
            return f"{parts[0]}**({parts[1]})"
        case "msqrt":
            return f"sqrt({parts[0]})"
        case "mspace":
            return "*"
        case "mo" if element.text == "|":
            return "abs(" if element.get("form") == "prefix" else ")"
    return "".join(SIGNS.get(letter, letter) for letter in element.text or "") + "".join(parts)


def combined(parts):
    forms = ["{}+{}", "{} - {}", "{}*{}", "{}/{}", "({})/({})", "({})**2*{}", "{}*-{}", "max({}, {})", "{}*2.5**-({})"]
    forms += ["sqrt(abs({}))/{}", "{}/sin({})**2", "{}/2e-1**3*{}"]
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


formulas = st.recursive(st.sampled_from(["x", "y", "2", "0.3", "1.5e-1", "-x", "-3"]), combined, max_leaves=14)


@settings(max_examples=200)
@given(formulas)
@example("2*-x")
@example("2*3*x/y/2*x")
@example("(x + y + x*y + x*x*y + 0.123456789*y + 0.123456789*x)/2e-1*x")
def test_what_is_set_has_the_value_of_the_text(text):
    try:
        wanted = eval(text, dict(VALUES))
    except ArithmeticError:
        return
    assert eval(as_read(ElementTree.fromstring(typeset(text))), dict(VALUES)) == pytest.approx(wanted, 1e-6, 1e-9)


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"<>&\"'()[]*/-, x2\n\x1b\u202e\ud800", "<script>", "**", "and"])).map("".join))
def test_any_text_stays_text(text):
    for element in ElementTree.fromstring(typeset(text)).iter():
        assert element.tag in TAGS and "".join([element.text or "", *element.attrib.values()]).isprintable()


@pytest.mark.parametrize("start", ["", "y/(", "sqrt(", "-(" * 30, "2**("])
@pytest.mark.parametrize("shift", range(7))
def test_a_huge_formula_is_cut_short_between_whole_numbers(start, shift):
    text = start + " " * shift + "1.5e-7+" * 10**5
    markup = typeset(text)
    assert len(markup) < 60 * MOST_CHARACTERS and f"cut short: {len(text):,} characters" in markup
    assert markup.count("<mn>1.5</mn>") == markup.count("<mn>−7</mn>") > 50
    assert not re.search(r"<mfrac>|<msqrt>|>\)<", markup), "what was left open must not look closed"


def test_names():
    assert "<msub><mi>θ</mi><mn>12</mn></msub>" in typeset("theta12")
    assert "<mi>theta12</mi>" in typeset("theta12", verbatim=True)
    assert r"<mi>\u05d0</mi>" in typeset("\u05d0")  # it would turn the line round
    assert not would_look_alike(["x1", "x2", "x01", "theta"])
    assert all(map(would_look_alike, [["x1", "x_1"], ["x1", "x₁"], ["theta", "θ"], ["π"]]))


def test_a_risk_below_every_float():
    assert as_read(ElementTree.fromstring(typeset_risk("1.01e-9999"))) == "1.01*10**(-9999)"
