"""Where an ℓ₂ ball cuts the inputs' box: the lowest point of a linear function, and the way back into the ball."""

import numpy as np

from outward.interface.graphs import Array, Ball, Interval, lowest_shift


class CutBox:
    """One box, spanned by an ε in [-1, 1] for each of the inputs `moving`."""

    def __init__(self, ball: Ball, box: Interval, moving: Array) -> None:
        self.ball, self.box, self.moving = ball, box, moving
        self.middle, self.half = (part[0, moving] for part in box.ball())

    def least(self, pull: Array) -> Array:
        """Of pull·ε, for each row, as the checker bounds it."""
        a = pull / self.half
        return np.fmax(self.ball.lower(a[None], self.moving, self.box)[0] - a @ self.middle, -np.abs(pull).sum(1))

    def corner(self, pull: Array) -> Array:
        """About the ε at which that is attained."""
        x, centre, scales, radius = self.ball.parts(self.moving, self.box)
        shift = lowest_shift(pull / self.half * scales, *self.ball.sides(x, centre, scales), radius)[1][0]
        inside = (centre.midpoint()[0] + shift * scales - self.middle) / self.half
        return np.where(scales > 0, np.nan_to_num(inside).clip(-1, 1), -np.sign(pull))


def into_balls(ball: Ball | None, points: Array) -> Array:
    """Each point of the graph's inputs, moved towards its own centre as far as is needed."""
    if ball is None:
        return points
    n = len(ball.scales)
    x, centre, radius = points[:, :n], points[:, n : 2 * n], points[:, 2 * n, None]
    free = ball.scales > 0
    length = np.linalg.norm((x - centre)[:, free] / ball.scales[free], axis=1, keepdims=True)
    return np.hstack([np.where(free, centre + (x - centre) * np.fmin(radius / length, 1), x), points[:, n:]])
