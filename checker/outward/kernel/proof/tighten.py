"""The step that proves tighter bounds on a cell's variables. Every step below it reuses them (lemma `tightening`).

It goes through the graph once. Each variable gets backward passes over the bounds proved so far, and the nodes after it
are then enclosed from its new bounds. A *side* is one bound of one element: 2·i for the lower bound of element i, and
2·i + 1 for its upper bound, which is found as a lower bound on its negative.

With `symbols`, an affine form goes along with each node's interval, and narrows the variables. Where few inputs move,
that costs about as much as a few rows of one pass, and leaves few neurons that need passes of their own.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import product, starmap
from typing import ClassVar

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, require_ieee_defaults
from outward.kernel.arithmetic.steps import pick
from outward.kernel.enclosures.affine import RunningForms
from outward.kernel.enclosures.intervals import Bounds, enclose_node
from outward.kernel.enclosures.linear import Hints, Linearisation
from outward.kernel.enclosures.patches import image_shape, patches, reached
from outward.kernel.enclosures.pruning import StripsMemo, vanishes
from outward.kernel.enclosures.single_precision import SinglePrecision
from outward.kernel.graph.nodes import Apply, Node
from outward.kernel.graph.nodes.pairs import Change
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.rules import MAX_ROW_ELEMENTS, Bytes, Integers, slope_hints

LOWER, UPPER = 0, 1
PASS_ELEMENTS = 2**17  # coefficients in one pass, to stay in cache
LEAST_ROWS = 128  # and yet enough for BLAS
LOPSIDED = 6  # how much further from its reference the side of a variable that is spared may lie
LOOSE = 2.0**-4  # of an affine form's radius
NEGLIGIBLE = 2.0**-30  # of the greatest magnitude in a node


@dataclass(frozen=True)
class Targets:
    """Bounds to prove: 2·v for the lower bound of variable v, and 2·v + 1 for its upper bound."""

    sides: Integers
    neurons: Integers | None = None
    slopes: Bytes | None = None  # (sides, neurons)


@dataclass(frozen=True)
class Tighten:
    """Bounds the listed targets or, if there is no list, each variable whose relaxation it may improve."""

    kind: ClassVar = "tighten"
    targets: tuple[Targets, ...] | None = None
    float32: bool | None = None  # passes without slope hints run in float32: sooner, and a little wider
    symbols: tuple[tuple[int, int], ...] | None = None  # a node's place in `Space.nodes`, and its number of symbols

    def apply(self, space: Space, cells: Cells) -> Cells:
        return space.narrowed(cells, self.linearise(space, cells).bounds)

    def linearise(self, space: Space, cells: Cells) -> Linearisation:
        """The model's bounds grow node by node. A pass from a node reads only those that are already there."""
        known, bounds = space.known(cells), Bounds()
        strips = space.memo.remembered("strips", StripsMemo)
        double = Linearisation(space.nodes, bounds, prune=True, strips=strips)
        has_ball = space.graph.ball is not None  # passes in float32 cannot use it, and no interval does
        model = SinglePrecision(double, strips) if self.float32 and not has_ball else double
        mixings: dict[Node, int] = {}  # with fewer than two sums behind a variable, its interval is already tight
        forms = self._running_forms(space, bounds)
        for node in space.nodes:
            bounds[node] = enclose_node(node, bounds, known)
            form = None if forms is None else forms.advance(node)
            mixings[node] = max((mixings[arg] for arg in node.args), default=0) + node.mixes
            if node not in space.readers:
                continue
            if form is not None and len(form.slopes):  # a bound that is NaN stays so: the node may have no value there
                bounds[node] = bounds[node].meet(form.range().unbounded_where_unknown())
            if self.targets is not None:
                for targets in self.targets:
                    _tighten_listed(space, model, node, targets)
            elif mixings[node] + has_ball > 1:
                _tighten_bent(space, model, node, True if form is None else _is_loose(form))
        return double

    def _running_forms(self, space: Space, bounds: Bounds) -> RunningForms | None:
        if self.symbols is None:
            return None
        counts = {space.nodes[place]: count for place, count in self.symbols if 0 <= place < len(space.nodes)}
        return RunningForms(space.nodes, bounds, counts, space.fixed_nodes())


