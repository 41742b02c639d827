"""Files to batches of feeds."""
