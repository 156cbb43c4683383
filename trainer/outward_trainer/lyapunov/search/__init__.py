"""Gives turns to the families of W until one has a proof, and explains a failure."""