def _is_loose(form: Affine) -> Array:
    """Where a pass may be worth its cost. It can win back no more than twice the form's error."""
    negligible = NEGLIGIBLE * np.fmax.reduce(form.magnitude, 1, keepdims=True)
    return ~(form.error <= LOOSE * form.radius + negligible)


def _tighten_bent(space: Space, model: Linearisation, node: Node, loose: Array | bool) -> None:
    """Proves one side of each element that bends, and then the other side where that is still of use.

    In float64 the upper side is first, and the lower one is spared where a ReLU is dead: proofs in format 1 rely on
    that. In float32 the first side is the one that may make a ReLU straight, and the other is spared if it does,
    unless that side is so far out that it would swell the later charges for rounding.
    """
    readers = space.readers[node]
    bent = [_bends(reader, model.bounds[node], model.bounds) & loose for reader in readers]
    if _patch_shape(model, node):
        marks = space.memo.remembered("reached", lambda: reached(space.nodes))
        bent = [wanted & marks[node] for wanted in bent]
    if not any(wanted.any() for wanted in bent):
        return
    middle = model.reference(node) if isinstance(model, SinglePrecision) else None
    first = UPPER if middle is None else np.where(middle > 0, LOWER, UPPER)
    tighten_where(model, node, np.logical_or.reduce(bent), first)
    x = model.bounds[node]
    needs_both = middle is None or x.hi - middle > LOPSIDED * (middle - x.lo)
    for wanted, reader in zip(bent, readers, strict=True):
        if isinstance(reader, Apply):
            wanted &= ~vanishes(reader.enclose([x])) & (reader.function.bends(x) | needs_both)
    tighten_where(model, node, np.logical_or.reduce(bent), 1 - first)


def _bends(reader: Node, x: Interval, bounds: Bounds) -> Array:
    """Where tighter bounds on x, which is a relaxed operand of `reader`, may improve its relaxation."""
    if isinstance(reader, Change):
        return reader.bends(*(bounds[arg] for arg in reader.args[:2])) & (x.lo < x.hi)
    return reader.function.bends(x) if isinstance(reader, Apply) else x.lo < x.hi


def tighten_where(model: Linearisation, node: Node, wanted: Array, side: Array | int) -> None:
    """Proves the given side of each element that `wanted`, (cells, size), marks."""
    numbers = np.broadcast_to(2 * np.arange(node.size) + side, wanted.shape)
    found = np.full((len(wanted), 2 * node.size), -np.inf)
    passes = _cell_by_cell if _patch_shape(model, node) else _cells_together
    for cells, sides in passes(model, node, wanted, numbers):
        found[cells[:, None], sides] = _lower(model, node, sides, cells if len(cells) > 1 else _only(cells[0]), {})
    _narrow(model, node, np.where(wanted.repeat(2, 1), found, -np.inf))


def _cell_by_cell(model: Linearisation, node: Node, wanted: Array, numbers: Array) -> Iterator[tuple[Array, Array]]:
    """The cells of each pass, and their sides."""
    for cell, marks in enumerate(wanted):
        sides = numbers[cell, marks]
        for rows in _passes(model, node, sides):
            yield np.array([cell]), sides[None, rows]


