"""The result file of VNN-COMP: `unsat`, `sat` with a witness, `timeout`, `unknown` or `error`."""

import numpy as np

from outward import Report
from outward.certificate.document import parse_certificate
from outward.claims.claim import exactly
from outward.claims.networks.arithmetic import build
from outward.claims.networks.network import NetworkClaim
from outward.files import PathLike, read_text
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.proof.points import bounds_at
from outward_trainer.files.atomic import write_atomically


def write_result(path: PathLike, report: Report, timeout: float) -> None:
    undecided = "timeout" if report.details.get("search_seconds", 0) >= timeout else "unknown"
    text = {"holds": "unsat", "violated": "sat", "unproven": undecided, "error": "error"}[report.verdict]
    write_atomically(path, (text + "\n" + (_witness(report.path) if report.verdict == "violated" else "")).encode())


def _witness(path: PathLike) -> str:
    certificate = parse_certificate(read_text(path))
    assert certificate.counterexample and isinstance(certificate.claim, NetworkClaim)
    point, output = certificate.counterexample["input"], build(certificate.claim.model, "real")
    with np.errstate(all="ignore"):
        bounds = bounds_at(output, point)
        vague = not (bounds.hi - bounds.lo <= 1e-6 * bounds.magnitude() + 1e-9).all()
        exact = exact_value(output, point) if vague else None
    outputs = bounds.midpoint() if exact is None else exact
    rows = [f"(X_{i} {exactly(x) if '/' not in exactly(x) else float(x)})" for i, x in enumerate(point)]
    rows += [f"(Y_{i} {float(y)!r})" for i, y in enumerate(outputs)]
    return "(" + "\n ".join(rows) + ")\n"
