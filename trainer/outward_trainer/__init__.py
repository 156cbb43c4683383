"""Proof search, training and reports. Nothing here is trusted: every verdict comes from the checker.

Names load on first use, so that a command imports only what its work needs.
"""

from typing import TYPE_CHECKING

from outward_trainer.lazy import lazy_names

if TYPE_CHECKING:
    from outward_trainer.accuracy.certify import certify_dataset
    from outward_trainer.latent import certify_latent
    from outward_trainer.lyapunov import certify_system
    from outward_trainer.properties.prove import prove
    from outward_trainer.prover.cluster import on_cluster
    from outward_trainer.reports import figures, write_report
    from outward_trainer.robust.exporting import export

__all__ = [
    "certify_dataset",
    "certify_latent",
    "certify_system",
    "export",
    "figures",
    "on_cluster",
    "prove",
    "write_report",
]
_HOMES = {
    "certify_dataset": "accuracy.certify",
    "certify_latent": "latent",
    "certify_system": "lyapunov",
    "export": "robust.exporting",
    "figures": "reports",
    "on_cluster": "prover.cluster",
    "prove": "properties.prove",
    "write_report": "reports",
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
