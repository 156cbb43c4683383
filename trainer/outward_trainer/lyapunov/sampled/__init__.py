"""The search under sampled control: a W that is quadratic in the states and the held values, for each clock value."""
