"""Sums of squares of any degree, for an obligation that is a polynomial in a few inputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement, count, pairwise
from math import comb, prod, sqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse

from outward.interface.certificates import exactly
from outward.interface.graphs import Array, Interval
from outward.interface.squares import Monomial, Polynomial, Squares, SquaresRule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares import sdp

Coefficients = Mapping[Monomial, float]
MOST_MEMBERS = 130


class Block(NamedTuple):
    """weight·zᵀGz, for some semidefinite G."""

    members: Sequence[Monomial]
    weight: Coefficients


def gram_factors(target: Coefficients, blocks: Sequence[Block], budget: Budget) -> list[Array] | None:
    """A factor L for each block, such that target = Σ weight·|Lz|² + δ·|Dz|² nearly, for a δ > 0 and a diagonal D.

    That z is the first block's, whose weight is 1. A semidefinite program maximises δ, which covers its own errors.
    """
    sizes = _sizes(target, blocks[0].members)
    scales = [np.array([sizes.get(member, 1.0) for member in block.members]) for block in blocks]
    rows: dict[Monomial, int] = defaultdict(lambda: len(rows))
    entries, ends = [], [0]  # (row, variable, coefficient); and where each block's variables end
    for block, scale in zip(blocks, scales, strict=True):
        pairs = combinations_with_replacement(block.members, 2)
        weights = sdp.packed(np.outer(scale, scale))
        for variable, (left, right), weight in zip(count(ends[-1]), pairs, weights, strict=False):
            entries += [(rows[tuple(sorted(left + right + m))], variable, weight * c) for m, c in block.weight.items()]
        ends.append(ends[-1] + len(weights))
    entries += [(rows[tuple(sorted(2 * member))], ends[-1], size**2) for member, size in sizes.items()]
    if not rows.keys() >= target.keys():
        return None
    places, variables, values = zip(*entries, strict=True)
    matrix = sparse.csr_array((values, (places, variables)))
    norms = np.sqrt(matrix.power(2).sum(1))
    wanted = np.array([target.get(monomial, 0.0) for monomial in rows])
    matching = sdp.Affine(-wanted / norms, sparse.diags_array(1 / norms) @ matrix)
    picks = sparse.eye_array(ends[-1] + 1, format="csr")
    spans = [slice(*span) for span in pairwise(ends)]
    cones = [sdp.Affine(np.zeros(span.stop - span.start), picks[span]) for span in spans]
    ceiling = sdp.Affine(np.array([0.01]), -picks[[-1]])  # there is no use in more
    x = sdp.minimise(-picks[[-1]].toarray()[0], cones, budget, nonnegative=[ceiling], zero=[matching], accuracy=1e-6)
    if x is None or not x[-1] > 0:
        return None
    grams = [sdp.unpacked(x[span]) for span in spans]
    grams[0] += x[-1] / 2 * np.eye(len(grams[0]))
    return [_factor(gram) * scale for gram, scale in zip(grams, scales, strict=True)]


def _sizes(target: Coefficients, members: Sequence[Monomial]) -> dict[Monomial, float]:
    """For each member, the root of the greatest coefficient of twice its degree. A constant may be far the least."""
    greatest: dict[int, float] = defaultdict(float)
    for monomial, coefficient in target.items():
        greatest[len(monomial)] = max(greatest[len(monomial)], abs(coefficient))
    fallback = max(greatest.values(), default=0.0) or 1.0
    return {member: sqrt(greatest[2 * len(member)] or fallback) for member in members}


def _factor(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-12 * np.abs(values).max()
    return (vectors[:, kept] * np.sqrt(values[kept])).T


def by_gram(
    rule: SquaresRule,
    terms: Mapping[int, Polynomial],
    inputs: Interval,
    sizes: Array,
    names: Sequence[str],
    budget: Budget,
) -> SquaresRule | None:
    """Putinar's form: the first term, less squares times each other term and times each side of the cell.

    `inputs` is the cell less the rule's centre, `sizes` are those of the inputs, and `names` are their formulas.
    """
    first, *others = terms
    used = sorted({variable for polynomial in terms.values() for variable in polynomial.variables()})
    half, lowest = (max(map(len, terms[first]), default=0) + 1) // 2, min(map(len, terms[first]), default=0) // 2
    if half < 2 or used[-1] >= len(names) or comb(len(used) + half, half) > MOST_MEMBERS:
        return None
    units = {i: Fraction(f"{sizes[i]:.3g}") or Fraction(1) for i in used}
    scaled = {i: f"({names[i]}/{exactly(units[i])})" for i in used}

    def block(weight: Coefficients) -> Block:
        degrees = range(half - (max(map(len, weight)) + 1) // 2, lowest - 1, -1)
        return Block([member for degree in degrees for member in combinations_with_replacement(used, degree)], weight)

    def in_units(polynomial: Polynomial, sign: int) -> dict[Monomial, float]:
        return {m: float(sign * polynomial[m] * prod(units[i] for i in m)) for m in polynomial}

    def formulas(members: Sequence[Monomial]) -> tuple[str, ...]:
        return tuple("*".join(scaled[i] for i in member) or "1" for member in members)

    parts: list[tuple[Block, str, int | None]] = [(block({(): 1.0}), "1", None)]  # each with its weight and term
    for term in (term for term in others if terms[term]):
        size = Fraction(f"{max(map(abs, in_units(terms[term], 1).values())):.3g}")
        parts.append((block({m: c / size for m, c in in_units(terms[term], -1).items()}), exactly(1 / size), term))
    for i in used:  # each side is moved out a little, so that its enclosure shows its sign
        lo, hi = (float(end[i] / units[i]) for end in (inputs.lo, inputs.hi))
        reach = float(f"{max(lo**2, hi**2) * (1 + 1e-6):.8g}")
        parts.append((block({(): 1.0, (i, i): -1 / reach}), f"1 - {scaled[i]}**2/{reach}", None))
        if lo > 0 or hi < 0:
            end = float(f"{(lo if lo > 0 else hi) * (1 - 1e-6):.8g}")
            parts.append((block({(): -1.0, (i,): 1 / end}), f"{scaled[i]}/({end}) - 1", None))
    parts = [part for part in parts if part[0].members]
    factors = gram_factors(in_units(terms[first], 1), [part[0] for part in parts], budget)
    if factors is None:
        return None
    squares = [
        Squares(formulas(each.members), factor, weight, term)
        for (each, weight, term), factor in zip(parts, factors, strict=True)
        if len(factor)
    ]
    basis = formulas([member for member in parts[0][0].members if member])
    return replace(rule, multipliers=((first, Fraction(1)),), basis=basis, squares=tuple(squares), ellipsoid=None)
