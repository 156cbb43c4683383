"""Machine-checked lemmas. Each runs the checker's own code on symbols. `proofs/README.md` lists them."""
