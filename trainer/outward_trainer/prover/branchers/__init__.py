"""Branchers choose where to split the cells that a bounder left open."""
