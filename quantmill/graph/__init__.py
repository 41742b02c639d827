"""Read, check, normalise and write models."""
