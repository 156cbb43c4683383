"""Outward-rounded arithmetic: every result encloses the exact one for every point of its inputs."""
