"""What determines a comparison, and the host that it runs on. Importing this is cheap."""

import platform
import socket
from functools import cache
from pathlib import Path
from typing import Any

from quantmill.config.data import Part
from quantmill.config.job import Job
from quantmill.config.metrics import MetricHook
from quantmill.data.fingerprint import fingerprint, hook_digest
from quantmill.graph.records import LoadedModel


def comparison_parts(job: Job, model: LoadedModel, part: Part) -> dict[str, Any]:
    """For a store key. Budgets are no part of it: they are applied afresh on every run."""
    return {
        "model": model.original.digest,
        "data": fingerprint(job.data, part),
        # Outputs are read in every part as they are in the held-out one.
        "held_out": part != "evaluation" and fingerprint(job.data, "evaluation"),
        "outputs": {name: output.model_dump() for name, output in job.outputs.items()},
        "metrics": [
            hook_digest(metric) if isinstance(metric, MetricHook) else metric.model_dump()
            for metric in job.metric
        ],
        "portable": job.target == "portable",
        "cpu": [cpu_name(), _cpu_facts().get("flags") or _cpu_facts().get("Features")],
    }


def timing_parts(job: Job, model: LoadedModel) -> dict[str, Any]:
    parts = comparison_parts(job, model, "evaluation")
    del parts["outputs"], parts["metrics"]
    return parts | {"latency": job.latency.model_dump(), "host": socket.gethostname()}


def cpu_name() -> str:
    return _cpu_facts().get("model name") or platform.processor() or platform.machine()


@cache
def _cpu_facts() -> dict[str, str]:
    listing = Path("/proc/cpuinfo")
    first_core = listing.read_text().partition("\n\n")[0] if listing.exists() else ""
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
