"""Old certificates still open, still hold, and still have the digests that their users may have pinned."""

from pathlib import Path
from typing import get_args

import pytest

import outward
from outward.certificate.document import Certificate, parse_certificate
from outward.files import read_text
from outward.kernel.proof.tree import CASES, FIRST_RULE, SPLIT, Rule
from outward.tools.cli import main

HERE = Path(__file__).resolve().parent
DIGESTS = {
    "agreement.json": "f3698d1cd0df318bc09ca28e803e49d2582b955659069c16f463ed0df5c4b3d2",
    "controller.json": "5ade9475c4cd41ef2d80dc81e8ddaadf2d79c0eda3df92763139a423470d3ad1",
    "convolution.json": "ef9be740f708e03cba48dfd08729f4e86ecbd166a69ab63294795b17dbef5c80",
    "cuts.json": "bc0b6971f4a181fb1a69afd95fd22596c2f926161247206eb32c77a2f49eeec8",
    "dataset.json": "4037043e8684971befa1c148752f5baafa57c0a5fe6cbe171eaae3c93c910ddd",
    "learned.json.gz": "f83e174fed67d9cc2c3fcd3e0635d5e811ad26084b38d408361785fdac85f4ec",
    "mass_matrix.json": "1d5f05f2b639b7d6d6efe0bd68fe915329bb6243cc211329119ca66570303484",
    "monotone.json": "68649ffe203bd801b28f186de13142aef22a5c16506c223b1f2ec39ee9f54384",
    "network_float32.json": "61e502fc674f7478cc8b4e722961e5856b41d70a495527c70a9d039795df971c",
    "network_real.json": "cd0163d1b36c3df3acf621a1786c533942e768a3e05ddcac02877f97677b45ff",
    "neuron_splits.json": "f4ce906468983b3a6bcf1b77338ef22cfdf230c145c4804d936f79c67e7b4086",
    "products.json.gz": "c655168db0d2d5f6c1b93130494e8975e9575183204c22e6fe710e55ef45bd61",
    "reach_avoid.json.gz": "0740528a181ffc9e80a6ed3069edda0633c6511a6b55ef521f6126514a017ac5",
    "safety.json": "72ad609936b5203e6522a11572f2345e17b1646d9b8cb5f9637546e4e24157e0",
    "sampled.json": "ad675a60f0ab712a272a442d60c5028eafdbf895b97c6c97f3cdb96ac96d204b",
    "squares_energy.json": "1d4791ade0492aa91f42921eb229b514d47ac680768b43aa74ace027203874fc",
    "squares_sectors.json": "287ddeda578bb0424ae73b320cd526a5c1788c7cb93ec5d6ad58b7509b639bdf",
    "stability.json": "aae06ecbda6461f2147c59b7bc65da1265dd6013f96d9e7bc2712fd8b92a1db2",
    "steps_by_moments.json": "2f76bd54cfc93e714fffb00848d6a319062debfae0badcbbf943fe8c67112401",
    "steps_in_cells.json": "b0e16c605ab7bfea8ce5f09589e1dacd5f0518f5bcb5877f77650f93a6ad588d",
    "sublevel.json.gz": "209e3ac43fb0f5accb4ba4ced148b44d25998f7a25ee745bd3f87a50eb713c37",
}


@pytest.mark.parametrize("name", DIGESTS)
def test_an_example_holds_with_its_digest(name):
    report = outward.check(HERE / name)
    assert (report.verdict, report.digest) == ("holds", DIGESTS[name]), report.reason


def test_the_designed_controller_is_the_file_beside_its_certificate():
    assert outward.check(HERE / "controller.json", model=HERE / "controller.onnx")


def test_check_accepts_the_whole_folder():
    assert main([str(HERE.parent), "--jobs", "1"]) == 0


def kinds_of_step(proof):
    for action in set(proof.actions.tolist()):
        rule = proof.rules[action - FIRST_RULE] if action >= FIRST_RULE else None
        yield type(rule) if rule else action
        if hasattr(rule, "actions"):  # it holds a proof of its own
            yield from kinds_of_step(rule)


def test_the_examples_use_every_kind_of_claim_and_of_step():
    certificates = {name: parse_certificate(read_text(HERE / name)) for name in DIGESTS}
    assert {type(each.claim) for each in certificates.values()} == set(get_args(Certificate.__annotations__["claim"]))
    used = {step for each in certificates.values() for proof in each.proofs for step in kinds_of_step(proof)}
    assert used >= {SPLIT, CASES, *get_args(Rule)}
    neurons = certificates["neuron_splits.json"]
    (proof,) = neurons.proofs
    assert (proof.arguments[proof.actions == SPLIT] >= neurons.claim.property.inputs).any()
    assert certificates["mass_matrix.json"].claim.witness.definite_mass
    learned = certificates["learned.json.gz"]
    assert learned.claim.system.learned.couplings
    assert any(getattr(rule, "variables", ()) for rule in learned.proofs[0].rules)
