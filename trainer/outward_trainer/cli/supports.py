"""`certify supports`: what the solver command can read, as the VNN-LIB standard asks it."""

import argparse

SUMMARY = "list what `verify` supports, as the VNN-LIB standard spells it"
EXAMPLES = ("certify supports --onnx-operators",)
STATUS = "exit status: 0, or 2 after an error"
EXTRA = "train"
CAPABILITIES = (
    "onnx-opset-versions",
    "onnx-element-types",
    "onnx-operators",
    "vnnlib-versions",
    "hidden-node-theories",
    "multiple-input-output-theories",
    "multiple-network-theories",
    "multiple-node-comparison-theories",
    "arithmetic-complexity-theories",
    "optimised-disjunctive-reasoning",
    "serialise-assignments",
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group(required=True)
    for capability in CAPABILITIES:
        group.add_argument(f"--{capability}", dest="capability", action="store_const", const=capability)


def run(options: argparse.Namespace) -> int:
    from outward.interface.networks import OPERATORS, OPSETS
    from outward.interface.readers import VERSIONS

    answers: dict[str, list[object]] = {
        "onnx-opset-versions": [OPSETS[0], OPSETS[-1]],
        "onnx-element-types": ["float32", "real"],
        "onnx-operators": [*sorted({"Constant", *OPERATORS})],
        "vnnlib-versions": ["1.0", VERSIONS[-1]],
        "hidden-node-theories": ["NH", "H"],
        "multiple-input-output-theories": ["SIO", "MIO"],
        "multiple-network-theories": ["SNET", "MENET", "MINET", "MNET"],
        "multiple-node-comparison-theories": ["SNC", "MNC"],
        "arithmetic-complexity-theories": ["BND", "OUTC", "LIN", "POLY"],
        "optimised-disjunctive-reasoning": ["true"],  # all the alternatives on a box are bounded together
        "serialise-assignments": ["true"],
    }
    print(*answers[options.capability], sep="\n")
    return 0
