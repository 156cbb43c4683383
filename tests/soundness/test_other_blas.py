"""A verdict does not depend on BLAS's kernel or its number of threads."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import outward
from outward.certificate.document import Certificate
from outward.claims.networks.model import Layer, Model, Port
from outward.kernel.proof.cells import Space
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.rules import AffineRule, LinearRule
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import FIRST_RULE
from sample_certificates import VERDICTS, sample
from small_claims import chain, never_above, proof, proved, system_claim, written

CHECK = """
import json, sys, outward, threadpoolctl
reports = [outward.check(path) for path in sys.argv[1:]]
blas = [(each.get("architecture"), each["num_threads"]) for each in threadpoolctl.threadpool_info()]
print(json.dumps([blas, [[report.verdict, report.digest, report.certified] for report in reports]]))
"""


def wide_network(rng):
    """Its products are large enough for BLAS to share among threads."""
    first, hidden, last = (rng.normal(size=shape) / shape[0] ** 0.5 for shape in ((1, 256), (256, 256), (256, 1)))
    return chain(1, ("Gemm", first, rng.normal(size=256)), ("Tanh",), ("MatMul", hidden), ("Relu",), ("MatMul", last))


def convolutional_network(rng):
    shapes = {"a": (1, 72), "k": (4, 2, 3, 3), "b": (64, 1)}
    tensors = {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    steps = [("MatMul", "a"), ("Reshape", "image"), ("Relu",), ("Conv", "k"), ("Relu",), ("Flatten",), ("MatMul", "b")]
    layers = [Layer(op, "", [f"y{i}", *rest], [f"y{i + 1}"], {}) for i, (op, *rest) in enumerate(steps)]
    return Model(18, "float32", [Port("y0", [1, 1])], ["y7"], tensors | {"image": np.array([1, 2, 6, 6])}, layers)


def close_calls(model, arithmetic, rule):
    """Claims a millionth to each side of the bound that the proof gives here."""
    space = Space(never_above(model, 0, 1, 0, arithmetic=arithmetic).obligations[0])
    bound = -rule.apply(space, Tighten().apply(space, space.roots()), np.zeros(1, int)).bound.item()
    steps = proof([FIRST_RULE, FIRST_RULE + 1], rules=[Tighten(), rule])
    for gap, verdict in ((1e-6, "holds"), (-1e-6, "unproven")):
        yield Certificate(1, never_above(model, 0, 1, bound + gap, arithmetic=arithmetic), (steps,)), verdict


def coupled_decay(alpha, count=12):
    """The drift's matrix is -(I + J/count), so the quadratic form is semidefinite up to α = 2."""
    names = [f"x{i}" for i in range(count)]
    system = {"states": names, "drift": [f"-{name} - ({'+'.join(names)})/{count}" for name in names]}
    system |= {"region": {name: ["-1", "1"] for name in names}}
    system |= {"claim": {"kind": "stability", "alpha": "1", "margin": "0"}}
    claim = system_claim(system, "+".join(f"{name}**2" for name in names), c="99")
    signs = proved(claim).proofs[1:]
    aim = replace(claim.system.claim, alpha=Fraction(alpha))
    claim = replace(claim, system=replace(claim.system, claim=aim), witness=replace(claim.witness, c=Fraction(0)))
    return Certificate(1, claim, (proof([FIRST_RULE], rules=[QuadraticRule(((0, Fraction(1)),), (*names,))]), *signs))


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("certificates")
    cases = [(sample(name), verdict) for name, verdict in VERDICTS.items()]
    cases += [(coupled_decay("1.999999"), "holds"), (coupled_decay("2.000001"), "unproven")]
    cases += close_calls(wide_network(rng), "real", LinearRule())
    cases += close_calls(convolutional_network(rng), "float32", AffineRule(zonotope=True))
    found = [outward.check(written(case, folder / f"{i}.json")) for i, (case, _) in enumerate(cases)]
    assert [report.verdict for report in found] == [verdict for _, verdict in cases]
    return found


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these kernels are for x86-64")
@pytest.mark.parametrize(("kernel", "threads"), [("Nehalem", 1), ("Sandybridge", 2), ("Haswell", 2)])
def test_the_verdicts_are_the_same(reports, kernel, threads):
    environment = os.environ | {"OPENBLAS_CORETYPE": kernel, "OPENBLAS_NUM_THREADS": str(threads)}
    command = [sys.executable, "-c", CHECK, *(report.path for report in reports)]
    blas, found = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    if blas != [[kernel, threads]]:
        pytest.skip(f"numpy's BLAS cannot be set to {kernel} with {threads} threads; it stayed {blas}")
    assert found == [[report.verdict, report.digest, report.certified] for report in reports]
