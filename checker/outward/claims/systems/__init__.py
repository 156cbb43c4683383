"""Claims about dynamical systems."""