def _cells_together(model: Linearisation, node: Node, wanted: Array, numbers: Array) -> Iterator[tuple[Array, Array]]:
    """A pass has the same number of rows for each of its cells. So cells go together that want about as many bounds,
    and one that wants fewer fills its rows with other elements, whose results are not used.
    """
    counts, most = wanted.sum(1), _rows_per_pass(model)
    wanted_first = np.argsort(~wanted, 1, kind="stable")
    sides = np.take_along_axis(numbers, wanted_first, 1)
    waiting = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]  # the cells that want most first
    while len(waiting):
        needed = counts[waiting[0]]
        cells, waiting = np.split(waiting, [max(1, most // needed)])
        for start in range(0, needed, most):
            yield cells, sides[cells, start : min(start + most, needed)]


def _only(cell: int) -> slice:
    """A slice picks one cell's steps without copying them."""
    return slice(cell, cell + 1)


def _tighten_listed(space: Space, model: Linearisation, node: Node, targets: Targets) -> None:
    """Proves those of the targets that are sides of this node, one cell at a time."""
    require(targets.sides.ndim == 1, "sides must be a list")
    sides = targets.sides - 2 * space.places[node].start
    mine = np.flatnonzero((sides >= 0) & (sides < 2 * node.size))
    if not len(mine):
        return
    found = np.full((len(model.bounds[node].lo), 2 * node.size), -np.inf)
    passes = _passes(model, node, sides[mine])
    model.step(node)  # in float32 this makes all the earlier steps too, which threads must not do side by side

    def run_pass(number: int, which: int) -> None:
        rows, cell = mine[passes[which]], _only(number)
        hints: Hints = {}
        if targets.neurons is not None and targets.slopes is not None:
            shaped = targets.slopes.shape == (len(sides), targets.neurons.size)
            require(shaped, "slopes must have a row for each side and a column for each neuron")
            earlier = ((variable, model.bounds[variable]) for variable in space.readers if variable.index < node.index)
            bounds = {variable: Interval(pick(x.lo, cell), pick(x.hi, cell)) for variable, x in earlier}
            hints = slope_hints(space, targets.neurons, targets.slopes[None, rows], bounds)
        found[number, sides[rows]] = _lower(model, node, sides[None, rows], cell, hints)[0]

    _run_all(run_pass, list(product(range(len(found)), range(len(passes)))), space.threads)
    _narrow(model, node, found)


def _run_all(work: Callable[[int, int], None], tasks: list[tuple[int, int]], threads: int) -> None:
    """Passes are independent, and numpy releases the interpreter's lock during each product."""
    if min(threads, len(tasks) // 2) < 2:
        list(starmap(work, tasks))
        return

    def prepared(*task: int) -> None:
        with np.errstate(all="ignore"):
            require_ieee_defaults()
            work(*task)

    with ThreadPoolExecutor(threads) as pool:
        # Each runs in a copy of this thread's context, which holds its time limit.
        for future in [pool.submit(copy_context().run, partial(prepared, *task)) for task in tasks]:
            future.result()


def _patch_shape(model: Linearisation, node: Node) -> tuple[int, int, int] | None:
    """The node's shape, if it is an image whose neurons are bounded patch by patch."""
    return image_shape(node) if model.pruning and model.pruning.in_patches else None


def _passes(model: Linearisation, node: Node, sides: Array) -> list[Array]:
    """Divides one cell's sides among passes, by their positions in the list."""
    if not len(sides):
        return []
    most = _rows_per_pass(model)
    if shape := _patch_shape(model, node):
        return patches(sides // 2, shape, most)
    return np.split(np.arange(len(sides)), range(most, len(sides), most))


def _rows_per_pass(model: Linearisation) -> int:
    """Few enough for the cache where layers are narrow, and enough for BLAS where they are wide."""
    sizes = [node.size for node in model.bounds]
    widest = max(sizes)
    least = 2 * LEAST_ROWS if isinstance(model, SinglePrecision) else LEAST_ROWS
    rows = max(PASS_ELEMENTS // widest, min(least, 8 * PASS_ELEMENTS // widest))
    return max(min(rows, MAX_ROW_ELEMENTS // sum(sizes)), 1)  # every node may hold coefficients at once


def _lower(model: Linearisation, node: Node, sides: Array, cells: Array | slice, hints: Hints) -> Array:
    """One pass (lemma `backward-pass`), with a row for each of `sides`, (cells, rows)."""
    return model.lower_elements(node, sides // 2, 1.0 - 2 * (sides % 2), cells, hints)


def _narrow(model: Linearisation, node: Node, found: Array) -> None:
    """`found` is (cells, sides). A pass that failed gives NaN, which proves nothing."""
    proved = Interval(found[:, LOWER::2], -found[:, UPPER::2])
    model.bounds[node] = model.bounds[node].meet(proved.unbounded_where_unknown())
