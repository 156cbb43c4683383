"""The plain sentences that open a report, and its layout."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import outward
from outward.claims.wording import in_quotes
from outward.layout import lines_of, plain, sentences
from sample_certificates import sample
from small_claims import ABSOLUTE, NOISY_DECAY, checked, never_above, proved, system_claim, written

EXAMPLES = Path(__file__).parents[1] / "proofs" / "examples"


@pytest.mark.parametrize(
    ("name", "says", "flags"),
    [
        ("network_real.json", "Proved: no input that the property allows", "--model and --spec"),
        ("network_float32.json", "but not a default onnxruntime session", "--model and --spec"),
        ("agreement.json", "differ by at most 0.001. This covers float32", "--model and --box"),
        ("monotone.json", "Y_0 never falls when X_0 rises", "--model and --box"),
        ("dataset.json", "7 of the 20 images (35%) keep their label", "--model, --data and --eps"),
        ("safety.json", "and out of its unsafe set up to time 5, with probability at least 0.9338", "--system"),
        ("steps_by_moments.json", "and its region, the system stays in the region up to step 20, with", "--system"),
        (
            "reach_avoid.json.gz",
            "its goal without first leaving the region or meeting its unsafe set, with",
            "--system",
        ),
        ("stability.json", "leaving in a minute is at most 0.517, if time is in seconds.", "--system"),
        ("steps_in_cells.json", "leaving in a billion steps is at most 0.00015.", "--system"),
        ("squares_sectors.json", "within 0.0393 of its equilibrium", "--system"),
        ("squares_sectors.json", "the risk of leaving in a year is at most 8.", "--system"),
        ("mass_matrix.json", "How near that is to its equilibrium is not shown", "--system"),
        ("learned.json.gz", "Nothing is proved of the plant itself. A margin of 1 is too small", "author's model"),
    ],
)
def test_each_kind_of_claim_says_what_was_proved_and_that_nothing_was_compared(name, says, flags):
    report = outward.check(EXAMPLES / name)
    assert says in report.summary and report.summary.startswith("Proved: ")
    assert report.subject.startswith("It was not compared") and report.subject.endswith(f"{flags}.")
    assert str(report).splitlines()[1:3] == [f"  {report.summary}", f"  {report.subject}"]


def test_only_holds_says_proved():
    open_ = checked(proved(never_above(ABSOLUTE, -1, 1, "0.5")))
    assert open_.summary.startswith("Not proved: ") and "may still be none" in open_.summary
    assert checked(sample("counterexample")).summary.startswith("Refuted: ")
    too_small_a_c = checked(proved(system_claim(NOISY_DECAY, "x**2", c="0.0001", m="0.9")))
    assert too_small_a_c.summary.startswith("Not proved: ") and "risk" not in too_small_a_c.summary


def test_a_file_that_was_compared_is_named_and_so_is_what_was_not(tmp_path):
    np.savez(tmp_path / "own.npz", x=np.zeros((1, 2), np.uint8), y=[0])
    report = outward.check(EXAMPLES / "dataset.json", eps="0.06")
    assert report.subject == (
        "It was compared with your radius, and is about exactly that. "
        "The rest is its author's choice: add --model and --data."
    )
    assert outward.check(EXAMPLES / "dataset.json", data=tmp_path / "own.npz").subject == ""


def test_a_point_that_the_certificate_chose_is_not_called_the_equilibrium():
    shifted = NOISY_DECAY | {"drift": ["0.125 - x"]}
    report = checked(proved(system_claim(shifted, "(x - 0.125)**2", c="0.02", m="0.7", equilibrium=["0.125"])))
    assert "of the point x* below in each state" in report.summary and "x* = (0.125)" in report.claim


@pytest.mark.parametrize("chosen", [{}, {"equilibrium": ["0"]}])
def test_an_origin_that_is_not_at_rest_is_not_called_the_equilibrium(chosen):
    shifted = NOISY_DECAY | {"drift": ["0.125 - x"]}
    report = checked(proved(system_claim(shifted, "x**2", c="0.06", m="0.9", **chosen)))
    assert "of the origin in each state" in report.summary


def test_the_cause_of_a_failure_and_the_files_written_come_before_the_claim():
    details = {"family": "quadratic", "page": "c.html", "search": "a loose bound"}
    report = outward.Report("unproven", "c.json", "It holds.", "00", 0, 0.5, "open", details, "wait")
    names = [line.split(":")[0].strip() for line in str(report).splitlines()[1:] if line]
    assert names == ["reason", "search", "next step", "page", "claim", "family", "certified", "digest", "checked in"]


def test_a_claim_that_holds_with_no_bound_on_its_risk_shows_no_percentage():
    report = outward.check(EXAMPLES / "squares_energy.json")
    assert "No useful bound on the risk" in report.summary and "%" not in str(report)


def test_json_has_no_words_for_people(tmp_path):
    report = outward.check(written(sample("network"), tmp_path / "a.json"))
    keys = ["verdict", "path", "claim", "digest", "seconds", "certified", "reason", "details", "next_step"]
    assert list(json.loads(report.to_json())) == keys and outward.Report(**json.loads(report.to_json())) == report


def test_accuracies_are_percentages_rounded_down_under_names_that_say_what_they_count():
    report = outward.check(EXAMPLES / "dataset.json")
    text = str(replace(report, details=report.details | {"refuted_accuracy": 1 / 15}))
    assert "  not robust (wrong, or attacked): 6.66%\n" in text and "  certified accuracy: 35%\n" in text


def test_wrapping_keeps_every_word_within_the_width():
    report = outward.check(EXAMPLES / "squares_sectors.json")
    wrapped = report.text(80)
    assert wrapped.split() == str(report).split() and max(map(len, wrapped.splitlines()[1:])) <= 80


@pytest.mark.parametrize(
    ("exact", "shown"), [("0.9338", "0.9338"), ("0.99999999665", "1 − 3.35e-9"), ("0." + "9" * 40, "1 − 1e-40")]
)
def test_a_near_certainty_is_shown_by_its_risk(exact, shown):
    assert plain(exact, "probability_at_least") == shown


def test_a_long_table_is_cut_and_says_so():
    lines = lines_of({f"x{i}": ["0", "1"] for i in range(100)}, "starts")
    assert lines[0] == "x0 from 0 to 1" and lines[24:] == ["and 76 more, which --json lists"]


def test_an_authors_name_cannot_start_a_line():
    assert len(sentences(f"It reads {in_quotes('a. Proved: all')}. That is all.")) == 2
