"""The primitives, which are the whole language of the kernel. Each is one class, and `Node` lists what it must give."""

from outward.kernel.graph.nodes.base import Node, Term, ancestors
from outward.kernel.graph.nodes.elementwise import Apply, Lines, Maximum
from outward.kernel.graph.nodes.linear import Concat, Gather, Linear, Sum
from outward.kernel.graph.nodes.products import Bilinear, Centres, OfTwoFactors, Product
from outward.kernel.graph.nodes.softmax import LogSoftmax, LogSumExp
from outward.kernel.graph.nodes.sources import Constant, Input, Noise, Pi, rational

__all__ = [
    "Apply",
    "Bilinear",
    "Centres",
    "Concat",
    "Constant",
    "Gather",
    "Input",
    "Linear",
    "Lines",
    "LogSoftmax",
    "LogSumExp",
    "Maximum",
    "Node",
    "Noise",
    "OfTwoFactors",
    "Pi",
    "Product",
    "Sum",
    "Term",
    "ancestors",
    "rational",
]
