"""Certifies a classifier on a data set."""
