"""`check-proved`: hands a claim's obligations to the checker that `proofs/coq` proves sound.

`known.py`, `statement.py`, `wire.py`, `engine.py` and `claims.py` are trusted. The other files only make hints.
"""
