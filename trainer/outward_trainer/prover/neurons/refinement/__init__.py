"""Tightens the bounds of neurons, each by a small branch and bound of its own."""
