"""The rules that relate two networks, or two inputs of one."""

from outward.kernel.graph.nodes.pairs import Paired
from outward.kernel.proof.relations import MonotoneRule, Pairs, ProductsRule, RelationRule
from outward.kernel.proof.relations.forms import Forms
from outward.kernel.proof.relations.products import FactKind, linear_facts
from outward.kernel.proof.relations.rewriting import paired

__all__ = [
    "FactKind",
    "Forms",
    "MonotoneRule",
    "Paired",
    "Pairs",
    "ProductsRule",
    "RelationRule",
    "linear_facts",
    "paired",
]
