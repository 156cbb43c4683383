"""The flags that state a question. `certify` and `check` take the same ones, with the same meanings."""

import argparse
import re
from collections.abc import Iterable
from typing import Any

FLAGS: dict[str, dict[str, Any]] = {
    "norm": {"choices": ["linf", "l2"], "help": "in which the radius is measured (default: linf)"},
    "label": {"metavar": "COLUMNS", "help": "of a table (default: the one named label, target, class or y)"},
    "ignore": {"metavar": "COLUMNS", "help": "that are no features; the first names each row in the results"},
    "classes": {"metavar": "NAMES", "help": "the labels, in the order of the model's scores"},
    "features": {"metavar": "F.csv", "help": "with the columns feature, and radius, low or high"},
    "frozen": {"metavar": "FEATURES", "help": "that never change"},
    "tolerance": {"metavar": "T", "help": "by which an output may be off"},
    "box": {"metavar": "BOX", "help": "a CSV file of feature,low,high; or 0:1,-2:2; or one such side for all inputs"},
    "bounds": {"metavar": "LOW:HIGH", "help": "that the outputs must keep: one pair for each, or one for all"},
    "margin": {"metavar": "M", "help": "labels must agree where the first model's leads by more than M (default: 0)"},
    "threshold": {"metavar": "T", "help": "between the two labels of a model with one output"},
    "increasing": {"metavar": "FEATURE", "help": "the output never falls as this input rises"},
    "decreasing": {"metavar": "FEATURE", "help": "the output never rises as this input rises"},
    "output_index": {"metavar": "K", "type": int, "help": "that output, counted from 0, if there are several"},
    "step": {"metavar": "S", "help": "only for rises of at least S (default: 0)"},
}
OF_SAMPLES = ("norm", "label", "ignore", "classes", "features", "frozen", "tolerance")


def add_question_flags(parser: argparse.ArgumentParser, title: str, names: Iterable[str] = FLAGS) -> None:
    """One that is not given is left out of the namespace."""
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1:1 is a value, as it is from Python 3.14 on
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    for name in names:
        group.add_argument("--" + name.replace("_", "-"), **FLAGS[name])
