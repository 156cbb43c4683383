"""The ways to propose a W. `sources` lists them."""
