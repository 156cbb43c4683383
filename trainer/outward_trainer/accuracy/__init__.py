"""Questions about samples: robust accuracy, each sample's radius, and agreement of two models near them."""
