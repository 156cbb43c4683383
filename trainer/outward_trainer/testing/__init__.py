"""Hypothesis strategies and exact oracles, to test bounding code or a generator. `docs/testing.md` shows how."""

from outward_trainer.testing.generator import exact_generator, region_points
from outward_trainer.testing.graphs import RandomGraph, graphs
from outward_trainer.testing.networks import Perceptron, perceptrons
from outward_trainer.testing.oracle import EXACT, assert_between, assert_encloses, real
from outward_trainer.testing.strategies import floats, spans

__all__ = [
    "EXACT",
    "Perceptron",
    "RandomGraph",
    "assert_between",
    "assert_encloses",
    "exact_generator",
    "floats",
    "graphs",
    "perceptrons",
    "real",
    "region_points",
    "spans",
]
