"""Decides one problem by giving turns to several strategies, most of them to the one that makes most progress."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from outward.interface.commands import InputError
from outward_trainer.prover.attacks.attacker import has_jumps
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.crew import LostWorker
from outward_trainer.prover.sketch import Steps
from outward_trainer.prover.strategies import FURTHEST_ENTRY, OUTLOOK, Problem, Strategy, attacker, provers

FIRST_TURN = 0.5  # seconds
SHORTEST_TURN = 0.08  # for a strategy that begins at once
SHORT_ENTRY = 4.0  # a cheap attack has already failed, so no other comes before a strategy that starts this soon
LEAST_WEIGHT = 1 / 16  # of a strategy's time, beside the leader's
OVERRUN = 3  # a rival that takes this many times its entry cost to set up is cut off


class Decision(NamedTuple):
    steps: list[Steps]  # the proof, or the furthest attempt at one
    proved: bool
    evidence: Any
    final: bool  # whether more time or effort would change nothing
    seconds: float  # that the steps took to find


@dataclass(eq=False)
class Contender:
    """A strategy in the portfolio, which may not have begun yet."""

    entry: float  # about how many seconds it takes before it can show any progress
    begin: Callable[[], Strategy]
    strategy: Strategy | None = None
    spent: float = 0.0
    forecast: float = math.inf
    least_weight: float = LEAST_WEIGHT

    @property
    def alive(self) -> bool:
        return self.strategy is None or not self.strategy.ended

    def take_turn(self, firm: Budget, seconds: float) -> Strategy:
        """One that is cut off while it sets up must begin again, and waits for longer before it does."""
        clock = Budget()
        strategy = self.strategy or self.begin()
        self.strategy = None
        with firm.enforced():
            strategy.advance(firm, seconds)
            self.strategy = strategy
        self.spent += clock.spent()
        if self.strategy:
            self.forecast = strategy.forecast()
        else:
            self.entry = max(self.entry, 4 * self.spent)
            self.forecast = OUTLOOK * self.entry
        return strategy


def decide(problem: Problem, budget: Budget) -> Decision:
    """It stops at a proof or a counterexample, or once any strategy has examined the budget's cells."""
    field: list[Contender] = []
    final = False
    with budget.enforced():
        field = _field(problem, budget)
        attack = Contender(0.0, lambda: attacker(problem))
        if jumps := has_jumps(problem.space):  # lines fit a jump so badly that few such properties are ever proved
            attack.least_weight = 1.0
        while budget.left():
            alive = [each for each in field if each.alive]
            if final := not alive and not attack.alive:
                break
            chosen = _next(alive, attack, sum(each.spent for each in field))
            turn = _turn_seconds(chosen, is_attack=chosen is attack)
            setting_up = chosen is not attack and not chosen.strategy
            rivals = jumps or (len(alive) > 1 and chosen is not field[0])
            firm = budget.part(seconds=OVERRUN * chosen.entry + turn if setting_up and rivals else math.inf)
            try:
                strategy = chosen.take_turn(firm, turn)
            except LostWorker:
                raise
            except InputError:  # past one of the checker's limits, which another strategy may keep to
                if chosen is attack or len(field) == 1:
                    raise
                field.remove(chosen)
                continue
            if strategy.proved or strategy.evidence is not None:
                return Decision(
                    strategy.steps if strategy.proved else [], strategy.proved, strategy.evidence, True, chosen.spent
                )
            if strategy.examined >= budget.cells:
                break
    begun = [(each.strategy, each.spent) for each in field if each.strategy]
    furthest, seconds = max(begun, key=lambda pair: pair[0].volume(), default=(None, 0.0))
    return Decision(furthest.steps if furthest else [], False, None, final, seconds)


def _turn_seconds(chosen: Contender, is_attack: bool) -> float:
    """Turns grow with the time spent, so that a long search changes its strategy only a few times."""
    turn = chosen.spent / 2 if is_attack else max(FIRST_TURN, chosen.spent / 2)
    if chosen.entry < SHORTEST_TURN:  # an attack that takes milliseconds should not wait for long
        return min(turn, max(SHORTEST_TURN, 2 * chosen.spent))
    return turn


def _field(problem: Problem, budget: Budget) -> list[Contender]:
    """The first that can show progress within a turn begins, or else the cheapest. Hopeless ones are left out."""
    field = [Contender(entry, begin) for entry, begin in provers(problem, budget)]
    first = min(field, key=lambda each: max(each.entry, FIRST_TURN))
    later = [each for each in field if each is not first and each.entry < min(budget.left(), FURTHEST_ENTRY)]
    for each in later:
        each.entry = max(each.entry, 2 * FIRST_TURN)
    first.entry = min(first.entry, budget.left())
    for each in field:
        each.forecast = OUTLOOK * each.entry
    return [first, *later]


def _next(alive: list[Contender], attack: Contender, spent: float) -> Contender:
    """The one that is furthest behind its due.

    A rival begins only once the others have spent its entry cost, and look slower than it is thought to be.
    """
    if not alive:
        return attack
    if not spent and alive[0].entry < SHORT_ENTRY:
        return alive[0]
    outlook = min((each.forecast for each in alive if each.strategy), default=math.inf)

    def is_ready(each: Contender) -> bool:
        return each.strategy is not None or (each.entry <= spent and each.forecast <= max(outlook, spent))

    ready = list(filter(is_ready, alive)) if spent else alive[:1]
    ready = ready or [min(alive, key=lambda each: each.entry)]
    best = min(each.forecast for each in [*ready, attack])

    def behind(each: Contender) -> float:
        leading = each.forecast <= best and (each is not attack or best < math.inf)
        weight = 1.0 if leading else max(each.least_weight, (best / each.forecast) ** 2 if best < math.inf else 0)
        return (each.spent if each.strategy or each is attack else each.entry / 2) / weight

    return min([*ready, attack], key=behind)
