"""Decide how each node runs and how each tensor is stored."""
