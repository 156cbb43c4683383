"""Feeds one reader damaged files, under a cap on memory and time: `fuzzing.py READER COUNT FOLDER`.

It prints how many inputs had each outcome. After a traceback or a hang, the input is still in the folder.
"""

import json
import re
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import outward
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.system import Witness
from outward.errors import InputError
from outward.formats.system_file import read_system
from outward.formats.vnnlib import read_property
from random_proofs import pick
from sample_certificates import VERDICTS, damaged, sample
from small_claims import chain

MOST_BYTES, MOST_SECONDS = 2**31, 20
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TOKEN = re.compile(r"\s*(?:[\w.]+|[<>=!*]+|\S)")
NUMBER = re.compile(r"(?<![\w/+])[0-9]+(?:\.[0-9]+)?(?![\w/+=])")
EXTREME = ["0", "-1", "64", "1024", "1e308", "1e999", "1e-999", "4194304", "9" * 19, "9" * 1000, "0." + "3" * 500]
ODD = ["9" * 5000, "1/0", "nan", "inf", "true", "٣", "²", "\0", "\ufeff", "_"]
ODD += [*"()[]{},\"'\n;#=-/", "()", "[]", "[0]", "**", "**1024", "**-0.5", " not ", " or ", " and ", "1979-05-27"]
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


def garbled(rng, text):
    """Numbers become extreme; tokens and bracketed parts are dropped, replaced, repeated or nested in themselves."""
    text = NUMBER.sub(lambda found: pick(rng, *EXTREME) if rng.random() < 0.04 else found[0], text)
    tokens = TOKEN.findall(text)
    for _ in range(pick(rng, 0, 0, 1, 1, 1, 3)):
        start = int(rng.integers(len(tokens)))
        stop, times = start + pick(rng, 1, 1, 2, 4, 6), pick(rng, 2, 2, 30, 300)
        if rng.random() < 0.4 and (opening := [i for i, token in enumerate(tokens) if token.strip() == "("]):
            start = pick(rng, *opening)
            depths = np.cumsum([(token.strip() == "(") - (token.strip() == ")") for token in tokens[start:]])
            stop = start + int(np.argmin(depths > 0)) + 1
        part = tokens[start:stop]
        middle = int(rng.integers(len(part)))
        nested = part[:middle] * times + part + part[middle + 1 :] * times
        changed = pick(
            rng, [], [" " + pick(rng, *ODD)], [*part, pick(rng, *ODD)], [pick(rng, *tokens)], part * times, nested
        )
        tokens[start:stop] = changed[:20_000] or [""]
    return "".join(tokens)


def certificate(rng):
    document = sample(pick(rng, *VERDICTS))
    return garbled(rng, json.dumps(document)) if rng.random() < 0.5 else json.dumps(damaged(rng, document))


def read_certificate(path):
    report = outward.check(path)
    if report.verdict == "error":
        raise InputError(report.reason)
    return report.to_json() + str(report)


def read_vnnlib(path):
    claim = NetworkClaim(chain(2, ("Relu",)), read_property(path), "real")
    return claim.obligations, claim.words()


def read_equations(path):
    system = read_system(path)
    claim = SystemClaim(system, Witness(system.claim.function or "1"))
    return claim.obligations, claim.words()


READERS = {
    "certificate": (certificate, read_certificate),
    "vnnlib": (lambda rng: garbled(rng, pick(rng, example("brake.vnnlib"), NETWORK_PROPERTY)), read_vnnlib),
    "equations": (lambda rng: garbled(rng, pick(rng, example("pendulum.toml"), BARRIER)), read_equations),
}


def example(name):
    return re.sub(r"[;#].*", "", (EXAMPLES / name).read_text())


def main(reader, count, folder):
    (draw, read), path, outcomes = READERS[reader], Path(folder, "input"), Counter()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    np.seterr(all="ignore")
    for seed in range(int(count)):
        path.write_text(draw(np.random.default_rng(seed)), "utf-8", "backslashreplace")
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # its signal ends the process, even inside C code
        try:
            read(path)
            outcomes["read"] += 1
        except InputError as error:
            assert 10 < len(str(error)) < 2000 and "memory ran out" not in str(error), str(error)[:2000]
            outcomes["refused"] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
