"""The parts of a claim whose meaning the proved checker's documentation accounts for. It refuses every other part.

Claims are lowered by the code of `check`, so a new key would otherwise change what `holds` means without anyone having
asked whether the theorems still cover it. A new key is None where it is unused, and is refused until it is listed here.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from outward.errors import InputError

NETWORK_FIELDS = {
    "NetworkClaim": "model property arithmetic runtime other_models question sha256 implied_ends pooled",
    "DatasetClaim": "model arithmetic images divisor labels radius valid_range certified refuted counterexamples "
    "runtime features norm tolerance targets other_model radii refuted_radii batch sha256",
    "Hashes": "models images",
    "Model": "opset dtype inputs outputs tensors layers",
    "Port": "name shape",
    "Layer": "op name inputs outputs attributes",
    "Property": "inputs outputs cases element_type input_shapes output_shapes networks operations",
    "Case": "boxes alternatives region",
    "Box": "lower upper strict_lower strict_upper",
    "Region": "lower upper strict_lower strict_upper",
    "Comparison": "terms constant strict",
    "Network": "name inputs results equal_to",
    "Result": "shape element_type hidden",
    "Operation": "operator operands",
    "Affine": "terms constant",
    "ImpliedEnd": "input upper multipliers",
    "Features": "scales lower upper names",
    "Sides": "lower upper names",
    "OutputRange": "sides lower upper witnesses",
    "Agreement": "sides tolerance margin threshold",
    "Monotone": "sides feature output increasing step tolerance",
}
SYSTEM_FIELDS = {
    "SystemClaim": "system witness",
    "System": "states drift region claim diffusion forcing mass calculus equilibrium constraints parameters networks "
    "learned disturbances",
    "Aim": "kind function alpha tolerance margin scope initial unsafe goal horizon probability leaving",
    "Learned": "states rest scales couplings matrix divisor error measured_on diffusion mass",
    "Coupling": "moved bound log_scale shift",
    "Witness": "function networks c m a b zeta start definite_mass mass_weights equilibrium rare pathwise sealed "
    "hazard starts kept bowl",
    "RareExit": "theta a b",
    "Face": "state side strict",
    "Starts": "level box",
    "LowerBowl": "matrix offset",
}
KNOWN_FIELDS = {name: set(listed.split()) for name, listed in (NETWORK_FIELDS | SYSTEM_FIELDS).items()}
KNOWN_AIMS = ("stability", "safety", "reach-avoid", "attraction")


class Missing(InputError):
    """The certificate needs something that is outside the proved checker's fragment."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the proved checker lacks {what}")


def require_known(claim: Any) -> None:
    if unknown := list(dict.fromkeys(_unknown_parts(claim, "claim"))):
        raise Missing(f"a meaning for {', '.join(f'`{place}`' for place in unknown)}")
    if hasattr(claim, "system") and claim.system.claim.kind not in KNOWN_AIMS:
        raise Missing(f"claims of the kind `{claim.system.claim.kind}`")


def _unknown_parts(value: Any, place: str) -> list[str]:
    """Where the value uses a class or a field that is not listed."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [part for each in value if _has_parts(each) for part in _unknown_parts(each, place)]
    if not is_dataclass(value):
        return []
    if (known := KNOWN_FIELDS.get(type(value).__name__)) is None:
        return [place]
    unknown = []
    for field in fields(value):
        if (content := getattr(value, field.name)) is not None:
            inner = f"{place}.{field.name}"
            unknown += _unknown_parts(content, inner) if field.name in known else [inner]
    return unknown


def _has_parts(value: Any) -> bool:
    return isinstance(value, dict | tuple | list) or is_dataclass(value)
