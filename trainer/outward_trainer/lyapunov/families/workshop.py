"""What the search gives to a family of W, and what it expects back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from outward.interface.systems import Attraction
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.prover.budget import Budget


class Workshop:
    """What a family works with."""

    def __init__(self, problem: Problem, budget: Budget, stack: ExitStack) -> None:
        self.problem, self.budget, self._stack = problem, budget, stack
        self._has_torch = False

    def for_problem(self, problem: Problem) -> "Workshop":
        return Workshop(problem, self.budget, self._stack)

    @cached_property
    def stable(self) -> Problem:
        """The problem itself; or for attraction, a claim of slow decay on a level set, whose W will serve."""
        return self.problem.as_stability() if isinstance(self.problem.theorem, Attraction) else self.problem

    def set_up_torch(self) -> None:
        """Once, so that each later family goes on with the same random numbers."""
        if not self._has_torch:
            set_up_torch(self._stack, self.problem.seed)
            self._has_torch = True


def set_up_torch(stack: ExitStack, seed: int) -> None:
    """Seeds torch and keeps it to one thread, until the stack is left."""
    import torch

    from outward_trainer.prover.torch_graph import torch_settings

    stack.enter_context(torch_settings(threads=1))  # the tensors are too small for more
    stack.enter_context(torch.random.fork_rng())
    torch.manual_seed(seed)


class Source(NamedTuple):
    """One way to propose functions W. Several may belong to one family."""

    family: str  # its name for --family
    candidates: Callable[[Workshop], Iterator[Candidate]]
    most_states: int = 128  # beyond which it is tried only if it is asked for by name
    most_states_to_improve: int = 0  # beyond which it is not tried for more volume, once there is a proof
