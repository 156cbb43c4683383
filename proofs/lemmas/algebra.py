"""Reads the checker's graphs as sympy expressions."""

from fractions import Fraction
from functools import cache

import numpy as np
import sympy

from outward.kernel.graph.functions import Function, Power
from outward.kernel.graph.nodes import Apply, LogSoftmax, LogSumExp, Pi, ancestors

from .controls import demand

DEFINITIONS = {
    "tanh": lambda x: (sympy.exp(2 * x) - 1) / (sympy.exp(2 * x) + 1),
    "sigmoid": lambda x: 1 / (1 + sympy.exp(-x)),
    "reciprocal": lambda x: 1 / x,
    **{name: getattr(sympy, name) for name in ("exp", "log", "sqrt", "sin", "cos", "atan", "asin", "acos", "erf")},
    "sinh": lambda x: (sympy.exp(x) - sympy.exp(-x)) / 2,
    "cosh": lambda x: (sympy.exp(x) + sympy.exp(-x)) / 2,
    "softplus": lambda x: sympy.log(1 + sympy.exp(x)),
    "silu": lambda x: x / (1 + sympy.exp(-x)),
    "mish": lambda x: x * DEFINITIONS["tanh"](DEFINITIONS["softplus"](x)),
    "gelu": lambda x: x * (1 + sympy.erf(x / sympy.sqrt(2))) / 2,
    "gelu_tanh": lambda x: (
        x * (1 + DEFINITIONS["tanh"](sympy.sqrt(2 / sympy.pi) * (x + sympy.Rational("0.044715") * x**3))) / 2
    ),
}


PIECEWISE = {
    "relu": lambda x: sympy.Max(x, 0),
    "abs": sympy.Abs,
    "elu": lambda x: sympy.Piecewise((x, x > 0), (sympy.exp(x) - 1, True)),
    "hardswish": lambda x: sympy.Piecewise((0, x <= -3), (x, x >= 3), (x * (x + 3) / 6, True)),
    "sign": sympy.sign,
    "step": lambda x: sympy.Piecewise((1, x > 0), (0, True)),
    "floor": sympy.floor,
}


class Unknown(Function):
    """Any smooth function, or one of its derivatives."""

    def __init__(self, letter, order=0):
        self.name, self.letter, self.order = letter + "′" * order, letter, order

    def first(self, x, y):
        return x.graph.apply(Unknown(self.letter, self.order + 1), x)

    def second(self, x, y):
        return x.graph.apply(Unknown(self.letter, self.order + 2), x)

    def __call__(self, x):
        return _symbolic(self.letter, self.order)(x)


@cache
def _symbolic(letter, order):
    def fdiff(self, _=1):
        return _symbolic(letter, order + 1)(*self.args)

    return type(f"{letter}{order}", (sympy.Function,), {"fdiff": fdiff})


def definition(function):
    if isinstance(function, Power):
        return lambda x: x**function.exponent
    return function if isinstance(function, Unknown) else (DEFINITIONS | PIECEWISE)[function.name]


def expression(target, given, tidy=lambda value: value):
    """A column, with the nodes in `given` replaced by its lists of expressions."""
    rationals = np.frompyfunc(lambda x: x if isinstance(x, sympy.Expr) else sympy.Rational(Fraction(x)), 1, 1)
    values = {node: np.array(value, object) for node, value in given.items()}
    for node in ancestors([target], given.__contains__):
        if node not in given:
            args = [values[arg] for arg in node.args]
            if isinstance(node, Apply):
                values[node] = np.frompyfunc(definition(node.function), 1, 1)(*args)
            elif isinstance(node, LogSumExp | LogSoftmax):
                totals = np.array([sympy.log(sum(map(sympy.exp, run))) for run in args[0].reshape(-1, node.length)])
                values[node] = totals if isinstance(node, LogSumExp) else args[0] - totals.repeat(node.length)
            elif isinstance(node, Pi):
                values[node] = np.array([sympy.pi])
            else:
                values[node] = rationals(node.exact(args, rationals))
            values[node] = np.frompyfunc(tidy, 1, 1)(values[node])
    return sympy.Matrix(values[target])


def demand_equal(left, right, simplify=sympy.expand):
    difference = (sympy.Matrix(left) - sympy.Matrix(right)).applyfunc(simplify)
    demand(all(entry == 0 for entry in difference), "the two sides differ")
