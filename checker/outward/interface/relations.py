"""The rules that relate two networks, or two inputs of one."""

from outward.kernel.proof.relations import MonotoneRule, Pairs, RelationRule
from outward.kernel.proof.relations.forms import Forms
from outward.kernel.proof.relations.rewriting import paired

__all__ = ["Forms", "MonotoneRule", "Pairs", "RelationRule", "paired"]
