from .certify import certify_latent as certify_latent
from .data_files import read_observations as read_observations
from .observations import Observations as Observations
from .observations import from_paths as from_paths
from .observations import observe as observe
from .scoring import Comparison as Comparison
from .settings import Settings as Settings
from .shadow import Shadow as Shadow
