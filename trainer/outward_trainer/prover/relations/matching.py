"""Finds what two halves of a graph have in common: inputs that the terms compare, and neurons that move together.

Neurons are matched by their values at a few points. So it does not matter whether the halves came as two files, as two
branches, as blocks of the same layers or as a batch of two, nor whether one has lost or reordered its neurons.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Apply, Array, Node, Noise, ancestors
from outward.interface.relations import Forms, Pairs

CLOSE = 0.5  # the most that twins differ, beside how much they vary
LEAST_MATCHED = 0.4  # of a layer's neurons; fewer are taken for chance
PROBES = 16  # neurons that are tried before a whole layer is
MOST_COMPARISONS = 2**27
MOST_FUNCTIONS = 512


class Comparisons(NamedTuple):
    differences: Array  # rows (moved input, its base)
    limits: Array  # the terms that compare them


def compared_inputs(terms: Node, goals: Array) -> Comparisons:
    """From the terms of every goal that are a multiple of one input less another, plus a constant."""
    source, bases, limits = terms.graph.input, dict[int, int](), []
    if source in ancestors([terms], stop=lambda node: isinstance(node, Apply | Noise)):
        forms, used = Forms(), set[int]()
        for term in sorted(set.intersection(*map(set, goals.tolist()))):
            form = forms.of((terms, term))
            exact = [atom for atom in form if isinstance(atom, tuple) and not isinstance(atom[0], Noise)]
            if len(exact) != 2 or any(node is not source for node, _ in exact) or form[exact[0]] != -form[exact[1]]:
                continue
            base, moved = sorted(i for _, i in exact)
            if base not in bases and moved not in used and bases.setdefault(moved, base) == base:
                used.add(base)
                limits.append(term)
    return Comparisons(np.array(list(bases.items()), np.int32).reshape(-1, 2), np.array(limits, np.int32))


class Match(NamedTuple):
    distance: float
    nodes: tuple[Apply, ...]
    left: Array
    right: Array


def matched_neurons(nodes: list[Node], values: dict[Node, Array]) -> tuple[Pairs, ...]:
    """`values` has the argument of each function at the same points, (points, elements)."""
    functions = [node for node in nodes if isinstance(node, Apply) and node.varies and node.function.continuous]
    functions = functions[:MOST_FUNCTIONS]
    behind = _functions_behind(nodes, functions)
    across = [
        match
        for (i, first), (_, second) in combinations(enumerate(functions), 2)
        if first.function.name == second.function.name and not behind[second] >> i & 1
        if (match := _across(first, second, values[first.args[0]], values[second.args[0]]))
    ]
    matches, taken = [], set[Node]()
    for match in sorted(across, key=lambda each: each.distance):
        if taken.isdisjoint(match.nodes):
            matches.append(match)
            taken.update(match.nodes)
    matches += [match for node in functions if node not in taken if (match := _within(node, values[node.args[0]]))]
    number = {node: place for place, node in enumerate(nodes)}
    return tuple(
        Pairs(tuple(number[node] for node in each.nodes), each.left.astype(np.int32), each.right.astype(np.int32))
        for each in matches
    )


def _functions_behind(nodes: list[Node], functions: list[Apply]) -> dict[Node, int]:
    """For each node, a bit for each of the functions that it reads or is."""
    behind: dict[Node, int] = {node: 1 << i for i, node in enumerate(functions)}
    for node in nodes:
        behind.setdefault(node, 0)
        for arg in node.args:
            behind[node] |= behind[arg]
    return behind


def _across(first: Apply, second: Apply, a: Array, b: Array) -> Match | None:
    """Layers of one size are first tried in their own order."""
    if a.shape == b.shape and (distance := np.linalg.norm(a - b) / np.linalg.norm(a - a.mean())) < CLOSE:
        return Match(float(distance), (first, second), np.arange(first.size), first.size + np.arange(first.size))
    if first.size > second.size:
        return _across(second, first, b, a)
    left, right = _nearest(a, b, same=False)
    if len(left) < LEAST_MATCHED * first.size:
        return None
    return Match(CLOSE + 1 - len(left) / second.size, (first, second), left, first.size + right)


def _within(node: Apply, z: Array) -> Match | None:
    """The two halves of a layer are first tried in their own order."""
    half = node.size // 2
    if half and np.mean(_are_close(z[:, :half], z[:, half : 2 * half])) >= LEAST_MATCHED:
        return Match(0.0, (node,), np.arange(half), half + np.arange(half))
    left, right = _nearest(z, z, same=True)
    return Match(0.0, (node,), left, right) if len(left) and len(left) >= LEAST_MATCHED * half else None


def _are_close(a: Array, b: Array) -> Array:
    return np.linalg.norm(a - b, axis=0) < CLOSE * np.linalg.norm(a - a.mean(0), axis=0)


def _nearest(a: Array, b: Array, same: bool) -> tuple[Array, Array]:
    """Disjoint pairs of columns that are close, the closest first. If b is the `same` as a, none is its own twin."""
    squares = (b * b).sum(0)

    def partners(columns: Array) -> Array:
        distances = squares - 2 * a[:, columns].T @ b
        if same:
            distances[np.arange(len(columns)), columns] = np.inf
        return distances.argmin(1)

    count, none = a.shape[1], np.zeros(0, int)
    probes = np.unique(np.linspace(0, count - 1, PROBES).astype(int))
    if b.shape[1] <= same or count * b.shape[1] > MOST_COMPARISONS:
        return none, none
    if np.mean(_are_close(a[:, probes], b[:, partners(probes)])) < LEAST_MATCHED / 2:
        return none, none
    nearest = np.concatenate([partners(part) for part in np.split(np.arange(count), range(256, count, 256))])
    close, pairs, used = _are_close(a, b[:, nearest]), [], set[int]()
    for i in np.argsort(np.linalg.norm(a - b[:, nearest], axis=0)).tolist():
        ends = (i, int(nearest[i])) if same else (-1 - i, int(nearest[i]))
        if close[i] and used.isdisjoint(ends):
            used.update(ends)
            pairs.append(sorted(ends) if same else (i, ends[1]))
    left, right = np.array(sorted(pairs), int).reshape(-1, 2).T
    return left, right
