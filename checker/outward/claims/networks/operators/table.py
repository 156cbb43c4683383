"""Every supported ONNX operator. Each module declares its own, and all that none declares is refused."""

from outward.claims.networks.operators import elementwise, movement, products, windows

OPSETS = range(7, 30)
MODULES = (
    elementwise,
    movement,
    products,
    windows,
)
OPERATORS = {name: operator for module in MODULES for name, operator in module.OPERATORS.items()}
