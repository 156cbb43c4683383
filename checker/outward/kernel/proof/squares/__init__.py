"""The sums-of-squares rule. Read `rule.py` first; `proofs/squares.md` has the argument."""

from outward.kernel.proof.squares.rule import Sectors, Squares, SquaresRule

__all__ = ["Sectors", "Squares", "SquaresRule"]
