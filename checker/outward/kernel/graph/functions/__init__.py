"""The elementwise functions, and the table that names them. Read `function.py` first, then `offsets.py`."""

from outward.kernel.graph.functions.activations import (
    Elu,
    Erf,
    Gelu,
    GeluTanh,
    Mish,
    Sigmoid,
    Silu,
    Softplus,
    SShaped,
    Tanh,
)
from outward.kernel.graph.functions.analytic import (
    Acos,
    Asin,
    Atan,
    Cos,
    Cosh,
    Exp,
    Log,
    Power,
    Reciprocal,
    Sin,
    Sinh,
    Sqrt,
)
from outward.kernel.graph.functions.function import Function, Relaxation
from outward.kernel.graph.functions.piecewise import Abs, Floor, HardSwish, Relu, Sign, UnitStep

__all__ = ["FUNCTIONS", "Function", "Power", "Relaxation", "SShaped"]

FUNCTIONS: dict[str, Function] = {
    function.name: function
    for function in (
        *(Relu(), Abs(), Tanh(), Sigmoid(), Exp(), Log(), Sqrt(), Sin(), Cos(), Reciprocal()),
        *(Atan(), Asin(), Acos(), Sinh(), Cosh()),
        *(Erf(), Softplus(), Elu(), Gelu(), GeluTanh(), Silu(), Mish(), HardSwish()),
        *(Sign(), UnitStep(), Floor()),
    )
}
