"""A true claim of each kind about one small system, to be changed one key at a time."""

from dataclasses import fields

from outward.certificate.document import Certificate
from outward.claims.systems.system import Aim, Witness
from outward.kernel.proof.cells import Space
from outward.kernel.proof.replay import replay
from outward_trainer.prover.bounders.affine import AffineBounder
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import start_search
from outward_trainer.prover.sketch import Sketch
from small_claims import NOISY_DECAY, checked, proved, system_claim

AIMS = {
    "stability": ({"alpha": "1"}, {"c": "0.011", "m": "0.9"}),
    "safety": (
        {"initial": "-0.1 <= x <= 0.1", "unsafe": "x >= 0.9", "horizon": "1", "probability": "0.97"},
        {"a": "0.011", "b": "0.8", "c": "0.011", "start": ["0"]},
    ),
    "reach-avoid": (
        {"initial": "0.3 <= x <= 0.4", "goal": "-0.2 <= x <= 0.2", "unsafe": "x >= 0.9", "probability": "0.75"},
        {"a": "0.17", "b": "0.8", "zeta": "0.05", "start": ["0.3"]},
    ),
    "attraction": ({"goal": "-0.2 <= x <= 0.2"}, {"a": "0.03", "b": "0.9", "zeta": "0.05", "start": ["0.5"]}),
}
FOG = "(sin(1e9) - sin(1e9))"  # zero, but enclosed in [-2, 2]: taking the wrong end of a bound then shows
FOGGY_ENDS = {"x": [f"-1 + {FOG}/4", f"1 + {FOG}/4"]}
WITNESS_KEYS = {field.name for field in fields(Witness)} - {"networks", "equilibrium"}
AIM_KEYS = {field.name for field in fields(Aim)}


def claim(kind, W="x**2", found=None, **changes):
    """About NOISY_DECAY, with no noise for attraction. `found` is the witness's equilibrium."""
    aim, witness = ({**part} for part in AIMS[kind])
    system = {**NOISY_DECAY, "claim": aim} | ({"diffusion": None} if kind == "attraction" else {})
    for key, value in changes.items():
        (witness if key in WITNESS_KEYS else aim if key in AIM_KEYS else system)[key] = value
    aim["kind"] = kind
    return system_claim(system, W, equilibrium=found, **witness)


def searched(claim, boxes):
    """For claims with too many inputs for `proved`: it splits those that matter, into at most so many boxes."""
    proofs = []
    for obligation in claim.obligations:
        sketch = Sketch(space := Space(obligation))
        if not obligation.optional:
            start_search(AffineBounder(space), lambda _: None, sketch, space.roots()).run(Budget(60, boxes))
        proofs.append(sketch.proof())
    return Certificate(1, claim, tuple(proofs))


def unmet(claim, prove=proved):
    """The names of the conditions that fail, after making sure that the verdict agrees."""
    certificate = prove(claim)
    pairs = zip(claim.obligations, certificate.proofs, strict=True)
    names = [o.name for o, steps in pairs if not o.optional and replay(o, steps).failed]
    names += [name for name, met in claim.side_conditions().items() if not met]
    report = checked(certificate)
    assert report.verdict == ("unproven" if names else "holds")
    assert (report.certified < 1) == bool(names)
    return names
