"""Compare a model with the float one."""

from pathlib import Path
from typing import Any

from quantmill.config.data import Part
from quantmill.config.job import Job
from quantmill.evaluation.keys import comparison_parts
from quantmill.evaluation.records import Evaluation
from quantmill.graph.records import LoadedModel, ModelFile
from quantmill.store import Store


def evaluate(
    store: Store, job: Job, model: LoadedModel, candidate: ModelFile, part: Part = "evaluation"
) -> Evaluation:
    def build(_: Path) -> Any:
        from quantmill.evaluation.reference import Reference

        return Reference(store, job, model, part).compare(candidate.path).model_dump()

    key = store.key("evaluate", candidate=candidate.digest, **comparison_parts(job, model, part))
    return Evaluation.model_validate(store.fetch(key, build).value)
