"""One small certificate of each kind, and its page. A page is drawn only when a test asks for it."""

from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from outward.certificate.codec import encode
from outward.claims.networks.model import Port
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.claims.networks.questions import Agreement, Monotone, OutputRange, Sides
from outward_trainer import write_report
from sample_certificates import sample
from small_claims import (
    ABSOLUTE,
    NOISY_DECAY,
    chain,
    dataset_claim,
    never_above,
    proved,
    refuted,
    system_claim,
    written,
)
from system_claims import claim as one_state


def plane_system(aim, function="x**2 + y**2", **witness):
    system = {
        "states": ["x", "y"],
        "drift": ["y - x", "-x - y"],
        "diffusion": [["0"], ["0.1"]],
        "region": {"x": ["-1", "1"], "y": ["-1", "1"]},
        "claim": aim,
    }
    return proved(system_claim(system, function, **witness))


def image_counterexample():
    model = replace(chain(48, ("Flatten",), ("MatMul", np.ones((48, 1)))), inputs=[Port("y0", [1, 3, 4, 4])])
    box, unsafe = Box((Fraction(0),) * 48, (Fraction(1),) * 48), Comparison(((48, Fraction(-1)),), Fraction(30), False)
    claim = NetworkClaim(model, Property(48, 1, (Case((box,), ((unsafe,),)),)), "real")
    return refuted(claim, input=[0] * 16 + [1] * 32)


def many_counterexamples():
    claim = dataset_claim(certified=[0], refuted=range(1, 10), counterexamples=[0.58, 0.52] * 9)
    images, labels = np.array([[10, 0], *[[5, 6]] * 9], "u1"), np.array([0] + [1] * 9, "i4")
    return proved(replace(claim, images=images, labels=labels))


def question(asked, *others):
    """About |x| on [−1, 1], and any other models."""
    models = [ABSOLUTE, *others]
    return NetworkClaim(ABSOLUTE, asked.property(models), "real", other_models=others or None, question=asked)


def controlled():
    stated = one_state("stability", drift=["x + u"], controls=[{"name": "u", "lower": "-3", "upper": "3"}])
    return proved(replace(stated, witness=replace(stated.witness, controller=chain(1, ("Gemm", [[-2]], [0])))))


def hostile():
    """Markup, mathtext, template syntax and control characters, wherever a certificate can hold free text."""
    text = '</td></title><script>document.title = "x"</script><img src="x.png"> $\\oops{$ {{ 7 * 7 }} \x1b\u202e\ud800'
    document = encode(proved(never_above(ABSOLUTE, -1, 1, "1.5")))
    document["provenance"] = {text: text, "long": "x" * 10**6}
    document["claim"]["model"]["layers"][0]["name"] = text
    return document


LINE, ZERO = Sides((Fraction(-1),), (Fraction(1),), ("dose",)), Fraction(0)
SETS = {"initial": "0.3 <= x <= 0.4 and -0.1 <= y <= 0.1", "unsafe": "x <= -0.9"}
CERTIFICATES = {
    "network": lambda: sample("network"),
    "open network": lambda: proved(never_above(ABSOLUTE, -1, 1, "0.5")),
    "counterexample": lambda: sample("counterexample"),
    "false counterexample": lambda: refuted(never_above(ABSOLUTE, -1, 1, "1.5"), input=[1]),
    "false range": lambda: proved(question(OutputRange(LINE, (ZERO,), (Fraction(1, 2),)))),
    "not monotone": lambda: refuted(question(Monotone(LINE, 0, 0, True, ZERO, ZERO)), input=[-1, 0]),
    "other label": lambda: refuted(
        question(Agreement(LINE, threshold=Fraction(1, 2)), chain(1, ("MatMul", np.ones((1, 1))))), input=[-1, -1]
    ),
    "image": image_counterexample,
    "dataset": lambda: sample("dataset"),
    "open dataset": lambda: proved(dataset_claim(certified=[0, 1, 3], counterexamples=[0, 1])),
    "gallery": many_counterexamples,
    "one state": lambda: sample("stability"),
    "stability": lambda: plane_system({"kind": "stability", "alpha": "1"}, c="0.02", m="0.9"),
    "too fast": lambda: plane_system({"kind": "stability", "alpha": "3"}, c="0.02", m="0.9"),
    "safety": lambda: plane_system(
        {"kind": "safety", "horizon": "2", **SETS}, a="0.2", b="0.7", c="0.02", start=["0.3", "0"]
    ),
    "reach-avoid": lambda: plane_system(
        {"kind": "reach-avoid", "goal": "x**2 + y**2 <= 0.04", **SETS},
        a="0.2",
        b="0.7",
        zeta="0.001",
        start=["0.3", "0"],
    ),
    "rare exits": lambda: proved(one_state("safety", rare={"theta": "50", "a": "0.9", "b": "0.011"})),
    "attraction": lambda: proved(
        one_state("attraction", disturbances={"d": ["-0.01", "0.01"]}, drift=["d - x"], zeta="0.01", start=["0.5", "0"])
    ),
    "false safety": lambda: proved(one_state("safety", drift=["1"], leaving="allowed", hazard=["1"])),
    "controls": controlled,
    "refutation": lambda: sample("refutation"),
    "overflow": lambda: proved(system_claim({**NOISY_DECAY, "drift": ["exp(900*x)"]}, "exp(900*x**2)", m="1e300")),
    "hostile": hostile,
}


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    return cache(lambda name: written(CERTIFICATES[name](), folder / f"{name}.json"))


@pytest.fixture(scope="session")
def reported(certificate):
    return cache(lambda name: write_report(certificate(name)))
