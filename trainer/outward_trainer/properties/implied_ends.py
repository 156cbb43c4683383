"""Finds the multipliers from which the checker derives a box around a region."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array, float_above
from outward.interface.networks import CONSTANT, Case, Constraints, ImpliedEnd, Property, Side

MOST_PROGRAMS = 2048  # linear programs for one region


def implied_ends(spec: Property, case: Case) -> tuple[ImpliedEnd, ...]:
    """First the ends that one constraint gives from ends already known; then, by linear programs, the others."""
    if case.region is None:
        return ()
    constraints = Constraints(spec, case)
    forms = [{variable: float_above(value) for variable, value in form.items()} for form in constraints.forms]
    forms = [form if all(map(math.isfinite, form.values())) else {} for form in forms]
    ends = {side: float_above(end) for side, end in constraints.stated.items()}
    hints = _propagated(forms, ends)
    missing = [(i, sign) for i in range(spec.inputs) for sign in (1, -1) if (i, sign) not in ends]
    opposed = {(i, _sign(value)) for form in forms for i, value in form.items()}
    if 0 < len(missing) <= MOST_PROGRAMS and opposed.issuperset(missing):  # otherwise the region is unbounded
        hints += _by_linear_programs(forms, ends, missing, spec.inputs)
    return tuple(hints)


def _sign(value: float) -> int:
    return 1 if value > 0 else -1


def _propagated(forms: list[dict[int, float]], ends: dict[Side, float]) -> list[ImpliedEnd]:
    """In rounds, each of which takes the tightest end on offer. It adds what it finds to `ends`."""
    readers = defaultdict(set)
    for number, form in enumerate(forms):
        for variable in form:
            readers[variable].add(number)
    hints, unread = [], set(range(len(forms)))
    while unread:
        offers: dict[Side, tuple[float, int]] = {}
        for number in sorted(unread):
            for side, end in _ends_from(forms[number], ends).items():
                offers[side] = min(offers.get(side, (math.inf, number)), (end, number))
        for (variable, sign), (end, number) in offers.items():
            ends[variable, sign] = end
            hints.append(ImpliedEnd(variable, sign > 0, ((number, Fraction(1)),)))
        unread = {number for variable, _ in offers for number in readers[variable]}
    return hints


def _ends_from(form: dict[int, float], ends: dict[Side, float]) -> dict[Side, float]:
    """The missing ends that `form` ≤ 0 gives, when all its other inputs are at their worst."""
    terms = {variable: value for variable, value in form.items() if variable != CONSTANT and value}
    room = {v: abs(value) * ends[v, -_sign(value)] for v, value in terms.items() if (v, -_sign(value)) in ends}
    lacking = terms.keys() - room.keys()
    if len(lacking) > 1:
        return {}
    total = sum(room.values()) - form.get(CONSTANT, 0.0)
    found = {(v, _sign(terms[v])): (total - room.get(v, 0.0)) / abs(terms[v]) for v in sorted(lacking or terms)}
    return {side: end for side, end in found.items() if side not in ends and math.isfinite(end)}


def _by_linear_programs(
    forms: list[dict[int, float]], ends: dict[Side, float], missing: list[Side], inputs: int
) -> list[ImpliedEnd]:
    """The dual of max sign·input. The checker allows for multipliers that cancel only to a solver's tolerance."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    entries = [(row, i, value) for row, form in enumerate(forms) for i, value in form.items() if i != CONSTANT]
    rows, columns, values = zip(*entries, strict=True)
    matrix = coo_array((values, (rows, columns)), (len(forms), inputs))
    limits = np.array([-form.get(CONSTANT, 0.0) for form in forms])
    box = np.array([[-ends.get((i, -1), math.inf), ends.get((i, 1), math.inf)] for i in range(inputs)])

    def multipliers(side: Side) -> Array | None:
        cost = np.zeros(inputs)
        cost[side[0]] = -side[1]
        result = linprog(cost, matrix, limits, bounds=box)
        if result.status == 2:  # the constraints conflict; those of the same cone at the origin serve as well
            result = linprog(cost, matrix, 0 * limits, bounds=np.where(np.isfinite(box), 0.0, box))
        return -result.ineqlin.marginals if result.status == 0 else None

    hints = []
    for side in missing:
        if (found := multipliers(side)) is None:
            break
        used = tuple((int(row), Fraction(f"{found[row]:.12g}")) for row in np.flatnonzero(found > 0))
        hints.append(ImpliedEnd(side[0], side[1] > 0, used))
    return hints
