"""Ways to bound a graph over a batch of boxes."""
