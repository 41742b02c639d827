"""Real models from other people's exporters, with realistic inputs and a judge for each task."""
