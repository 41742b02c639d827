"""Where runs go: their folders, remote copies, MLflow, and the history of them all."""
