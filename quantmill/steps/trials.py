"""Try recipes for `auto`. Every result is stored, so a search that is cut off resumes."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.data.fingerprint import fingerprint
from quantmill.evaluation.keys import comparison_parts, timing_parts
from quantmill.evaluation.latency import setups
from quantmill.evaluation.profile import ms_by_node, node_times
from quantmill.evaluation.records import Evaluation, Interval
from quantmill.evaluation.reference import Reference
from quantmill.evaluation.running import kernel_config
from quantmill.graph.records import MODEL_NAME, LoadedModel
from quantmill.progress import listening
from quantmill.search.trials import Trial
from quantmill.steps.measure import measure
from quantmill.steps.rewrite import rewrite, write_quantized
from quantmill.store import Store

_TRIAL_ROWS, _PROBE_ROWS = 128, 24
_UNTIMED = Interval(estimate=1e-9, low=0, high=0)


class StoreBench:
    def __init__(self, store: Store, job: Job, model: LoadedModel) -> None:
        self._store, self._job, self._model = store, job, model
        self._deadline = time.monotonic() + (job.time_limit or math.inf)
        self.tried: list[Trial] = []

    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def trial(self, recipe: Recipe) -> Trial:
        candidate = rewrite(self._store, self._job, self._model, recipe)
        evaluation = self._compare(recipe, _TRIAL_ROWS, lambda _: candidate.file.path)
        self.tried.append(Trial(recipe, candidate, evaluation))
        return self.tried[-1]

    def probe(self, recipe: Recipe) -> Evaluation:
        """Such a model is mostly float, and not worth its space in the store."""

        def write(folder: Path) -> Path:
            write_quantized(self._store, self._job, self._model, recipe, folder)
            return folder / MODEL_NAME

        with listening(lambda *_: None):
            return self._compare(recipe, _PROBE_ROWS, write)

    def speedup(self, trial: Trial) -> Interval:
        timings = measure(self._store, self._job, self._model, {"trial": trial.candidate.file})
        found = (setup.models.get("trial") for setup in timings.setups)
        speedups = (latency.speedup if latency else _UNTIMED for latency in found)
        return min(speedups, key=lambda speedup: speedup.estimate)

    def saved_ms(self, trial: Trial) -> dict[str, float]:
        parts = timing_parts(self._job, self._model) | {"rows": self._key_parts}
        key = self._store.key("savings", candidate=trial.candidate.file.digest, **parts)
        return dict(self._store.fetch(key, lambda _: self._profile(trial)).value)

    def _profile(self, trial: Trial) -> dict[str, float]:
        job, model = self._job, self._model
        samples = self._reference.samples
        feeds, threads, _ = next(setups(samples, model.interface, job.latency))
        outputs = {node.name: node.outputs for node in model.catalog().nodes}
        before, after = (
            ms_by_node(node_times(path, feeds, threads, kernels=kernel_config(job.target)), outputs)
            for path in (model.prepared.path, trial.candidate.file.path)
        )
        return {name: before[name] - after[name] for name in before.keys() & after.keys()}

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._store, self._job, self._model, "search", _TRIAL_ROWS)

    @cached_property
    def _key_parts(self) -> dict[str, Any]:
        calibration = fingerprint(self._job.data, "calibration")
        parts = comparison_parts(self._job, self._model, "search")
        return parts | {"calibration": calibration, "target": self._job.target}

    def _compare(self, recipe: Recipe, rows: int, written: Callable[[Path], Path]) -> Evaluation:
        def build(_: Path) -> Any:
            with self._store.scratch() as folder:
                reference = self._reference.limited(rows)
                return reference.compare(written(folder), "Searching").model_dump()

        settings = recipe.model_dump(mode="json", exclude={"name"})
        key = self._store.key("trial", recipe=settings, rows=rows, **self._key_parts)
        return Evaluation.model_validate(self._store.fetch(key, build).value)
