"""Per-tensor and per-channel overrides."""
