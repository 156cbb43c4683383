"""`check-proved` gives `check`'s report, or says what it lacks."""

import json
import signal
import subprocess
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import outward
from outward.certificate.document import parse_certificate, read_certificate_text
from outward.proved.engine import program
from outward.tools.cli import main_proved
from small_claims import chain, dataset_claim, never_above, proof, proved, refuted, written

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
LACKING = {"learned.json.gz": "`variables`", "sampled.json": "`claim.system.sampled`"}
LACKING |= dict.fromkeys(["steps_by_moments.json", "steps_in_cells.json"], "`claim.system.step`")
LACKING |= {"controller.json": "`claim.system.controls`"}
IN_FRAGMENT = ["convolution.json", "dataset.json", "network_float32.json", "network_real.json", "neuron_splits.json"]
IN_FRAGMENT += ["mass_matrix.json", "reach_avoid.json.gz", "safety.json", "squares_energy.json", "stability.json"]
IN_FRAGMENT += ["sublevel.json.gz", "agreement.json", "monotone.json", "squares_sectors.json", "cuts.json"]
IN_FRAGMENT += ["products.json.gz"]
RECTIFIER = chain(1, ("Gemm", np.ones((1, 1), "f4"), np.zeros(1, "f4")), ("Relu",))


@pytest.fixture
def run(capsys, tmp_path):
    def run(certificate, *flags):
        path = certificate if isinstance(certificate, Path) else written(certificate, tmp_path / "a.json")
        status = main_proved([str(path), "--json", "--jobs", "1", *flags])
        report = outward.Report(**json.loads(capsys.readouterr().out))
        assert status == report.exit_code
        return report

    return run


def example(name):
    return parse_certificate(read_certificate_text(EXAMPLES / name))


@pytest.mark.parametrize("name", IN_FRAGMENT)
def test_an_example_has_the_report_of_check(run, name):
    report = run(EXAMPLES / name)
    assert report.verdict == "holds"
    assert replace(report, seconds=0) == replace(outward.check(EXAMPLES / name), seconds=0)


@pytest.mark.parametrize("name", LACKING)
def test_an_example_outside_the_fragment_names_what_is_missing(run, name):
    report = run(EXAMPLES / name)
    assert report.verdict == "error"
    assert "lacks" in report.reason and LACKING[name] in report.reason


def test_a_function_outside_the_fragment_is_an_error(run):
    report = run(proved(never_above(chain(1, ("Erf",)), 0, 1, 2)))
    assert report.verdict == "error" and "lacks the function erf" in report.reason


@pytest.mark.parametrize(("level", "strict", "verdict"), [(1, True, "holds"), (1, False, "unproven")])
def test_a_tie_turns_on_strictness(run, level, strict, verdict):
    honest = proved(never_above(RECTIFIER, 0, 1, 2))
    assert run(replace(honest, claim=never_above(RECTIFIER, 0, 1, level, strict))).verdict == verdict


@pytest.mark.parametrize(
    ("x", "strict", "verdict"),
    [("1/3", False, "violated"), ("1/3", True, "unproven"), ("1/2", True, "violated"), ("2", False, "unproven")],
)
def test_a_counterexample_is_evaluated_exactly(run, x, strict, verdict):
    assert run(refuted(never_above(RECTIFIER, 0, 1, Fraction(1, 3), strict), input=[x])).verdict == verdict


def test_a_float32_counterexample_is_unsafe_in_every_execution(run):
    claim = never_above(RECTIFIER, 0, 1, Fraction(1, 2), arithmetic="float32")
    assert run(refuted(claim, input=["3/4"])).verdict == "violated"
    assert run(refuted(claim, input=["1/4"])).verdict == "unproven"
    assert "only some float32 executions" in run(refuted(claim, input=["1/2"])).reason


def test_an_overflow_proves_nothing(run):
    huge = chain(1, ("Gemm", np.full((1, 1), -3e38, "f4"), np.zeros(1, "f4")), ("Relu",))
    honest = proved(never_above(huge, 1, 2, 1))
    assert run(honest).verdict == "holds"
    assert run(replace(honest, claim=never_above(huge, 1, 2, 1, arithmetic="float32"))).verdict == "unproven"


def test_an_open_leaf_costs_its_volume(run):
    honest = proved(never_above(RECTIFIER, 0, 1, 2))
    report = run(replace(honest, proofs=(proof([1, 0, 3], values=[0.25], rules=honest.proofs[0].rules),)))
    assert (report.verdict, report.certified) == ("unproven", 0.75) and report.reason.endswith("is open")


def test_a_rule_that_fails_is_named(run):
    honest = proved(never_above(RECTIFIER, 0, 1, 2))
    report = run(replace(honest, claim=never_above(RECTIFIER, 0, 1, Fraction(1, 2))))
    assert report.verdict == "unproven" and report.reason.endswith("is not closed by its interval rule")


def test_a_data_set_with_a_false_counterexample(run):
    honest = proved(dataset_claim(counterexamples=[(0.46, 0.54)], radius=Fraction(3, 20)))
    assert run(honest).verdict == "holds"
    assert (
        run(replace(honest, claim=replace(honest.claim, counterexamples=np.array([[0.51, 0.49]])))).verdict
        == "unproven"
    )


@pytest.mark.parametrize("name", ["stability.json", "mass_matrix.json"])
def test_a_system_with_too_fast_a_rate(run, name):
    certificate = example(name)
    system = certificate.claim.system
    false = replace(certificate.claim, system=replace(system, claim=replace(system.claim, alpha=Fraction(50))))
    assert run(replace(certificate, claim=false)).verdict == "unproven"


def test_the_claim_must_be_about_the_files_given(run):
    system = EXAMPLES.parents[1] / "examples" / "pendulum.toml"
    assert run(EXAMPLES / "stability.json", "--system", str(system)).verdict == "holds"
    assert run(EXAMPLES / "safety.json", "--system", str(system)).verdict == "error"


def test_a_time_limit(run):
    assert "time limit" in run(EXAMPLES / "stability.json", "--timeout", "0").reason
    assert run(EXAMPLES / "neuron_splits.json", "--timeout", "600").verdict == "holds"


def test_the_program_ends_once_its_caller_is_gone():
    """A time limit kills the caller, which closes the pipes."""
    with subprocess.Popen(program(), stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.wait(60) == -signal.SIGPIPE


def test_several_files_in_two_processes(capsys):
    assert main_proved([str(EXAMPLES / "neuron_splits.json"), str(EXAMPLES / "learned.json.gz"), "--jobs", "2"]) == 2
    assert "1 holds, 1 error" in capsys.readouterr().out


def test_without_the_program_there_is_no_verdict(run, monkeypatch, tmp_path):
    monkeypatch.setenv("OUTWARD_PROVED", str(tmp_path / "absent"))
    report = run(EXAMPLES / "neuron_splits.json")
    assert report.verdict == "error" and "make proved" in report.reason and "proofs[" not in report.reason
