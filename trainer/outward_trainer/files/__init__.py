"""Reads users' tables, and writes results without losing earlier ones."""
