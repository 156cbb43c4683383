"""Learns a latent model from trajectories, certifies it, and gates its updates."""

from typing import TYPE_CHECKING

from outward_trainer.lazy import lazy_names

if TYPE_CHECKING:
    from outward_trainer.latent.certify import certify_latent
    from outward_trainer.latent.data_files import read_observations
    from outward_trainer.latent.observations import Observations, from_paths, observe
    from outward_trainer.latent.scoring import Comparison
    from outward_trainer.latent.settings import Settings
    from outward_trainer.latent.shadow import Shadow

__all__ = [
    "Comparison",
    "Observations",
    "Settings",
    "Shadow",
    "certify_latent",
    "from_paths",
    "observe",
    "read_observations",
]
_HOMES = {
    "Comparison": "scoring",
    "Settings": "settings",
    "Shadow": "shadow",
    "certify_latent": "certify",
    "read_observations": "data_files",
}
__getattr__ = lazy_names(__name__, _HOMES | dict.fromkeys(["Observations", "from_paths", "observe"], "observations"))
