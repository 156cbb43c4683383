"""The kernel's one door: from an obligation and its proof to the leaves that fail.

`replay` is a pure function of those two. The proof alone fixes its *pieces*, which are runs of neighbouring leaves, and
each piece is walked by itself. So every cell meets the same batches, and the same roundings, whichever worker takes it.
"""

from math import ceil

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.cells import Cells, Space, join
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.shape import Proof, Shape, count_steps
from outward.kernel.proof.tally import Failure, Tally
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import Leaves, Tree

WORK_UNIT = 2**21  # steps times graph elements; less than this costs more to hand to a worker than it saves
MOST_UNITS_IN_A_PIECE = 16
SMALL_SPACE = 2**11  # elements; below this, one more cell in a batch costs much less than a batch of its own


def replay(obligation: Obligation, proof: Proof, worker: int = 0, workers: int = 1, threads: int = 1) -> Tally:
    """Checks the pieces that fall to one of `workers`, which take them in turn. Their tallies add up to the whole."""
    tally = Tally()
    with obligation.terms.graph.scratch():
        tree = Tree(obligation, proof)
        tree.space.threads = threads
        pieces, trunk = min(count_pieces(work(obligation, proof)), tree.leaves), Trunk(tree)
        for number in range(worker, pieces, workers):
            trunk.move_to(range(number * tree.leaves // pieces, (number + 1) * tree.leaves // pieces))
            for leaves in tree.walk(trunk.meets_piece, trunk.tighten, trunk.piece):
                tally.add(_counted(tree, leaves))
    return tally


def work(obligation: Obligation, proof: Proof) -> float:
    """About how many units of work a replay is."""
    return count_steps(proof) * sum(node.size for node in obligation.nodes) / WORK_UNIT


def count_pieces(units: float) -> int:
    """Each piece starts with small batches at the top of the tree, which cost about one unit. So pieces are long."""
    return 1 if units < 1 else 2 * ceil(units / (2 * MOST_UNITS_IN_A_PIECE))


def count_leaves(obligation: Obligation, proof: Proof) -> int:
    """What the workers' tallies must add up to."""
    return Shape(proof, obligation.boxes.count(), len(obligation.alternatives)).leaves


class Trunk:
    """The steps above a piece that also have leaves outside it.

    Several pieces need such a step. A costly `tighten` among them is applied to its cell alone, so its result is the
    same for each piece and can be kept for the next. A cheap one is done again, in each piece's own batch.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree, self.piece = tree, range(tree.leaves)
        self._tightened: dict[int, Cells] = {}

    def move_to(self, piece: range) -> None:
        self.piece = piece
        self._tightened = {step: cell for step, cell in self._tightened.items() if self.meets_piece(cell)[0]}

    def meets_piece(self, cells: Cells) -> Array:
        return self.tree.meets(cells.label, self.piece)

    def tighten(self, rule: Tighten, space: Space, cells: Cells) -> Cells:
        """`rule.apply`, with the cells in the order given."""
        first = self.tree.start[cells.label]
        on_trunk = (first < self.piece.start) | (self.piece.stop < first + self.tree.count[cells.label])
        if not on_trunk.any() or (rule.targets is None and space.size < SMALL_SPACE):
            return rule.apply(space, cells)
        parts = [] if on_trunk.all() else [rule.apply(space, cells.take(~on_trunk))]
        for number in np.flatnonzero(on_trunk):
            if (step := int(cells.label[number])) not in self._tightened:
                self._tightened[step] = rule.apply(space, cells.take(slice(number, number + 1)))
            parts.append(self._tightened[step])
        return join(parts).take(np.argsort(np.argsort(on_trunk, kind="stable")))


def _counted(tree: Tree, leaves: Leaves) -> Tally:
    """A failed leaf loses its box the fraction of the volume that its inputs span, rounded up (lemma `trees`)."""
    if leaves.closed.all():
        return Tally(len(leaves.closed))
    cells, bounds = leaves.cells.take(~leaves.closed), leaves.bound[~leaves.closed]
    box = np.searchsorted(tree.box_ends, tree.start[cells.label], side="right")
    inputs, whole = Interval(cells.lo, cells.hi)[:, : tree.space.inputs], tree.space.obligation.boxes[box]
    spans = np.fmin((inputs.width() / whole.width()).hi, 1.0)
    fraction = Interval.of(spans[:, : tree.space.obligation.measured_inputs]).product()
    i = cells.label.argmin()
    first = Failure(int(cells.label[i]), leaves.rule, float(bounds[i]), inputs[i].midpoint().tolist())
    return Tally(len(leaves.closed), len(box), first, [np.column_stack([box, fraction.hi])])
