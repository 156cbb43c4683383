"""Proof search, training and reports. Nothing here is trusted: every verdict comes from the checker.

Names load on first use, so that a command imports only what its work needs.
"""

from outward_trainer.lazy import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)  # __init__.pyi lists the names
