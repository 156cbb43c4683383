"""From the user's files to the claim that a search is given."""

from dataclasses import replace

from outward.interface.commands import PathLike, at, require
from outward.interface.networks import Arithmetic, NetworkClaim, default_runtime
from outward.interface.readers import ModelFiles, Models, read_query
from outward_trainer.files.sessions import require_faithful_sessions
from outward_trainer.properties.implied_ends import implied_ends

MANY_CASES = 8  # from here on, cases that differ only in their constants are searched and checked together


def read_claim(model: Models, spec: PathLike, arithmetic: Arithmetic | None = None) -> NetworkClaim:
    """By default the arithmetic is the one that the property declares."""
    files = ModelFiles.read(model)
    unsafe, variables = read_query(spec, arithmetic)
    advice = "declare real, or pass --arithmetic real"
    require(
        unsafe.element_type in ("real", "float32"), f"{spec}: {unsafe.element_type} execution is not covered; {advice}"
    )
    arithmetic = arithmetic or ("real" if unsafe.element_type == "real" else "float32")
    with at(spec):
        first, *others = files.models(variables.networks, unsafe.inputs)
    with at(f"{', '.join(str(file.path) for file in files.files)} with {spec}"):
        claim = NetworkClaim(first, unsafe, arithmetic, default_runtime(arithmetic), tuple(others) or None)
        claim.declared_models  # noqa: B018  (a mismatch is named before any work on the cases)
        if any(case.region for case in unsafe.cases):
            claim = replace(claim, implied_ends=tuple(implied_ends(unsafe, case) for case in unsafe.cases))
        if len(unsafe.cases) >= MANY_CASES and len((pooled := replace(claim, pooled=True)).pools) < len(unsafe.cases):
            claim = pooled
        claim.obligations  # noqa: B018  (deriving them validates the claim)
    require_faithful_sessions(files.for_networks(variables.networks), claim.models, arithmetic)
    return claim
