"""Chooses the constants of a claim for one W, from samples of it. Nothing here is a proof."""
