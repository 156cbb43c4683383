"""For each reader of text: a function that writes a damaged file to a folder, and reads it as a user's command does."""

import base64
import gzip
import json
import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np

import outward
from outward.certificate.codec import encode
from outward.certificate.tensors import written_compactly
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import Witness
from outward.errors import InputError
from outward.files import read_text
from outward.formats.system_file import read_system
from outward.formats.vnnlib import read_property, read_variables
from random_proofs import pick
from sample_certificates import VERDICTS, damaged, is_tensor, places, sample
from small_claims import chain, never_above, proved
from soundness.damage import EXTREME, garbled, garbled_bytes
from soundness.planted import PLANTED, honest_certificate

ROOT = Path(__file__).resolve().parents[2]
RUN = 10  # inputs in a row that are made from one costly original
NETWORK_PROPERTY = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1, 2]) (declare-output Y real [2]))
(assert (and (<= -1 X[0,0] 1/3) (< 0 X[0,1]) (not (> X[0,1] 2.5e0))))
(assert (or (and (<= X[0,0] 0) (== Y[0] (- Y[1]))) (!= (/ Y[0] 3) (+ Y[1] (* 2 X[0,0]) 1))))
"""
BARRIER = """states = ["x", "y"]
drift = ["y - max(x, 0.5)**3", "-tan(x/2) - k*y + sqrt(2 + x)/exp(y)"]
mass = [["1", "0"], ["0", "2 + cos(x)"]]
diffusion = [["0"], ["0.1*log(3 + y)"]]
calculus = "stratonovich"
[parameters]
k = 0.5
[region]
x = [-1, "pi/3"]
y = [-1, 1]
constraints = ["x**2 + y**2 <= 1.5"]
[claim]
kind = "reach-avoid"
function = "x**2 + tanh(y)**2"
initial = "0.3 <= x <= 0.4 and abs(y) <= 0.1"
goal = "x**2 <= 0.01 or (y >= 0.9 and x <= 0)"
probability = 0.5
"""
TWO_NETWORKS = """(vnnlib-version <2.0>)
(declare-network f (declare-input X float32 [1, 2])
  (declare-hidden H float32 [1, 2] "y1") (declare-output Y float32 [2]))
(declare-network g (equal-to f) (declare-input U float32 [1, 2]) (declare-output V float32 [2]))
(assert (and (>= X[0,0] 0.0) (>= X[0,1] 0.0) (<= (+ X[0,0] X[0,1]) 1.0) (== U[0,0] X[0,0]) (<= 0.1 U[0,1] 0.7)))
(assert (or (> (* Y[0] V[1]) (- H[0,1] 0.5 Y[1])) (distinct Y[0] V[0])))
"""
DISTURBED = """states = ["x"]
step = ["x/2 + v*w + d"]
[noise]
v = {exponential = 30}
w = {uniform = [-1, "pi"]}
[disturbances]
d = [-0.01, 0.01]
[region]
x = [-1, 1]
[claim]
kind = "safety"
initial = "x**2 <= 0.01"
unsafe = "x >= 0.9"
leaving = "allowed"
horizon = 10
"""


def write(rng, path, text):
    """One file in twenty is gzipped, and then its bytes are damaged too. Returns its path."""
    data = text.encode("utf-8", "backslashreplace")
    if rng.random() < 0.05:
        path, data = Path(f"{path}.gz"), garbled_bytes(rng, gzip.compress(data, mtime=0))
    path.write_bytes(data)
    return path


def check(path, **demands):
    report = outward.check(path, **demands)
    if report.verdict == "error":
        raise InputError(report.reason)
    return report.to_json() + str(report)


def is_number(value):
    return isinstance(value, int | str) and re.fullmatch(r"-?[\d./]+", str(value))


def with_an_extreme_number(rng, document):
    """It stays a certificate, so that the damage reaches the claim's lowering and the rules."""
    sizes = {id(parent["shape"]) for parent, _ in places(document) if is_tensor(parent)}
    numbers = [place for place in places(document) if id(place[0]) not in sizes and is_number(place[0][place[1]])]
    if not numbers:
        return damaged(rng, document)
    parent, key = pick(rng, *numbers)
    if isinstance(parent[key], str):
        parent[key] = pick(rng, "", "", "-") + pick(rng, *EXTREME).lstrip("-")
    else:
        parent[key] = pick(rng, 0, 1, -1, parent[key] + 1, 64, 2**31, 2**63, -(2**63))
    return document


