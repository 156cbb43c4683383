"""Designs a state feedback for a system's `[controls]`, together with the function W that proves its claim."""

from outward_trainer.design.controllers import export_controller

__all__ = ["export_controller"]
