"""The linear model that every other starts from. Its states are u = (x − x*)/scales."""

import numpy as np

from outward.interface.commands import require
from outward.interface.graphs import Array
from outward_trainer.latent.observations import Observations


class Units:
    """The scales give each state a root mean square of 1 on typical data."""

    def __init__(self, data: Observations) -> None:
        self.rest, self.scales = data.rest, data.scales
        typical = self.of(data.before[data.typical])
        self.covariance = typical.T @ typical / len(typical)
        require(np.linalg.cond(self.covariance) < 1e9, "one state is a linear function of the others; leave it out")

    def of(self, x: Array) -> Array:
        return (x - np.array(self.rest, float)) / self.scales

    def linear_fit(self, data: Observations) -> Array:
        """The A for which u̇ = A·u is nearest to the data."""
        roots = np.sqrt(data.dt)[:, None]  # the noise in a step grows with the root of its length
        return np.linalg.lstsq(self.of(data.before) * roots, (data.after - data.before) / self.scales / roots)[0].T
