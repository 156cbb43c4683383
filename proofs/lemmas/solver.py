"""Runs the checker's numpy code on arrays of z3 terms, along every branch, and proves a statement about the result.

Values are finite: overflow and NaN are outside the model. Without `rounding`, each operation is exact. With it, a
result is any number that a monotone rounding could give, and `down` and `up` do only what `test_rounding.py` proves.
With `rounding=NEAREST`, it is also within half a unit in the last place.
"""

import operator
from fractions import Fraction
from functools import reduce

import numpy as np
import z3

from outward.kernel.arithmetic import affine_forms, definite, elementary, interval, linear_maps, steps
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.functions import offsets, piecewise
from outward.kernel.graph.nodes import elementwise, linear, products, softmax, sources

from .controls import Refuted

NEAREST = "nearest"
EFFORT = 200_000_000  # in z3's own steps, so that no result depends on the clock
MODULES = (interval, elementary, linear_maps, definite, affine_forms, steps)
MODULES += (offsets, piecewise, elementwise, linear, products, softmax, sources)


def satisfiable(*facts, logic="QF_NRA"):
    """A model or None. Giving up is an error."""
    context = z3.Context()  # a fresh one, so that the search does not depend on earlier lemmas
    solver = z3.SolverFor(logic, ctx=context)
    solver.set(rlimit=EFFORT)
    solver.add(z3.And(*facts).translate(context))
    if (answer := solver.check()) == z3.unknown:
        raise RuntimeError(f"z3 gave up: {solver.reason_unknown()}")
    return solver.model() if answer == z3.sat else None


class Run:
    """One path through the code."""

    current: "Run"

    def __init__(self, rounding, choices):
        self.rounding, self.choices, self.taken, self.facts, self.names = rounding, choices, [], [], 0
        self.whole = []
        Run.current = self

    def fresh(self):
        self.names += 1
        return z3.Real(f"v{self.names}")

    def branch(self, condition):
        choice = self.choices[len(self.taken)] if len(self.taken) < len(self.choices) else False
        self.taken.append(choice)
        self.facts.append(condition == choice)
        return choice


class Truth:
    def __init__(self, term):
        self.term = term

    def __bool__(self):
        return Run.current.branch(self.term)


class Number:
    """`term` is the float. `exact` is the real that was rounded to it, and `summed` says that this was a sum."""

    def __init__(self, term, exact=None, summed=False):
        self.term, self.exact, self.summed = term, term if exact is None else exact, summed

    def __add__(self, other):
        return ELEMENTWISE[np.add](self, other)


def _number(x):
    if isinstance(x, Truth):
        return Number(z3.If(x.term, z3.RealVal(1), z3.RealVal(0)))
    if isinstance(x, Number):
        return x
    return Number(z3.RealVal(Fraction(float(x))) if np.isfinite(x) else Run.current.fresh())


def _truth(x):
    return x.term if isinstance(x, Truth) else _number(x).term != 0


def _arithmetic(operation):
    def apply(*operands):
        run, terms = Run.current, [_number(x).term for x in operands]
        exact = z3.simplify(operation(*terms), som=True)
        if not run.rounding:
            return Number(exact)
        result = run.fresh()
        if run.rounding == NEAREST:
            reach = size(exact) * z3.Q(1, 2**53) + z3.Q(1, 2**1075)
            run.facts.append(size(result - exact) <= reach)
        for fixed in (0, 1, *terms):  # rounding is monotone, and leaves a float alone
            run.facts += [z3.Implies(exact >= fixed, result >= fixed), z3.Implies(exact <= fixed, result <= fixed)]
        return Number(result, exact, operation in (operator.add, operator.sub))

    return apply


def _extreme(wins, neutral):
    def choose(a, b):
        return a if a.eq(b) else z3.If(wins(a, b), a, b)

    def apply(a, b):
        if isinstance(b, float) and b == neutral:
            return _number(a)
        a, b = _number(a), _number(b)
        return Number(choose(a.term, b.term), choose(a.exact, b.exact), a.summed and b.summed)

    return apply


