"""What the search does differently in discrete time."""
