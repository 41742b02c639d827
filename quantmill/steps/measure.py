"""Time all the models together, on one host."""

import socket
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from quantmill.config.job import Job
from quantmill.evaluation.keys import cpu_name, timing_parts
from quantmill.evaluation.records import Setup, Timings
from quantmill.graph.records import LoadedModel, ModelFile
from quantmill.store import Store


def measure(
    store: Store, job: Job, model: LoadedModel, candidates: dict[str, ModelFile]
) -> Timings:
    # By content, so that a new name is no new timing, and twins get the same figures.
    files = dict(sorted({file.digest: file for file in candidates.values()}.items()))

    def build(_: Path) -> Any:
        from quantmill.evaluation.latency import setups, time_models
        from quantmill.evaluation.running import kernel_config
        from quantmill.evaluation.survey import required_samples

        samples = required_samples(job.data, model.interface, "evaluation")
        paths = {digest: file.path for digest, file in files.items()}
        sizes = {digest: file.size_bytes for digest, file in files.items()}
        baseline, kernels = model.original.path, kernel_config(job.target)
        found = [
            time_models(baseline, paths, feeds, job.latency, threads, provider, kernels, sizes)
            for feeds, threads, provider in setups(samples, model.interface, job.latency)
        ]
        now = datetime.now(UTC).isoformat(timespec="seconds")
        host = socket.gethostname()
        return Timings(setups=tuple(found), host=host, cpu=cpu_name(), measured_at=now).model_dump()

    def named(setup: Setup) -> Setup:
        def rename(found: dict[str, Any]) -> dict[str, Any]:
            return {name: found[f.digest] for name, f in candidates.items() if f.digest in found}

        changes = {"models": rename(setup.models), "errors": rename(setup.errors)}
        return setup.model_copy(update=changes)

    key = store.key("measure", candidates=list(files), **timing_parts(job, model))
    timings = Timings.model_validate(store.fetch(key, build).value)
    return timings.model_copy(update={"setups": tuple(map(named, timings.setups))})