def _comparison(holds):
    return lambda a, b: Truth(holds(_number(a).term, _number(b).term))


def _negative(x):
    x = _number(x)
    return Number(-x.term, -x.exact, x.summed)


def _outward(beyond, sums_only):
    def apply(x):
        run, x = Run.current, _number(x)
        result = run.fresh()
        run.facts += [beyond(result, x.term), beyond(result, x.exact) if x.summed or not sums_only else True]
        return Number(result)

    return lambda x: _each(apply, x)


def _guessed_root(x):
    root = Run.current.fresh()
    Run.current.facts.append(z3.Implies(x.term > 0, root > 0))
    return Number(root)


def _whole(ceiling):
    def apply(x):
        x, result = _number(x).term, whole_number()
        assume(z3.And(result - 1 < x, x <= result) if ceiling else z3.And(result <= x, x < result + 1))
        return Number(result)

    return apply


ELEMENTWISE = {
    np.floor: _whole(ceiling=False),
    np.ceil: _whole(ceiling=True),
    np.sign: lambda x: Number(sign(_number(x).term)),
    np.add: _arithmetic(operator.add),
    np.subtract: _arithmetic(operator.sub),
    np.multiply: _arithmetic(operator.mul),
    np.divide: _arithmetic(operator.truediv),
    np.negative: _negative,
    np.absolute: lambda x: ELEMENTWISE[np.maximum](x, _negative(x)),
    np.maximum: _extreme(operator.ge, -np.inf),
    np.minimum: _extreme(operator.le, np.inf),
    np.sqrt: _guessed_root,
    np.isfinite: lambda _: Truth(Run.current.fresh() > 0),
    np.less: _comparison(operator.lt),
    np.less_equal: _comparison(operator.le),
    np.greater: _comparison(operator.gt),
    np.greater_equal: _comparison(operator.ge),
    np.equal: _comparison(operator.eq),
    np.not_equal: _comparison(operator.ne),
    np.bitwise_and: lambda a, b: Truth(z3.And(_truth(a), _truth(b))),
    np.bitwise_or: lambda a, b: Truth(z3.Or(_truth(a), _truth(b))),
    np.invert: lambda a: Truth(z3.Not(_truth(a))),
}


def _where(condition, a, b):
    return Number(z3.If(_truth(condition), _number(a).term, _number(b).term))


def _symbols(values):
    return np.asarray(values, object).view(Symbols)


def _each(function, *arrays):
    return _symbols(np.frompyfunc(function, len(arrays), 1)(*(np.asarray(a, object) for a in arrays)))


class Symbols(np.ndarray):
    """An array of Numbers or Truths."""

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, axis=0, **_):
        if any(isinstance(x, Interval) for x in inputs):
            return NotImplemented
        if method == "reduce":
            rows = np.moveaxis(np.asarray(self), axis, 0)
            return reduce(ufunc, map(_symbols, rows)) if len(rows) else _symbols(np.zeros(rows.shape[1:]))
        if ufunc is np.matmul:
            return (inputs[0][..., None] * inputs[1][..., None, :, :]).sum(-2)
        if ufunc is np.matvec:
            return (inputs[0] * inputs[1][..., None, :]).sum(-1)
        if ufunc is np.vecdot:
            return (inputs[0] * inputs[1]).sum(-1)
        result = _each(ELEMENTWISE[ufunc], *inputs)
        if out is not None and isinstance(out[0], Symbols):
            out[0][...] = result
            return out[0]
        return result

    def __array_function__(self, function, types, args, kwargs):
        if function is np.where:
            return _each(_where, *args)
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function is np.broadcast_arrays:
            return list(map(_symbols, np.broadcast_arrays(*map(np.asarray, args))))
        if function is np.bincount:
            places, values, length = args
            return np.stack([values[places == place].sum(0) for place in range(length)])
        result = super().__array_function__(function, types, args, kwargs)
        return _symbols(result) if isinstance(result, np.ndarray) else result

    def __getitem__(self, index):
        return _symbols(super().__getitem__(index))

    def all(self):
        return Truth(z3.And([_truth(x) for x in self.flat]))

    def any(self):
        return Truth(z3.Or([_truth(x) for x in self.flat]))


