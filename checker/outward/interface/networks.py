"""Claims about networks."""

from outward.claims.networks import binary32
from outward.claims.networks.arithmetic import Arithmetic, build, default_runtime, replayed, widened
from outward.claims.networks.classifiers import classifier
from outward.claims.networks.counterexamples import unsafe_point
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.lowering import input_size
from outward.claims.networks.model import Layer, Model, Port
from outward.claims.networks.neighbourhoods import Radius
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.operators.table import OPERATORS, OPSETS
from outward.claims.networks.property import (
    CONSTANT,
    Affine,
    Box,
    Case,
    Comparison,
    Linear,
    Property,
    Region,
    Shape,
    combination,
)
from outward.claims.networks.questions import Agreement, Monotone, OutputRange, Question, output_count
from outward.claims.networks.regions import Constraints, ImpliedEnd, Side
from outward.claims.networks.terms import operations_behind

__all__ = [
    "CONSTANT",
    "OPERATORS",
    "OPSETS",
    "Affine",
    "Agreement",
    "Arithmetic",
    "Box",
    "Case",
    "Comparison",
    "Constraints",
    "DatasetClaim",
    "ImpliedEnd",
    "Layer",
    "Linear",
    "Model",
    "Monotone",
    "NetworkClaim",
    "OutputRange",
    "Port",
    "Property",
    "Question",
    "Radius",
    "Region",
    "Shape",
    "Side",
    "binary32",
    "build",
    "classifier",
    "combination",
    "default_runtime",
    "input_size",
    "operations_behind",
    "output_count",
    "replayed",
    "unsafe_point",
    "widened",
]
