"""Finds the hints of the sums-of-squares rule."""
