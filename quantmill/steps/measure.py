"""Time all the models together, on one host."""

import socket
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from quantmill.config.job import Job
from quantmill.evaluation.gate import states_speed
from quantmill.evaluation.keys import cpu_name, timing_parts
from quantmill.evaluation.records import Setup, Timings
from quantmill.graph.records import LoadedModel, ModelFile
from quantmill.store import Store


def measure(
    store: Store, job: Job, model: LoadedModel, candidates: dict[str, ModelFile]
) -> Timings:
    # By content, so that a new name is no new timing, and twins get the same figures.
    files = dict(sorted({file.digest: file for file in candidates.values()}.items()))

    def named(setup: Setup) -> Setup:
        def rename(found: dict[str, Any]) -> dict[str, Any]:
            return {name: found[f.digest] for name, f in candidates.items() if f.digest in found}

        changes = {"models": rename(setup.models), "errors": rename(setup.errors)}
        return setup.model_copy(update=changes)

    timings = _stored_timings(store, job, model, files)
    return timings.model_copy(update={"setups": tuple(map(named, timings.setups))})


def _stored_timings(
    store: Store, job: Job, model: LoadedModel, files: Mapping[str, ModelFile]
) -> Timings:
    """What a busy host forced on us is not kept: the next run times again."""
    key = store.key("measure", candidates=list(files), **timing_parts(job, model))
    if not (entry := store.get(key)):
        with store.computing(key):
            if not (entry := store.get(key)):
                timings = _timings(job, model, files)
                if not timings.was_busy:
                    store.put(key, lambda _: timings.model_dump())
                return timings
    return Timings.model_validate(entry.value)


def _timings(job: Job, model: LoadedModel, files: Mapping[str, ModelFile]) -> Timings:
    from quantmill.evaluation.latency import setups, time_models
    from quantmill.evaluation.running import kernel_config
    from quantmill.evaluation.survey import required_samples
    from quantmill.evaluation.turns import HostBusy

    samples = required_samples(job.data, model.interface, "evaluation")
    timed = partial(
        time_models,
        model.original.path,
        {digest: file.path for digest, file in files.items()},
        config=job.latency,
        kernels=kernel_config(job.target),
        sizes={digest: file.size_bytes for digest, file in files.items()},
    )
    found, was_busy = [], False
    for feeds, threads, provider in setups(samples, model.interface, job.latency):
        try:
            found.append(timed(feeds, threads=threads, provider=provider))
        except HostBusy:
            # One thread cannot prove a speed that is asked of several.
            if threads == 1 or (job.budget.min_speedup and states_speed(job.budget)):
                raise
            found.append(timed(feeds, threads=1, provider=provider))
            was_busy = True
    return Timings(
        setups=tuple(found),
        host=socket.gethostname(),
        cpu=cpu_name(),
        measured_at=datetime.now(UTC).isoformat(timespec="seconds"),
        was_busy=was_busy,
    )
