"""Float graph to equivalent float graph."""
