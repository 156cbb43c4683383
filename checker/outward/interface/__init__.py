"""All that the trainer may import of the checker, name by name. It holds no code, and no verdict rests on it.

These names may change between releases; `docs/api.md` lists those that do not.
"""
