"""Bounders close the cells that they can, and say how far from closing the others are."""
