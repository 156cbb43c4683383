"""The ranges and sectors of an expansion's variables, on a batch of cells (lemma `atom-ranges`)."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.polynomials import ONE, Polynomial, PolynomialBounds, enclose_ratios
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.squares import facts
from outward.kernel.proof.squares.atoms import Atom, Call, Opaque, Pair, Part
from outward.kernel.proof.squares.expansion import RingExpansion

SECTORS = 3  # of each variable, at most


def carriers(atom: Atom | None) -> tuple[Polynomial, ...]:
    """The d of each sector that a variable has; `atom` is None for an input. Sector 0 is the variable's range."""
    has_more = isinstance(atom, Pair) or (isinstance(atom, Call) and atom.part is Part.REMAINDER)
    return (ONE, *atom.operands) if atom and has_more else (ONE,)


class SectorBounds(NamedTuple):
    """For each sector of a variable w: w = s·d + e, with s in `slopes`, |d| ≤ `carrier` and |e| ≤ `error`.

    Each is (cells, variables, SECTORS). The slopes are NaN where there is no such sector.
    """

    slopes: Interval
    carrier: Array
    error: Array

    @property
    def values(self) -> Interval:
        return self.slopes[..., 0]


class Operands:
    """Polynomials, each also split as a·x + rest, so that a bound on |a·x| can narrow its range."""

    def __init__(self, expansion: RingExpansion, polynomials: list[Polynomial], first: int) -> None:
        self.rows = slice(first, first + len(polynomials))  # of `Ranges.directions`
        expansion.spend(len(polynomials) * expansion.inputs // 8)  # a float takes far less room than a term
        self.directions = np.zeros((len(polynomials), expansion.inputs))
        rests = []
        for row, polynomial in zip(self.directions, polynomials, strict=True):
            inputs = [m[0] for m in polynomial if len(m) == 1 and m[0] < expansion.inputs]
            ratios = enclose_ratios((polynomial.numerators[i,], polynomial.denominator) for i in inputs)
            row[inputs] = np.nan_to_num(ratios.midpoint())  # any floats would do, as the rest is exact
            rests.append(expansion.add([(1, polynomial), *((-float(row[i]), Polynomial.variable(i)) for i in inputs)]))
        self.whole, self.rests = PolynomialBounds(polynomials), PolynomialBounds(rests)

    def on(self, values: Interval, radii: Array | None) -> Interval:
        whole = self.whole.on(values)
        if radii is None:
            return whole
        return whole.meet(Interval(-radii[:, self.rows], radii[:, self.rows]) + self.rests.on(values))


class Layer(NamedTuple):
    """Atoms of one kind, none of which reads another."""

    variables: list[int]
    atoms: list[Atom]
    operands: list[Operands]


class Ranges:
    """Bounds the inputs, the `wanted` variables and all that those read."""

    def __init__(self, expansion: RingExpansion, wanted: Iterable[int]) -> None:
        self.inputs, self.count = expansion.inputs, expansion.inputs + len(expansion.atoms)
        self.layers: list[Layer] = []
        directions, rows = [np.eye(self.inputs)], self.inputs
        for variables in _in_layers(expansion, set(wanted)):
            atoms, operands = [expansion.atoms[variable] for variable in variables], []
            for polynomials in zip(*(atom.operands for atom in atoms), strict=True):
                operands.append(Operands(expansion, list(polynomials), rows))
                directions.append(operands[-1].directions)
                rows += len(atoms)
            self.layers.append(Layer(variables, atoms, operands))
        self.directions = np.vstack(directions)  # each input, and then the a of each operand
        self.size = SECTORS * self.count + sum(
            2 * facts.PIECES * len(layer.atoms) + sum(each.whole.size for each in layer.operands)
            for layer in self.layers
        )

    def on(self, inputs: Interval, known: Mapping[Node, Interval], radii: Array | None = None) -> SectorBounds:
        """`inputs` are less the centre, and `known` is the same cells. `radii` bounds |a·x| for each direction a."""
        shape = (len(inputs.lo), self.count, SECTORS)
        bounds = SectorBounds(Interval(*np.full((2, *shape), np.nan)), np.ones(shape), np.zeros(shape))
        if radii is not None:
            inputs = inputs.meet(Interval(-radii[:, : self.inputs], radii[:, : self.inputs]))
        bounds.slopes[:, : self.inputs, 0] = inputs
        for layer in self.layers:
            operands = [each.on(bounds.values, radii) for each in layer.operands]
            match layer.atoms[0]:
                case Opaque():
                    _bound_opaque(bounds, layer, known)
                case Pair():
                    _bound_pairs(bounds, layer, *operands)
                case Call():
                    _bound_calls(bounds, layer, *operands)
        return bounds


def _in_layers(expansion: RingExpansion, wanted: set[int]) -> list[list[int]]:
    """An atom reads only variables with lower numbers."""
    reads = {}
    for variable, atom in reversed(expansion.atoms.items()):
        if variable in wanted:
            reads[variable] = {read for operand in atom.operands for read in operand.variables()}
            wanted |= reads[variable]
    depths: dict[int, int] = {}
    layers: dict[tuple[int, str], list[int]] = {}
    for variable in sorted(reads):
        atom = expansion.atoms[variable]
        depths[variable] = 1 + max((depths.get(read, 0) for read in reads[variable]), default=0)
        kind = f"{atom.name} {atom.part.name}" if isinstance(atom, Call) else type(atom).__name__
        layers.setdefault((depths[variable], kind), []).append(variable)
    return [layers[key] for key in sorted(layers)]


def _bound_opaque(bounds: SectorBounds, layer: Layer, known: Mapping[Node, Interval]) -> None:
    atoms = cast(list[Opaque], layer.atoms)
    nodes = enclose(ancestors(atom.node for atom in atoms), known)
    for variable, atom in zip(layer.variables, atoms, strict=True):
        bounds.slopes[:, variable, 0] = nodes[atom.node][:, atom.element] - Interval.around([atom.less])


def _bound_pairs(bounds: SectorBounds, layer: Layer, left: Interval, right: Interval) -> None:
    """Each factor is the slope of the sector that the other carries."""
    for sector, slopes in enumerate([left * right, right, left]):
        bounds.slopes[:, layer.variables, sector] = slopes
    bounds.carrier[:, layer.variables, 1], bounds.carrier[:, layer.variables, 2] = abs(left).hi, abs(right).hi


def _bound_calls(bounds: SectorBounds, layer: Layer, offset: Interval) -> None:
    calls, variables = cast(list[Call], layer.atoms), layer.variables
    function, start = calls[0].function, Interval.around(call.start for call in calls)
    match calls[0].part:
        case Part.VALUE:
            bounds.slopes[:, variables, 0] = function.enclose(start + offset)
        case Part.CHORD:
            bounds.slopes[:, variables, 0] = facts.chord_slopes(function, start, offset)
        case Part.CURVATURE:
            bounds.slopes[:, variables, 0] = facts.curvatures(function, start, offset)
        case Part.REMAINDER:
            value, slope = (Interval.around(getattr(call, name) for call in calls) for name in ("value", "slope"))
            exact = np.array([facts.exact_value(function, call.start) == call.value for call in calls])
            error = np.where(exact, 0.0, abs(function.enclose(start) - value).hi)
            slopes = facts.chord_slopes(function, start, offset) - slope
            by_sector = slopes * offset + Interval(-error, error)
            direct = function.enclose(start + offset) - value - slope * offset
            # Each of the two is a bound by itself, so one that is NaN may be left out.
            tighter = Interval(np.fmax(by_sector.lo, direct.lo), np.fmin(by_sector.hi, direct.hi))
            bounds.slopes[:, variables, 0], bounds.slopes[:, variables, 1] = tighter, slopes
            bounds.carrier[:, variables, 1], bounds.error[:, variables, 1] = abs(offset).hi, error
