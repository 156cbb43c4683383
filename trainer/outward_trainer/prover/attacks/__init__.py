"""Attacks look for points that break an obligation. The checker judges what they find."""
