"""Finds functions W for stochastic systems, and proves their claims."""

from outward_trainer.lazy import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)  # __init__.pyi lists the names
