"""Formulas as the sums-of-squares rule lifts them: linear in w = (1, inputs, atoms).

An *atom* is what is left of a product or a function once its tangent is taken off. It lies in *sectors*, each of
which is a pair of lines.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from outward.interface.graphs import Apply, Array, Interval, Node, Product, ancestors
from outward.interface.proofs import Point
from outward.interface.squares import Basis, Lifting, Ranges, SectorBounds
from outward.interface.systems import Dynamics
from outward_trainer.prover.squares.pencil import Procedure, SectorTable, climb, vector


class Lifted:
    """`own` are the inputs that W is a form in, and `rows` has a row over w for each formula."""

    def __init__(self, dynamics: Dynamics, formulas: Sequence[Node], centre: Point, own: Array) -> None:
        self.dynamics, self.inputs = dynamics, dynamics.box - Interval.around(centre)
        lifting = Lifting(dynamics.graph, centre)
        lifting.expand(formulas)  # all at once, so that the atoms get the numbers that the rule will give them
        self.variables = [v for v in range(lifting.inputs + len(lifting.atoms)) if lifting.varies(v)]
        basis = Basis([(v,) for v in self.variables], lifting)
        self.polynomials = [lifting.of(formula)[0] for formula in formulas]
        self.rows = np.array([vector(polynomial, basis) for polynomial in self.polynomials])
        self.own = 1 + own  # their places in w
        used = np.abs(self.rows).sum(0) > 0
        used[self.own] = True
        table = SectorTable.of(lifting, basis, used)
        # An own input is bounded by W, and an atom by its sectors. Only the rest need their ranges as facts.
        has_sector = np.isin(table.variables, table.variables[table.numbers > 0])
        self.table = table.take((table.numbers > 0) | ~has_sector & ~np.isin(table.variables, own))
        self.others = np.setdiff1d(self.table.places, self.own)
        self.ranges = Ranges(lifting, self.variables)
        self._gain = 1.0  # the last that `proportions` showed
        self.operands = self.ranges.directions[lifting.inputs :]  # the linear part of what each atom reads

    def bounds(self, radii: Array | None, bounded: Array) -> SectorBounds:
        """`radii`, as (cases, directions), bound each direction's part in `bounded`. The box bounds other inputs."""
        if radii is not None:
            rest = np.delete(np.arange(self.inputs.lo.shape[1]), bounded)
            radii = radii + np.abs(self.ranges.directions[:, rest]) @ abs(self.inputs).hi[0, rest]
        inputs = self.inputs[np.zeros(1 if radii is None else len(radii), int)]
        return self.ranges.on(inputs, {self.dynamics.graph.input: self.dynamics.box}, radii)

    def slopes(self, bounds: SectorBounds, least_width: float) -> tuple[Array, Array]:
        low, high = self.table.slopes(bounds)
        room = least_width * ((high - low < 1e-9) & (self.table.numbers > 0))
        return low - room, high + room

    def sizes(self, bounds: SectorBounds) -> Array:
        """Of the members of w. An atom in a sector of no width still needs a scale."""
        sizes = np.append(1.0, np.nan_to_num(abs(bounds.values[0, self.variables]).hi, nan=1.0))
        sectors = self.table.take(self.table.numbers > 0)
        np.maximum.at(sizes, sectors.places, 1e-4 * np.abs(sectors.carriers) @ sizes)
        return np.where(sizes > 0, sizes, 1.0)

    def proportions(self, outputs: Array, form: Array, slopes: tuple[Array, Array], sizes: Array) -> Array | None:
        """Multipliers that show |outputs·w|² ≤ γ·wᵀ·form·w, for nearly the least γ. None if none are found."""

        def shown(gain: float, start: Array | None) -> Array | None:
            procedure = Procedure(gain * form - outputs.T @ outputs, self.table, slopes, sizes)
            found = climb(procedure.posed, procedure.start if start is None else start, enough=1e-3)
            return found.multipliers if found else None

        while (multipliers := shown(self._gain, None)) is None:
            self._gain *= 8
            if self._gain > 1e8:
                self._gain = 1.0
                return None
        while self._gain > 1e-8 and (better := shown(self._gain / 2, multipliers)) is not None:
            multipliers, self._gain = better, self._gain / 2
        return multipliers


def count_nonlinear(formulas: Iterable[Node]) -> int:
    """About how many atoms their lifting has."""
    nodes = (node for node in ancestors(formulas) if isinstance(node, Apply | Product))
    return sum(node.size for node in nodes if all(arg.varies for arg in node.args))
