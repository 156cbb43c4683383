"""The Outward checker."""
