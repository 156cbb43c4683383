"""Proof search for networks with many inputs: optimised slopes, and branch and bound on neurons, in torch."""
