"""Metrics, drift from float, latency and the gate."""