def check_damaged(rng, folder, text):
    if (choice := rng.random()) < 0.25:
        text = garbled(rng, text)
    else:
        text = json.dumps((damaged if choice < 0.6 else with_an_extreme_number)(rng, json.loads(text)))
    check(write(rng, folder / "input.json", text))


def certificate(rng, folder, number):
    check_damaged(rng, folder, json.dumps(sample(pick(rng, *VERDICTS))))


@cache
def _sparse():
    first, last = np.eye(1, 64), np.eye(64, 1)
    model = chain(1, ("MatMul", first), ("MatMul", np.eye(64)), ("Relu",), ("MatMul", last))
    return encode(proved(never_above(model, -1, 1, 2)), weights=written_compactly)


def sparse_certificate(rng, folder, number):
    document = json.loads(json.dumps(_sparse()))
    (tensor,) = (parent for parent, key in places(document) if key == "places")
    key = pick(rng, "shape", "shape", "places", "data", "dtype")
    if key == "shape":
        tensor[key] = pick(
            rng, [64, 64], [64, 64, 1], [4096], [64, 65], [64, 0], [2**13, 2**13], [2**31, 2], [], [-64, -64]
        )
    elif key == "dtype":
        tensor[key] = pick(rng, "float32", "float64", "int32", "bool", "float16")
    else:
        tensor[key] = base64.b64encode(garbled_bytes(rng, base64.b64decode(tensor[key]))).decode()
    check(write(rng, folder / "input.json", json.dumps(document)))


@cache
def _planted(name):
    rng = np.random.default_rng(0)
    while not (honest := honest_certificate(rng, PLANTED[name](rng)[2])):
        pass
    return json.dumps(encode(honest))


def certificate_of_each_claim(rng, folder, number):
    names = np.random.default_rng(0).permutation(list(PLANTED))
    check_damaged(rng, folder, _planted(names[number // RUN % len(names)]))


@cache
def _examples():
    """Between them they have every rule. The largest take too long to check many times."""
    texts = map(read_text, sorted((ROOT / "proofs/examples").glob("*.json*")))
    return [text for text in texts if len(text) < 25_000]


def certificate_of_each_rule(rng, folder, number):
    document = json.loads(_examples()[number % len(_examples())])
    proof = max(document["proofs"], key=lambda proof: len(json.dumps(proof["rules"])))
    pick(rng, damaged, with_an_extreme_number)(rng, {key: proof[key] for key in ("rules", "lemmas") if key in proof})
    check(write(rng, folder / "input.json", json.dumps(document)))


def example(name):
    return re.sub(r"[;#].*", "", (ROOT / "examples" / name).read_text())


def query(rng, folder, number):
    text = garbled(rng, pick(rng, example("brake.vnnlib"), NETWORK_PROPERTY, TWO_NETWORKS))
    read_variables(path := write(rng, folder / "input.vnnlib", text))
    spec = read_property(path)
    claim = NetworkClaim(chain(2, ("Relu",), ("Neg",)), spec, pick(rng, "float32", spec.element_type))
    return claim.obligations, claim.words()


def system_file(rng, folder, number):
    examples = [example(path.name) for path in sorted((ROOT / "examples").glob("*.toml"))]
    shutil.copy(ROOT / "examples/controller.onnx", folder)
    system = read_system(write(rng, folder / "input.toml", garbled(rng, pick(rng, BARRIER, DISTURBED, *examples))))
    controller = chain(2, ("MatMul", [[1], [1]]), ("Tanh",)) if system.controls else None
    claim = SystemClaim(system, Witness(system.claim.function or "1", controller=controller))
    return claim.obligations, claim.words()


READERS = [certificate, sparse_certificate, certificate_of_each_claim, certificate_of_each_rule, query, system_file]
