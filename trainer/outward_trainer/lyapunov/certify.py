"""From a system to a certificate: propose a W, prove it, and say what follows or why it failed."""

import gc
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from outward import Report
from outward.interface.commands import PathLike, at, require
from outward.interface.readers import read_system
from outward.interface.systems import System
from outward_trainer.design.controllers import (
    controller_beside,
    export_controller,
    needs_design,
    require_usable_controller_file,
)
from outward_trainer.design.search import Design
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.lyapunov.deadline import publish_unfinished, within
from outward_trainer.lyapunov.search.search import Search
from outward_trainer.lyapunov.search.variants import require_usable_family
from outward_trainer.options import DEFAULT_SECONDS, SEED, require_in
from outward_trainer.prover.budget import Budget

FEEDBACKS = ("auto", "linear", "neural")
OBJECTS_BETWEEN_COLLECTIONS = 20_000


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A large system is millions of small objects that all stay alive, and each full collection visits every one."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], OBJECTS_BETWEEN_COLLECTIONS) if usual[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def certify_system(
    system: System | PathLike,
    output: PathLike,
    *,
    family: str = "auto",
    feedback: str = "auto",
    controller: PathLike | None = None,
    timeout: float = DEFAULT_SECONDS,
    max_boxes: float = math.inf,
    jobs: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Report:
    """Write a certificate, a partial one if the search fails, and return the checker's report on it.

    For a system with [controls] it designs a `feedback` too. If the claim holds, that is written to the ONNX file
    `controller`, by default beside the certificate.
    """
    budget = replace(Budget.asked(timeout, jobs, progress), cells=max_boxes)
    require_in(SEED, "seed", seed)
    inputs = [] if isinstance(system, System) else [system]
    require_usable_output(output, *inputs)
    stated = system if isinstance(system, System) else read_system(system)
    require_usable_family(stated, family)
    require(feedback in FEEDBACKS, f"the feedback is {', '.join(FEEDBACKS)}")
    search: Search | Design
    if needs_design(stated):
        controller = controller_beside(output) if controller is None else controller
        require_usable_controller_file(controller, stated, output, *inputs)
        search = Design(stated, family, feedback, budget, seed)
    else:
        unused = "--feedback and --controller are for a system that has [controls], and no controller of its own"
        require(feedback == "auto" and controller is None, unused)
        search = Search(stated, family, budget, seed)
    with np.errstate(all="ignore"), at("system" if system is stated else system):
        with ExitStack() as stack, within(budget):
            search.run(stack)
        certificate, notes, next_step = search.outcome()
    if next_step:
        report = publish_unfinished(output, certificate, budget, **notes)
        report = replace(report, next_step=next_step) if report.verdict == "unproven" else report
    else:
        assert certificate
        report = publish(output, certificate, budget, **notes)
    if controller is None or not report:
        return report
    export_controller(output, controller)  # from the file, which may be an earlier and better certificate
    return replace(report, details={"controller": str(controller), **report.details})
