"""Jobs, recipes and budgets."""
