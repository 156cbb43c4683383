"""Branch and bound over any obligation, using the checker's own bounds."""
