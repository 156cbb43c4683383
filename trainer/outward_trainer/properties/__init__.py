"""Proves or refutes properties of networks."""
