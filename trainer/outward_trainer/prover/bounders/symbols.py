"""Plans a `Tighten` that carries affine forms, for graphs in which few inputs move."""

import math

import numpy as np

from outward.interface.graphs import Apply, Interval, Linear
from outward.interface.proofs import Cells, LinearRule, Space, Tighten, batch_size
from outward_trainer.prover.bounders.cheap_rules import closes
from outward_trainer.prover.branchers.inputs import is_moving
from outward_trainer.prover.evaluation import pass_seconds
from outward_trainer.prover.sketch import Sketch

Symbols = tuple[tuple[int, int], ...]

MOST_MOVING = 16  # inputs in one box
INTERVAL_ROWS, OTHER_ROWS = 3, 5  # the cost, in symbols, of a cell's intervals; and of its steps and its last pass
MANY_VARIABLES = 2**13
PROBES, MOST_HALVINGS = 4, 8
MOST_SLOPES = 2**25  # of one node, in a full batch of the checker; half of its limit


def plan_symbols(space: Space, cells: Cells) -> Symbols | None:
    """A symbol for each input that moves in a box, if those are few. Then one for each element of the last layers.

    Errors without symbols add up, where they might cancel. Towards the end of a graph that narrows, they are greatest
    and their symbols cost least, so layers get them from the last one back, until that doubles the cost of a cell.
    """
    moving = int(is_moving(Interval(cells.lo, cells.hi)[:, : space.inputs]).sum(1).max())
    if not 0 < moving <= MOST_MOVING or space.graph.ball is not None or space.nodes[0] is not space.graph.input:
        return None
    room, after, layers = cell_seconds(space, ((0, moving),)), 0.0, list[tuple[int, int]]()
    bends_later = False
    for place, node in reversed(list(enumerate(space.nodes))):
        if bends_later and isinstance(node, Linear) and isinstance(node.args[0], Apply):
            room -= node.size * after
            if room < 0:
                break
            layers.append((place, node.size))
        after += pass_seconds([node])
        bends_later |= node.varies and bool(node.relaxed_operands)
    symbols = ((0, moving), *layers[::-1])
    widest = max(node.size * sum(n for at, n in symbols if at <= place) for place, node in enumerate(space.nodes))
    return symbols if widest * batch_size(space) <= MOST_SLOPES else None


def for_large_graph(space: Space, cell: Cells) -> Tighten:
    """The quickest rule that gives a pass to every neuron that needs one."""
    return Tighten(float32=True, symbols=plan_symbols(space, cell))


def narrowed_by_forms(sketch: Sketch, cell: Cells) -> Cells:
    """In a large graph, forms show most neurons to be stable, and those then need no pass from any later plan."""
    if sketch.space.width < MANY_VARIABLES or not (symbols := plan_symbols(sketch.space, cell)):
        return cell
    rule = Tighten(targets=(), symbols=symbols)
    return sketch.tighten(rule.apply(sketch.space, cell), rule)


def cell_seconds(space: Space, symbols: Symbols) -> float:
    """About how long the forms of one cell take, with its last pass."""
    fixed = space.fixed_nodes()
    rows = sum(
        count * pass_seconds(node for node in space.nodes[place:] if node not in fixed)
        for place, count in ((0, OTHER_ROWS), *symbols)
    )
    return rows + INTERVAL_ROWS * pass_seconds(space.nodes)


def halvings_needed(space: Space, cell: Cells, rule: Tighten, most: int) -> float:
    """How often all the sides of one cell must be halved before the rule closes its parts around a few points."""
    points = cell.lo + (cell.hi - cell.lo) * np.random.default_rng(0).random((PROBES, cell.lo.shape[1]))
    copies, needed = cell.take(np.zeros(PROBES, int)), math.inf
    for halvings in range(min(most, MOST_HALVINGS), -1, -1):  # the smallest first, since a failure there ends it
        scale = 0.5**halvings
        parts = copies._replace(lo=points + (cell.lo - points) * scale, hi=points + (cell.hi - points) * scale)
        step = batch_size(space)
        batches = (parts.take(slice(start, start + step)) for start in range(0, PROBES, step))
        if not all(closes(space, rule.apply(space, batch), LinearRule()).all() for batch in batches):
            break
        needed = halvings
    return needed
