"""The search that keeps a box whole, and splits neurons. It needs torch, which the searches on inputs do not.

In reading order: `relaxed` is a graph as its bounds see it, in the form `condensed` or `stepwise`. `dual` raises one
bound by ascent, `domains` does so for the leaves of a tree, and `brancher` splits those. `search` puts them together.
Before a large tree, `root`, `cuts` and `refinement` tighten the relaxation.
"""
