"""Finds functions W for stochastic systems, and proves their claims."""

from outward_trainer.lyapunov.certify import certify_system
from outward_trainer.lyapunov.systems import arm, from_mechanics, from_sympy, write_system

__all__ = ["arm", "certify_system", "from_mechanics", "from_sympy", "write_system"]
