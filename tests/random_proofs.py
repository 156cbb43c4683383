"""Proofs as nested steps, random ones with arbitrary hints, and ways to tamper with one."""

from dataclasses import fields, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.kernel.proof.squares import Sectors, Squares, SquaresRule
from outward.kernel.proof.squares.ranges import Ranges, carriers
from outward.kernel.proof.squares.rule import Combination
from outward.kernel.proof.tighten import Targets, Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT
from outward_trainer.testing.strategies import hostile
from small_claims import proof


class Step(NamedTuple):
    action: object  # OPEN, SPLIT, CASES or a rule
    argument: int = 0
    value: float = 0.0
    children: tuple = ()


def pick(rng, *options):
    return options[rng.integers(len(options))]


def flattened(roots, cuts=()):
    steps, rules = list(roots), {}
    for step in steps:
        steps += step.children
    actions = [
        s.action
        if isinstance(s.action, int)
        else FIRST_RULE + rules.setdefault(id(s.action), (len(rules), s.action))[0]
        for s in steps
    ]
    values = [step.value for step, action in zip(steps, actions, strict=True) if action == SPLIT]
    return proof(actions, [step.argument for step in steps], values, [rule for _, rule in rules.values()], cuts)


def grafted(tree, numbers, grow, kept=None):
    """The proof with `grow(step, goals)` in place of those steps and all below them. Any not `kept` are open."""
    actions, values = tree.proof.actions.tolist(), tree.proof.values

    def nested(i, goals):
        if kept is not None and i not in kept:
            return Step(OPEN)
        action, below = actions[i], 1 if actions[i] == CASES else goals
        step = Step(
            tree.proof.rules[action - FIRST_RULE] if action >= FIRST_RULE else action,
            tree.proof.arguments[i],
            values[tree.value_number[i]] if action == SPLIT else 0.0,
            tuple(nested(child, below) for child in range(tree.children[i], tree.children[i + 1])),
        )
        return grow(step, goals) if i in numbers else step

    obligation = tree.space.obligation
    steps = flattened(nested(box, len(obligation.alternatives)) for box in range(len(obligation.boxes.lo)))
    return replace(tree.proof, actions=steps.actions, arguments=steps.arguments, values=steps.values, rules=steps.rules)


def numbers(rng, *shape):
    return hostile(rng, *shape) if rng.random() < 0.3 else rng.normal(size=shape) * pick(rng, 0.01, 1)


def random_tighten(rng, space):
    sides, neurons = (rng.integers(-1, n * space.width + 1, 8).astype("i4") for n in (2, 1))
    hinted = Targets(sides, np.unique(neurons), rng.integers(256, size=(8, len(set(neurons)))).astype("u1"))
    targets = pick(rng, None, (), (Targets(sides),), (hinted, Targets(sides)))
    later = [(int(rng.integers(-1, len(space.nodes) + 1)), int(rng.integers(-1, 4))) for _ in range(3)]
    return Tighten(targets, pick(rng, None, True), pick(rng, None, ((0, int(rng.integers(4))), *later)))


def random_quadratic(rng, space):
    obligation = space.obligation
    names = [name for name, meaning in obligation.scope.items() if not callable(meaning)] or ["1"]
    centre = tuple(Fraction(int(k), 4) for k in rng.integers(-2, 3, pick(rng, 0, 0, space.inputs)))

    def formula(*forms):
        return pick(rng, *forms).format(pick(rng, *names), pick(rng, *names))

    weights = [pick(rng, 0, 1, 1, 1, Fraction(1, 3), Fraction(1, 10**400)) for _ in range(pick(rng, 1, 1, 2))]
    basis = names if rng.random() < 0.5 else [formula("1", "{}", "-3*{}", "{}*{}", "sin({})") for _ in range(3)]
    return QuadraticRule(
        tuple((int(rng.integers(obligation.terms.size)), Fraction(weight)) for weight in weights),
        ("1",) if any(centre) else tuple(basis),
        formula("0", "0", "0", "({} - {})**2/9", "-{}**2", "1", "abs({})/9"),
        tuple(formula("0", "2*{}", "-{}") for _ in obligation.equations),
        centre,
        pick(rng, False, True),
        pick(rng, 0, 0, 2, 3),
        tuple(rng.integers(-1, space.inputs + 1, pick(rng, 0, 0, 1, 3)).tolist()),
    )


