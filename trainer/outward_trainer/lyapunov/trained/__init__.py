"""The families of W that are trained, and so need torch."""
