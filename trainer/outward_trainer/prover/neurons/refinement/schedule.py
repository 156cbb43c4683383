"""Decides when a tree should give way to a refinement of its root, and to how large a one."""

import math

from outward.interface.graphs import Array
from outward.interface.proofs import Space
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Search
from outward_trainer.prover.neurons.condensed import Condensed
from outward_trainer.prover.neurons.domains import Bounded
from outward_trainer.prover.neurons.refinement.plan import divide, worths
from outward_trainer.prover.neurons.relaxed import Relaxed
from outward_trainer.prover.sketch import MOST_BYTES

FIRST_SPLITS, GROWTH = 2**12, 4
LEAST_GROUP_SPLITS = 2**10
PATIENCE = 1 / 8  # domains of a tree before its first review, for each split of the next refinement
LONGEST_WAIT = 1 / 2  # likewise, for a tree that is nearly closed
NEARLY_CLOSED = 0.99  # the last of a tree's volume takes far longer than the first
LEAST_GAIN = 0.1  # of what the root lacks. After a refinement that gains less, there is no other
GREAT_GAIN = 0.5  # after one that gains more, the next may come before any cuts on groups
TIME_FRACTION = 0.4  # of what is left, that one refinement may take


class Schedule:
    """For one box. Each refinement starts afresh from the box, and is several times as large as the last."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.due: Array | None = None  # the splits for each side, once a tree has given way
        self._last: Array | None = None
        self._splits = FIRST_SPLITS  # of the next refinement; 0 if there is to be none
        self._seconds_per_split = 0.0
        self.group_splits = LEAST_GROUP_SPLITS  # for the cuts of one goal
        self._lack, self._gaining_fast = math.inf, True
        self._at_stake = 0  # about how many domains the goals took that are closed, and that a refinement would undo
        self._root: tuple[Relaxed, Bounded] | None = None

    def note_root(self, net: Relaxed, root: Bounded) -> None:
        lack = -float(root.result.bound.min())
        has_depth = isinstance(net, Condensed) and len(net.layers) > 1
        if not has_depth or not lack < (1 - LEAST_GAIN) * self._lack:
            self._splits = 0
        self._gaining_fast = lack < (1 - GREAT_GAIN) * self._lack
        self._root, self._lack = (net, root), lack
        self._at_stake = 0

    def note_closed(self, search: Search) -> None:
        self._at_stake += search.examined + 2 * self.group_splits

    def note_refinement(self, seconds: float) -> None:
        self.due, self._seconds_per_split = None, seconds / self._splits
        self.group_splits = max(self._splits // 2, LEAST_GROUP_SPLITS)
        self._splits *= GROWTH

    def next_review(self, examined: int) -> float:
        """The size at which a tree should next be reviewed."""
        return max(PATIENCE * self._splits, 2 * examined) if self._splits else math.inf

    def review(self, search: Search, budget: Budget) -> bool:
        """Whether the tree should give way. If so, `due` is set."""
        if self._root is None or not self._splits or search.examined < max(PATIENCE * self._splits, self._at_stake):
            return False
        is_shrinking = search.waiting < search.examined / 16
        if is_shrinking and search.examined < 2 * self._splits:
            return False
        if search.closed() > NEARLY_CLOSED and search.examined < LONGEST_WAIT * self._splits:
            return False
        return self._give_way(search, budget)

    def review_trial(self, search: Search, budget: Budget) -> bool:
        """As `review`, for a small tree. If it has not closed one leaf, the root is too far off for cuts to help."""
        hopeless = search.examined and search.closed() <= 0 and not self._at_stake
        return bool(hopeless and self._gaining_fast and self._splits) and self._give_way(search, budget)

    def _give_way(self, search: Search, budget: Budget) -> bool:
        """Plans the next refinement, if there is time and room for one of at least twice the last one's size."""
        assert self._root is not None
        net, root = self._root
        seconds = self._seconds_per_split or 2 * search.seconds / search.examined
        affordable = min(
            TIME_FRACTION * budget.left() / max(seconds, 1e-9), MOST_BYTES / (2 * net.size), budget.cells / 2
        )
        self._splits = int(min(self._splits, affordable)) if affordable >= 2 * self._splits / GROWTH else 0
        if self._splits and (splits := divide(worths(self.space, net, root), self._splits, self._last)).any():
            self.due = self._last = splits
        else:
            self._splits = 0
        return self.due is not None
