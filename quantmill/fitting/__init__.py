"""A layer's integer weights and bias."""
