"""Passes that normalise a model in place, and leave what it computes unchanged."""