def random_squares(rng, space):
    """Sectors name variables that exist, with ends that are true, nearly true or anything."""
    obligation, cell = space.obligation, space.roots().take(slice(1))
    names = [name for name, meaning in obligation.scope.items() if not callable(meaning)] or ["1"]
    centre = tuple(Fraction(int(k), 4) for k in rng.integers(-2, 3, pick(rng, 0, space.inputs)))

    def formula(*forms):
        return pick(rng, *forms).format(pick(rng, *names), pick(rng, *names))

    def term():
        return int(rng.integers(obligation.terms.size))

    squares = Squares(
        (formula("1", "{}", "1/{}"), formula("{}*{}", "cos({})*{}")),
        numbers(rng, 2, 2),
        formula("1", "1", "-1", "{}"),
        pick(rng, None, term()),
    )
    rule = SquaresRule(
        tuple((term(), Fraction(pick(rng, 0, 1, 1, 1, Fraction(1, 3)))) for _ in range(pick(rng, 0, 1, 1, 2))),
        centre,
        pick(rng, None, None, ("1",) if any(centre) else tuple(names)),
        tuple((i, formula("0", "2*{}", "-{}")) for i in range(len(obligation.equations) * pick(rng, 0, 1))),
        pick(rng, (), (), (squares,)),
        angles=pick(rng, False, True),
    )
    if rule.basis is None and not any(centre):
        rule = replace(rule, sweep=pick(rng, None, int(rng.integers(space.inputs))))
    try:
        parts = Combination(rule, obligation)
    except InputError:
        return rule
    expansion = parts.expansion
    count = space.inputs + len(expansion.atoms)
    variables = rng.integers(count, size=6).astype("i4")
    kinds = np.array([rng.integers(len(carriers(expansion.atoms.get(v)))) for v in variables], "i4")
    inputs = Interval(cell.lo, cell.hi) - Interval.around(expansion.centre)
    slopes = Ranges(expansion, variables.tolist()).on(inputs, space.known(cell)).slopes[0, variables, kinds]
    error = pick(rng, 0, 0, 1e-3, 1) * rng.normal(size=(2, 6))
    low, high = np.nan_to_num([slopes.lo, slopes.hi] + error)
    in_inputs = [t for t, p in parts.terms.items() if max(p.variables(), default=0) < space.inputs]
    return replace(
        rule,
        sectors=Sectors(variables, kinds, low, high, np.abs(numbers(rng, 6))),
        ellipsoid=pick(rng, None, *in_inputs),
        units=pick(rng, None, 2.0 ** rng.integers(-40, 40, len(parts.basis))),
        forces=pick(rng, None, numbers(rng, 1, space.inputs)) if rule.basis is None else None,
    )


def random_rule(rng, space, goals, expand):
    """`expand` allows the rules whose exact expansions may pass their limits."""
    kind = rng.integers(5 + 4 * expand)
    if kind >= 5:
        return (random_quadratic if kind < 7 else random_squares)(rng, space)
    multipliers = numbers(rng, 1, goals, space.obligation.alternatives.shape[1]) + pick(rng, 0, 0.5, 1)
    if kind == 1 and rng.random() < 0.5:
        inputs = rng.integers(-1, space.inputs + 1, 3).astype("i4")  # some twice, and some that do not exist
        count = np.isin(np.arange(space.inputs), inputs).sum()
        squares = pick(rng, None, numbers(rng, 1, goals, count, 1 + count))
        return AffineRule(multipliers, pick(rng, False, True), inputs, True, squares)
    if kind == 2 and rng.random() < 0.4:
        return AffineRule(multipliers, inputs=pick(rng, None, np.zeros(1, "i4")), backward=True)
    if kind < 3:
        flag = pick(rng, False, True)
        return (IntervalRule(), AffineRule(multipliers, flag), LinearRule(multipliers, reuse=flag))[kind]
    neurons, held = (rng.integers(-1, space.width + 1, shape).astype("i4") for shape in (5, (1, 4)))
    neurons, forces = np.unique(neurons), numbers(rng, 1, goals, 4)
    slopes = rng.integers(256, size=(1, goals, len(neurons))).astype("u1")
    if rng.random() < 0.2:
        return LinearRule(None, neurons, slopes[:, :1], held, forces[:, :1], *(rng.random(3) < 0.4).tolist(), True)
    return LinearRule(pick(rng, None, multipliers), neurons, slopes, held, forces, *(rng.random(3) < 0.4).tolist())


def random_step(rng, space, values, goals, expand, depth=3):
    """Splits fall at, or near, the variables' `values`."""

    def below(count, goals=goals):
        return tuple(random_step(rng, space, values, goals, expand, depth - 1) for _ in range(count))

    choice, count = rng.random() if depth else 1, len(space.obligation.alternatives)
    if choice < 0.3:
        variable = rng.integers(space.width)
        place = np.nan_to_num(values[variable] + pick(rng, 0, 1e-9, 0.1) * rng.normal())
        return Step(SPLIT, variable, place, below(2))
    if choice < 0.37:
        return Step(CASES, children=below(count, 1))
    if choice < 0.5:
        return Step(random_tighten(rng, space), children=below(1))
    return Step(random_rule(rng, space, goals, expand))


def tampered(rng, steps):
    """With one entry of one array changed, dropped or doubled. The result may not even be a tree."""
    number = rng.integers(len(steps.rules) + 1) - 1
    record = steps.rules[number] if number >= 0 else steps
    arrays = [f.name for f in fields(record) if isinstance(a := getattr(record, f.name), np.ndarray) and a.size]
    if not arrays:
        return tampered(rng, steps)
    array = getattr(record, name := pick(rng, *arrays)).copy()
    place, move = rng.integers(array.size), rng.integers(8)
    if move < 2:
        array = pick(rng, array[:-1], np.concatenate([array, array[-1:]]))
    elif array.dtype.kind == "f":
        old = array.flat[place]
        array.flat[place] = np.nan_to_num(pick(rng, 0, -old, np.nextafter(old, 0), 3e38, numbers(rng, 1)[0]))
    else:
        array.flat[place] = np.array(pick(rng, rng.choice(array.ravel()), rng.integers(-1, 6))).astype(array.dtype)
    record = replace(record, **{name: array})
    return record if number < 0 else replace(steps, rules=(*steps.rules[:number], record, *steps.rules[number + 1 :]))
