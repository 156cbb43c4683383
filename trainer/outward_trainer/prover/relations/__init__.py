"""Proves properties that compare two networks, or one network at two inputs, through the checker's `relation` rule."""
