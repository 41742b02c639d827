"""A streaming pass over the samples, and range estimators on its statistics."""
