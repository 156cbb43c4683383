"""Bounders for the searches that split inputs. Each closes what cells it can, and says how far off the others are."""
