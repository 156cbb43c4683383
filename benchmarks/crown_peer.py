"""Runs α,β-CROWN on a CPU, with the settings that its authors chose for each suite.

Its `complete_verifier` folder must be on PYTHONPATH. Its Gurobi and CPLEX stages are off, and its batches are smaller.
"""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import onnx
import torch
import yaml
from peers import VERDICTS

SETTINGS = {
    "acasxu": "vnncomp21/acasxu",
    "verivital": "vnncomp21/verivital",
    "eran": "vnncomp21/eran_mlp",
    "cifar10_resnet": "vnncomp21/cifar10-resnet",
    "oval21": "vnncomp21/oval21",
    "cgan": "vnncomp23/cgan",
    "dist_shift": "vnncomp23/dist-shift",
    "lsnc": "vnncomp24/lsnc",
    "ml4acopf": "vnncomp24/ml4acopf",
    "nn4sys": "vnncomp23/nn4sys",
    "safenlp": "vnncomp24/safenlp",
    "tllverifybench": "vnncomp23/tllVerifyBench",
    "traffic_signs": "vnncomp23/gtrsb",
    "vit": "vnncomp23/vit",
    "yolo": "vnncomp24/yolo-xiangruzh",
}
SIGMOID_SETTINGS = "vnncomp21/eran_sigmoid"
MOST_NEURON_DOMAINS, MOST_INPUT_DOMAINS, MOST_RESTARTS = 64, 2048, 100  # a batch on one core


def load() -> None:
    """Imports the peer, with stand-ins for what it imports and does not use here."""
    warnings.simplefilter("ignore")
    for name in ("gurobipy", "torchvision", "torchvision.io", "torchvision.ops", "torchvision.models"):
        sys.modules[name] = Mock()
    for name in ("transforms", "datasets"):
        sys.modules[f"torchvision.{name}"] = Mock()
    for name in ("helper", *(f"opset{number}" for number in range(9, 21))):
        import_module(f"torch.onnx.symbolic_{name}")
    torch.cuda.mem_get_info = lambda *_: (2**33, 2**33)
    _adapt_converter()
    import_module("abcrown")


def _adapt_converter() -> None:
    """The peer has an onnx2pytorch of its own. The one on PyPI fixes a Reshape's batch size, and takes each stored
    operand of a matrix product for the weights of a layer.
    """
    import onnx2pytorch

    convert = onnx2pytorch.ConvertModel

    def with_any_batch(reshape, tensor, shape=None):
        sizes = [int(size) for size in (reshape.shape if shape is None else shape)]
        sizes = [size or tensor.shape[axis] for axis, size in enumerate(sizes)]
        if sizes[0] == 1:
            sizes[0] = tensor.shape[0] if -1 in sizes else -1
        return tensor.reshape(sizes)

    def converted(model, quirks, **options):
        _store_only_weights(model.graph)
        module = convert(model, **options)
        for layer in module.modules():
            if isinstance(layer, onnx2pytorch.operations.Reshape):
                layer.forward = with_any_batch.__get__(layer)
            elif type(layer).__name__ == "MatMul":
                layer.forward = lambda a, b: (a @ b[:, None]).squeeze(-1) if b.ndim == 1 else a @ b
            elif type(layer).__name__ == "Softmax":  # in these suites it is along the last axis
                layer.forward = lambda scores: scores.softmax(-1)
        return module

    onnx2pytorch.ConvertModel = converted


def _store_only_weights(graph: onnx.GraphProto) -> None:
    """Any other stored operand of a matrix product becomes a Constant node."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type in ("MatMul", "Gemm")]:
        for place, name in enumerate(node.input[:2]):
            if name in stored and (place == 0 or len(stored[name].dims) != 2):
                node.input[place] = f"{node.output[0]}_operand_{place}"
                graph.node.insert(0, onnx.helper.make_node("Constant", [], [node.input[place]], value=stored[name]))


def _settings(suite: str, model: Path) -> dict:
    name = SIGMOID_SETTINGS if "SIGMOID" in model.name else SETTINGS[suite]
    settings = yaml.safe_load((Path(find_spec("abcrown").origin).parent / "exp_configs" / f"{name}.yaml").read_text())
    general, solver, search, attack = (settings.setdefault(key, {}) for key in ("general", "solver", "bab", "attack"))
    for key in ("root_path", "csv_name"):
        general.pop(key, None)
    settings.pop("data", None)
    general["device"] = "cpu"
    settings.setdefault("model", {})["cache_onnx_conversion"] = False  # each model is read once
    if general.get("complete_verifier", "auto") in ("mip", "bab-refine", "auto"):
        general["complete_verifier"] = "bab"
    search.pop("cut", None)
    splits_inputs = search.get("branching", {}).get("input_split", {}).get("enable")
    most = MOST_INPUT_DOMAINS if splits_inputs else MOST_NEURON_DOMAINS
    grows = solver.get("auto_enlarge_batch_size") and splits_inputs  # by the memory that a GPU has left
    solver.update(batch_size=min(solver.get("batch_size", most), most), auto_enlarge_batch_size=False)
    if grows:
        solver["batch_size"] = max(solver["batch_size"], 8)
    attack["pgd_restarts"] = min(attack.get("pgd_restarts", 30), MOST_RESTARTS)
    return settings


def decide(suite: str, model: Path, spec: Path, seconds: float) -> str:
    """Its verdict, in our words. It writes files beside the model, and in the working folder."""
    from abcrown import ABCROWN

    settings, result = model.with_name("settings.yaml"), model.with_name("result.txt")
    settings.write_text(yaml.safe_dump(_settings(suite, model)))
    flags = {"config": settings, "onnx_path": model, "vnnlib_path": spec, "results_file": result, "timeout": seconds}
    ABCROWN([f"--{name}={value}" for name, value in flags.items()]).main()
    return VERDICTS.get(result.read_text().split()[0], "unproven")
