"""How the search divides its time among families, and when it advises more. A made-up clock stands for the proofs."""

from contextlib import ExitStack

import pytest

from outward.claims.systems.system import Witness
from outward.kernel.proof.obligation import Role
from outward_trainer.lyapunov import from_sympy
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.families.workshop import Source, Workshop
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.obligations import Attempt, Setback
from outward_trainer.lyapunov.search import pursuit
from outward_trainer.lyapunov.search.advice import diagnose
from outward_trainer.lyapunov.search.schedule import Schedule
from outward_trainer.prover import budget as budgets

SYSTEM = from_sympy("x", ["-x"], region={"x": (-1, 1)}, claim={"kind": "stability", "alpha": 1})


@pytest.fixture
def search(monkeypatch):
    """Runs families whose proofs each need so many seconds in one turn. Gives the schedule and each one's time."""
    now = [0.0]

    def spent(budget):
        return now[0] - vars(budget).setdefault("begun", now[0])

    def part(budget, *arguments, real=budgets.Budget.part, **keywords):
        made = real(budget, *arguments, **keywords)
        made.spent()
        return made

    monkeypatch.setattr(budgets.Budget, "spent", spent)
    monkeypatch.setattr(budgets.Budget, "part", part)

    def run(timeout, **needs):
        used = dict.fromkeys(needs, 0.0)

        def attempt(claim, candidate, budget):
            need = needs[candidate.family]
            taken = min(need, budget.left())
            now[0] += taken
            used[candidate.family] += taken
            setback = Setback("LW + αW ≤ c", (0,), False, Role.GENERATOR, taken / need, need - taken)
            return Attempt(claim, (), setback if taken < need else None)

        def source(name):
            return Source(name, lambda _: iter([Candidate(name, Witness("x**2", m=1), settled=True)]))

        monkeypatch.setattr(pursuit, "attempt", attempt)
        schedule = Schedule(Workshop(Problem(SYSTEM), budgets.Budget(timeout), ExitStack()), list(map(source, needs)))
        schedule.run()
        return schedule, used

    return run


def advice(schedule):
    notes, next_step = diagnose(schedule.problem, schedule.failure, schedule.trial, schedule.untried)
    return notes["search"], next_step


@pytest.mark.parametrize("place", range(4))
def test_hopeless_families_do_not_starve_one_that_needs_thirteen_seconds(search, place):
    needs = {f"family{i}": 13.0 if i == place else 1e9 for i in range(4)}
    schedule, used = search(300, **needs)
    assert schedule.best.candidate.family == f"family{place}" and sum(used.values()) < 150


def test_a_family_that_is_nearly_done_gets_its_next_turn_first(search):
    schedule, used = search(300, stuck=1e9, nearly=8.5)
    assert schedule.best.candidate.family == "nearly" and used["stuck"] < 10


def test_more_time_is_advised_for_a_proof_that_is_on_its_way(search):
    finding, next_step = advice(search(100, slow=400.0)[0])
    assert "of it is proved" in finding and next_step == "allow a longer --timeout"


def test_more_time_is_not_advised_for_a_proof_that_has_stalled(search):
    finding, next_step = advice(search(100, stuck=1e9)[0])
    assert "stopped making progress" in finding and "timeout" not in next_step


def test_a_short_trial_does_not_count_as_stalling(search):
    assert advice(search(5, stuck=1e9)[0])[1] == "allow a longer --timeout"


def test_a_search_that_is_cut_off_inside_its_only_proof_asks_for_time(monkeypatch):
    def cut_off(*_):
        raise TimeoutError

    monkeypatch.setattr(pursuit, "attempt", cut_off)
    given = Source("given", lambda _: iter([Candidate("given", Witness("x**2", m=1), settled=True)]))
    schedule = Schedule(Workshop(Problem(SYSTEM), budgets.Budget(10), ExitStack()), [given])
    with pytest.raises(TimeoutError):
        schedule.run()
    assert advice(schedule) == ("the time ran out before any W was tried to the end", "allow a longer --timeout")
