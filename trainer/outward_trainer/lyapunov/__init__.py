"""Finds functions W for stochastic systems, and proves their claims.

The packages are in the order of the work:

    plant      reads the system as a `Problem`: its equilibrium, and samples of each set that the claim names
    families   propose a W, as a `Candidate`. Those in `trained` need torch
    constants  looks at that W with a `Probe`, and chooses the claim's constants, which make it a `Witness`
    proving    makes an `Attempt` at the obligations, and adds the answers in states to one that succeeds
    search     repeats those steps for one W in a `Pursuit`, and divides the time among pursuits in a `Schedule`

`steps` and `sampled` hold what differs in discrete time and under sampled control, and `search.variants` picks it.
"""

from outward_trainer.lazy import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)  # __init__.pyi lists the names
