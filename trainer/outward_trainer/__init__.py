"""Proof search and training. Nothing here is trusted: every verdict comes from the checker."""
