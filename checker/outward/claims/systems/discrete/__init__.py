"""Systems in discrete time: the next state is a formula of the state and of fresh noise. See proofs/steps.md."""
