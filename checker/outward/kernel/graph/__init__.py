"""The one graph that models, equations and their derivatives all become."""
