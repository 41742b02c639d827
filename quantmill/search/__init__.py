"""Find a recipe that meets a budget."""