def array(terms, shape=(1,)):
    return _each(Number, np.array(terms, object).reshape(shape))


def anything(*shape):
    return array([Run.current.fresh() for _ in range(int(np.prod(shape)))], shape or (1,))


def terms(values):
    return [_number(x).term for x in np.asarray(values, object).flat]


def term(values):
    (only,) = terms(values)
    return only


def assume(*facts):
    Run.current.facts += facts


def size(x):
    return z3.If(x >= 0, x, -x)


def sign(x):
    return z3.If(x > 0, z3.RealVal(1), z3.If(x < 0, z3.RealVal(-1), z3.RealVal(0)))


def whole_number():
    """All that a lemma knows of whole numbers is that two of them are equal, or at least 1 apart."""
    run = Run.current
    run.whole.append(number := run.fresh())
    assume(*(z3.Or(number == other, size(number - other) >= 1) for other in run.whole[:-1]))
    return number


class Unknown:
    """Any function: a fresh value for each tuple of arguments, and the same value for equal ones."""

    def __init__(self):
        self.known = []

    def __call__(self, *args):
        args = [z3.simplify(arg, som=True) for arg in args]
        for others, value in self.known:
            if all(a.eq(b) for a, b in zip(args, others, strict=True)):
                return value
        value = Run.current.fresh()
        for others, other in self.known:
            assume(z3.Implies(z3.And([a == b for a, b in zip(args, others, strict=True)]), value == other))
        self.known.append((args, value))
        return value


def inside(x, bounds):
    return z3.And(term(bounds.lo) <= x, x <= term(bounds.hi))


def around(x, shape=(1,)):
    """Any interval that holds x."""
    bounds = Interval(anything(*shape), anything(*shape))
    assume(inside(x, bounds))
    return bounds


class _SymbolicNumpy:
    """numpy, but with zeros into which symbols can be written."""

    def __getattr__(self, name):
        return getattr(np, name)

    def zeros(self, shape):
        return _symbols(np.zeros(shape))


def _corners(self, operation, other):
    corners = [operation(a, b) for a in (self.lo, self.hi) for b in (other.lo, other.hi)]
    return Interval(reduce(np.minimum, corners), reduce(np.maximum, corners))


def _install(patch, rounding):
    patch.setattr(
        Interval, "of", staticmethod(lambda x: x if isinstance(x, Interval) else Interval(*[_symbols(x)] * 2))
    )
    patch.setattr(affine_forms, "np", _SymbolicNumpy())
    if rounding:
        names = {"down": _outward(operator.le, False), "sum_down": _outward(operator.le, True)}
        names |= {"up": _outward(operator.ge, False), "sum_up": _outward(operator.ge, True)}
    else:
        names = dict.fromkeys(("down", "up", "sum_down", "sum_up", "capped"), lambda x: x)
        names |= {"gamma": lambda _: 0.0, "FLOOR": 0.0, "floored": np.abs}
        patch.setattr(Interval, "_corners", _corners)  # the checker's own holds this one, by test_intervals.py
    for module in MODULES:
        for name in names.keys() & vars(module).keys():
            patch.setattr(module, name, names[name])


def prove(monkeypatch, statement, rounding=False, logic="QF_NRA"):
    """`statement()` runs the code and returns the goals. Assumptions that cannot be met prove nothing."""
    _install(monkeypatch, rounding)
    waiting, reached = [[]], False
    while waiting:
        run = Run(rounding, waiting.pop())
        goals = statement()
        waiting += [[*run.taken[:i], True] for i in range(len(run.choices), len(run.taken))]
        for goal in goals:
            if (model := satisfiable(*run.facts, z3.Not(goal), logic=logic)) is not None:
                raise Refuted(str(model))
        reached = reached or satisfiable(*run.facts, logic=logic) is not None
    assert reached, "the assumptions contradict each other"
