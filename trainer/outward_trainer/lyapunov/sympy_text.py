"""Prints sympy expressions in the checker's formula language."""

from typing import Any

import sympy
from sympy.core.function import AppliedUndef
from sympy.physics.vector import dynamicsymbols
from sympy.printing.str import StrPrinter


class _Printer(StrPrinter):
    def _print_Float(self, number: Any) -> str:
        return repr(float(number))

    def _print_Exp1(self, _: Any) -> str:
        return "exp(1)"

    def _print_Function(self, call: Any) -> str:
        if isinstance(call, AppliedUndef) and call.args == (dynamicsymbols._t,):
            return call.func.__name__
        return f"{'abs' if isinstance(call, sympy.Abs) else call.func.__name__}({self.stringify(call.args, ', ')})"

    def _print_Derivative(self, derivative: Any) -> str:
        return self._print(derivative.expr) + "_dot" * derivative.derivative_count

    def _print_LatticeOp(self, call: Any) -> str:
        return f"{call.func.__name__.lower()}({self.stringify(call.args, ', ')})"

    def _print_And(self, relation: Any) -> str:
        return " and ".join(f"({self._print(part)})" for part in relation.args)

    def _print_Or(self, relation: Any) -> str:
        return " or ".join(f"({self._print(part)})" for part in relation.args)


def formula_text(expression: Any) -> str:
    return _Printer().doprint(expression)
