"""What a controller must meet to be a feedback for a system's `[controls]`. See "Feedback" in proofs/theorems.md.

It is a network whose only inputs are the states, so it cannot read a parameter, a disturbance or a noise.
"""

from collections.abc import Iterator
from dataclasses import replace

from outward.claims.systems.names import quoted
from outward.claims.systems.regularity import continuity
from outward.claims.systems.sets import above, below
from outward.claims.systems.system import System, Witness
from outward.claims.systems.variables import Variables
from outward.errors import require
from outward.kernel.graph.nodes import ancestors
from outward.kernel.proof.obligation import Obligation, Role


def closed_loop(system: System, witness: Witness) -> System:
    """The system under the witness's controller, if it has one."""
    if witness.controller is None:
        return system
    require(system.controller is None, "the system gives the controller, so the witness cannot")
    return replace(system, controller=witness.controller)


def feedback_obligations(names: Variables) -> Iterator[Obligation]:
    """On the region's whole box, each control stays within its limits and is continuous, in any kind of time."""
    if not names.controls:
        return
    beyond = []
    for name, control in names.controls.items():
        lower, upper = names.limits[name]
        beyond += below(control, lower) + above(control, upper)
    limits = Obligation.of("the controller keeps to its limits", names.box, beyond, Role.LIMITS)
    for obligation in (limits, *continuity(ancestors(list(names.controls.values())), names.box, "the controller is")):
        obligation.scope = names.scope
        yield obligation


def feedback_in_words(system: System) -> str:
    """The controls, in the order of the controller's outputs."""
    ranges = ", ".join(f"{each.name} in [{each.lower}, {each.upper}]" for each in system.controls or ())
    whose = "that the certificate's author chose" if system.controller is None else "that the system gives"
    return f"under a continuous state feedback {whose}, which keeps {quoted(ranges)}"
