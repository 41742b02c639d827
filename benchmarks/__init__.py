"""Quantmill beside its peers, on real models. Run `python -m benchmarks --help`."""

import os

# The peers and their dependencies report usage unless told not to. Children inherit these.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NNCF_CI", "1")
os.environ.setdefault("CI", "true")  # OpenVINO's only switch in the environment
