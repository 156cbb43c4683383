"""Writes uᵀM(q)u as a sum of squares plus floor·|u/units|², for a mass matrix of sines and cosines.

A mechanism's kinetic energy is a sum of squares of velocities, each a combination of cos φ·(ℓ·u) and sin φ·(ℓ·u) for
some link's angle φ and row ℓ. The angles show in M as the differences φ − φ′, and the rows as the ranges of those
waves' coefficients. A semidefinite program then finds the Gram matrix with the greatest floor.
"""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations_with_replacement, pairwise, permutations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, null_space

from outward.interface.graphs import Array
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares import sdp

Angle = tuple[Fraction, ...]  # its coefficient on each input, and then its constant
Waves = dict[tuple[str, Angle], dict[tuple[int, int], float]]  # for ("cos" or "sin", angle): its entries in M
MOST_MEMBERS = 150
NOISE = 1e-9


class Gram(NamedTuple):
    """uᵀM(q)u = |factor·z|² + uᵀ·rest·u, where z lists cos φ·(ℓ·u) for each member, and then sin φ·(ℓ·u)."""

    angles: list[Angle]
    rows: Array  # ℓ, for each member
    factor: Array
    rest: Array
    floor: float


class _Code:
    """Packs an angle into one whole number, so that sums of angles are sums of numbers."""

    def __init__(self, angles: list[Angle]) -> None:
        self.length, self.denominator = len(angles[0]), math.lcm(*(x.denominator for each in angles for x in each))
        self.base = 8 * len(angles) * int(max(abs(x) for each in angles for x in each) * self.denominator) + 1

    def packed(self, angle: Angle) -> int:
        return sum(int(x * self.denominator) * self.base**i for i, x in enumerate(angle) if x)

    def unpacked(self, number: int) -> Angle:
        digits = []
        for _ in range(self.length):
            digits.append((number + self.base // 2) % self.base - self.base // 2)
            number = (number - digits[-1]) // self.base
        return tuple(Fraction(digit, self.denominator) for digit in digits)


def _link_angles(frequencies: set[int]) -> list[int]:
    """A short list whose differences include each of the positive frequencies. It grows greedily."""
    angles, uncovered = [0], set(frequencies)
    while uncovered and len(angles) <= MOST_MEMBERS:
        if len(angles) == 1:
            votes = Counter(sign * f for f in sorted(uncovered) for sign in (1, -1))
        else:
            votes.update(angles[-1] + sign * f for f in sorted(uncovered) for sign in (1, -1))
        likely = [*(angle for angle, _ in votes.most_common(8)), min(uncovered)]
        angles.append(max(likely, key=lambda new: len({abs(new - old) for old in angles} & uncovered)))
        uncovered -= {abs(angles[-1] - old) for old in angles}
        del votes[angles[-1]]
    return angles


def mass_gram(constant: Array, waves: Waves, units: Array, budget: Budget) -> Gram | None:
    """M is `constant` plus the waves."""
    if not waves:
        floor = np.linalg.eigvalsh(constant * units[:, None] * units)[0]
        return Gram([], np.zeros((0, len(units))), np.zeros((0, 0)), constant, floor)
    code, scale = _Code([angle for _, angle in waves]), constant.diagonal() ** -0.5  # M then has a unit diagonal
    blocks: dict[int, dict[tuple[int, int], complex]] = defaultdict(lambda: defaultdict(complex))
    for (name, angle), entries in waves.items():  # M has Re(block·e^(i·frequency))
        number = code.packed(angle)
        for (i, j), value in entries.items():
            phase = 1 if name == "cos" else -1j if number > 0 else 1j
            blocks[abs(number)][i, j] += phase * value * scale[i] * scale[j]
    angles = _link_angles(set(blocks))
    weights = (scale / units) ** 2
    for rows in _row_choices(angles, blocks, len(units)):
        if sum(map(len, rows)) <= MOST_MEMBERS and (family := _matching_grams(angles, rows, blocks)):
            found = _best_gram(family, rows, constant * scale[:, None] * scale, weights, budget)
            if found:
                factor, rest, floor = found
                members = [code.unpacked(angle) for angle, own in zip(angles, rows, strict=True) for _ in own]
                return Gram(members, np.vstack(rows) / scale, factor, rest / scale[:, None] / scale, floor)
    return None


def _row_choices(angles: list[int], blocks: dict, count: int) -> list[list[Array]]:
    """For each angle, first the rows that all of its waves have in their range, and then those that any has."""
    totals, numbers = np.zeros((len(angles), count, count)), np.zeros(len(angles))
    for (a, first), (_, second) in permutations(enumerate(angles), 2):
        if first - second in blocks:
            support, block = _dense(blocks[first - second])
            vectors, values, _ = np.linalg.svd(np.hstack([block.real, block.imag]), full_matrices=False)
            spanning = vectors[:, values > NOISE * values[0]]
            for end in (a, angles.index(second)):
                totals[end][np.ix_(support, support)] += spanning @ spanning.T
                numbers[end] += 1
    choices: list[list[Array]] = [[], []]
    for total, number in zip(totals, numbers, strict=True):
        values, vectors = np.linalg.eigh(total)
        vectors = np.where(np.abs(vectors) > 1e-12, vectors, 0.0)
        shared, either = vectors[:, values > number - 1e-7].T, vectors[:, values > 1e-7].T
        choices[0].append(shared if len(shared) else either)
        choices[1].append(either)
    return choices


def _dense(entries: dict[tuple[int, int], complex], more: Array | tuple = ()) -> tuple[Array, Array]:
    """The indices that the entries use, with `more`, and the matrix over those."""
    support = np.unique([*(i for pair in entries for i in pair), *more]).astype(int)
    block = np.zeros((len(support), len(support)), complex)
    for (i, j), value in entries.items():
        block[support.searchsorted(i), support.searchsorted(j)] = value
    return support, block


class _Family(NamedTuple):
    """The Hermitian Gram matrices that give M's waves: `base` plus any real combination of `free`."""

    base: Array
    free: list[sparse.coo_array]  # each with its upper part alone


def _matching_grams(angles: list[int], rows: list[Array], blocks: dict) -> _Family | None:
    starts = np.cumsum([0, *map(len, rows)])
    members, size = np.vstack(rows), starts[-1]
    is_complex = any(value.imag for block in blocks.values() for value in block.values())
    phases = (1, 1j) if is_complex else (1,)
    entries: dict[int, list[tuple[int, int]]] = defaultdict(list)  # of the Gram matrix, by their frequency
    for (a, first), (b, second) in permutations(enumerate(angles), 2):
        if first > second:
            entries[first - second] += [(i, j) for i in range(*starts[a : a + 2]) for j in range(*starts[b : b + 2])]
    base, free = np.zeros((size, size), complex), []
    for frequency, pairs in entries.items():
        left, right = np.array(pairs, int).reshape(-1, 2).T
        support, wanted = _dense(blocks.get(frequency, {}), np.flatnonzero(members[[*left, *right]].any(0)))
        products = members[left][:, support, None] * members[right][:, None, support]
        design = (products + products.mT).reshape(len(pairs), -1).T
        values = np.linalg.lstsq(design, wanted.ravel())[0]
        if np.abs(design @ values - wanted.ravel()).max(initial=0) > NOISE:
            return None
        base[left, right] = values
        for direction in null_space(design.T @ design, NOISE).T if len(pairs) > 1 else ():
            free += [sparse.coo_array((phase * direction, (left, right)), (size, size)) for phase in phases]
    for start, stop in pairwise(starts):  # these entries change only the constant part
        for i, j in combinations_with_replacement(range(start, stop), 2):
            free += [sparse.coo_array(([phase], ([i], [j])), (size, size)) for phase in phases[: 1 + (i != j)]]
    base = base + base.conj().T
    return _Family(base if is_complex else base.real, free) if entries.keys() >= blocks.keys() else None


def _best_gram(
    family: _Family, rows: list[Array], constant: Array, weights: Array, budget: Budget
) -> tuple[Array, Array, float] | None:
    """Maximises the floor for which the Gram matrix, and what it leaves of the constant less floor·weights, are PSD."""
    members, is_complex = np.vstack(rows), np.iscomplexobj(family.base)
    same_angle = block_diag(*(np.ones((len(own), len(own))) for own in rows))

    def real(gram: Array) -> Array:
        return np.block([[gram.real, gram.imag], [-gram.imag, gram.real]]) if is_complex else gram.real

    def used(gram: Array) -> Array:
        return members.T @ (gram.real * same_angle) @ members

    free = [each.toarray() + each.toarray().conj().T for each in family.free]
    unit = weights.max()
    in_gram = np.array([*(sdp.packed(real(each)) for each in free), 0 * sdp.packed(real(family.base))])
    in_rest = -sdp.packed(np.array([*map(used, free), np.diag(weights / unit)]))
    cones = [sdp.Affine(sdp.packed(real(family.base)), in_gram.T), sdp.Affine(sdp.packed(constant), in_rest.T)]
    x = sdp.minimise(np.append(np.zeros(len(free)), -1), cones, budget, accuracy=1e-5, iterations=1500)
    if x is None:
        return None
    gram = family.base + np.tensordot(x[:-1], free, 1)
    gram = gram + np.eye(len(gram)) * (max(-np.linalg.eigvalsh(gram)[0], 0) + NOISE)
    rest = constant - used(gram)
    floor = np.linalg.eigvalsh(rest / np.sqrt(weights[:, None] * weights))[0]
    factor = np.linalg.cholesky(real(gram)).T
    return (factor if is_complex else block_diag(factor, factor), rest, floor) if floor > 0 else None
