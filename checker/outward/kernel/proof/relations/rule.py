"""The rule that closes a leaf by a whole proof of a related obligation (lemma `related-obligation`)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from outward.errors import require
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations.differences import differences_within
from outward.kernel.proof.relations.monotone import MonotoneRule
from outward.kernel.proof.relations.products import ProductsRule
from outward.kernel.proof.relations.rewriting import Pairs, merged, paired
from outward.kernel.proof.rules import AffineRule, Floats, Integers, IntervalRule, LinearRule
from outward.kernel.proof.tighten import Tighten

InnerRule = IntervalRule | AffineRule | LinearRule | MonotoneRule | ProductsRule | Tighten


@dataclass(frozen=True)
class RelationRule:
    """`Tree` replays its steps. They cannot include this rule, so proofs nest once at most."""

    kind: ClassVar = "relation"
    # The steps, as in a `Proof` with `every_operand`.
    actions: Integers
    arguments: Integers
    values: Floats
    rules: tuple[InnerRule, ...]
    # What they are a proof of.
    pairs: tuple[Pairs, ...] = ()
    differences: Integers | None = None  # rows (moved input, its base)
    limits: Integers | None = None  # the terms that bound those differences

    def related(self, space: Space, cell: Cells) -> Obligation:
        """An obligation that holds only if no point of this one cell meets one of its goals."""
        in_float32 = any(isinstance(rule, Tighten) and rule.float32 for rule in self.rules)
        require(not (in_float32 and self.pairs), "passes through pairs cannot run in float32")
        box, goals = space.known(cell)[space.graph.input], space.goals(cell)[0]
        pairs = np.zeros((0, 2), int) if self.differences is None else self.differences
        limits = np.zeros(0, int) if self.limits is None else self.limits
        differences = differences_within(box, space.obligation.terms, goals, pairs, limits)
        return paired(merged(space.obligation, box, goals, differences), self.pairs)
