"""A search on inputs that forecasts its time by following a few cells to their leaves (Knuth's estimator).

Between twins, the bound of the worst cell and the closed volume both say little until the search is nearly over.
"""

import math

import numpy as np

from outward.interface.proofs import Cells, join
from outward_trainer.prover.driver import Search

LEAST_PROBES, MOST_PROBES, MOST_LEVELS = 16, 256, 24
CELLS_FOR_A_PROBE = 256


class SampledSearch(Search):
    _estimate = (0, math.inf)  # the cells that had been examined, and the seconds that all of them take

    def forecast(self) -> float:
        """It probes anew each time that the search has doubled, and not while that would cost as much."""
        if self.ended or self.examined < 2 * LEAST_PROBES * MOST_LEVELS:
            return super().forecast()
        if self.examined > 2 * self._estimate[0]:
            self._estimate = self.examined, self.seconds * (1 + self.waiting * self._mean_subtree() / self.examined)
        return max(self._estimate[1] - self.seconds, self.seconds / 2)

    def _mean_subtree(self) -> float:
        """The cells below one that waits. A probe takes a random child, and stands for twice as many at each level."""
        random, sketch = np.random.default_rng(0), self.sketch.branch_off()
        count = int(np.clip(self.examined // CELLS_FOR_A_PROBE, LEAST_PROBES, MOST_PROBES))
        sizes = np.array([len(bundle.cells.label) for bundle in self._frontier])
        chosen = [self._frontier[i].cells for i in random.choice(len(sizes), count, p=sizes / sizes.sum())]
        probes: list[Cells] = [cells.take(random.integers(len(cells.label), size=1)) for cells in chosen]
        total = 0.0
        for level in range(MOST_LEVELS):
            total += 2**level * len(join(probes).label)
            opened = (self.bounder.examine(batch, sketch) for batch in self.brancher.batches(probes))
            families = [self.brancher.split(each, sketch).cells for each in opened if len(each.cells.label)]
            probes = [_one_of_each(children, random) for children in families if len(children.label)]
            if not probes:
                break
        return total / count


def _one_of_each(children: Cells, random: np.random.Generator) -> Cells:
    """A brancher lists all the lower halves, and then the upper ones."""
    parents = len(children.label) // 2
    return children.take(np.arange(parents) + parents * random.integers(2, size=parents))
