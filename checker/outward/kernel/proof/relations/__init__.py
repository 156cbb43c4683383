"""The steps that compare two networks, or one network at two inputs. `proofs/relations.md` argues them."""

from outward.kernel.proof.relations.monotone import MonotoneRule
from outward.kernel.proof.relations.products import ProductsRule
from outward.kernel.proof.relations.rewriting import Pairs
from outward.kernel.proof.relations.rule import RelationRule

__all__ = ["MonotoneRule", "Pairs", "ProductsRule", "RelationRule"]
