"""What every task shares: the store decides what is cached, and a child process computes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run
from prefect.transactions import Transaction, get_transaction

from quantmill.config.job import Job
from quantmill.errors import TransientFault, classify
from quantmill.graph.records import LoadedModel
from quantmill.progress import activity
from quantmill.store import Miss, Store, working
from quantmill.tasks.capacity import HOST, share_of_host
from quantmill.tasks.isolation import isolated

P = ParamSpec("P")
R = TypeVar("R")
_UNSEEN_MODEL_BYTES = 100 << 20  # a guess for a model that is not downloaded yet


def step_task(
    step: Callable[Concatenate[Store, Job, P], R], cached: bool = True
) -> Task[Concatenate[Store, Job, P], R]:
    """A Prefect task for a step. `cached=False` is for a step whose effects are not stored."""

    @wraps(step)
    def attempt(store: Store, job: Job, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = _attempt(step, cached, store, job, *args, **kwargs)
        return result

    return Task(
        attempt,
        task_run_name=f"{step.__name__} {{job.name}}",
        retries=Job.model_fields["retries"].default,
        retry_condition_fn=_is_worth_retrying,
        # Prefect would report a hit whose files are gone, and unpickle what it had stored.
        cache_policy=NO_CACHE,
        persist_result=False,
    )


def _attempt(
    step: Callable[..., Any], cached: bool, store: Store, job: Job, *args: Any, **kwargs: Any
) -> Any:
    try:
        with working():
            result = step(replace(store, hits_only=True), job, *args, **kwargs)
    except Miss:
        # A step that died may have lacked memory, so its next attempt has the host to itself.
        is_retry = task_run.get_run_count() > 1
        share = 1.0 if is_retry else share_of_host(_model_bytes(job, *args))
        with HOST.admit(share), activity(str(task_run.get_name())):
            return isolated(partial(step, store, job, *args, **kwargs), job.step_timeout)
    except Exception as error:
        raise classify(error) from None
    if cached and isinstance(transaction := get_transaction(), Transaction):
        transaction.commit()  # Prefect names the state Cached if this is done already
    return result


def _model_bytes(job: Job, model: object = None, *_: object) -> int:
    if isinstance(model, LoadedModel):
        return model.original.size_bytes
    path = Path(job.model)
    return path.stat().st_size if path.is_file() else _UNSEEN_MODEL_BYTES


def _is_worth_retrying(task: object, run: object, state: Any) -> bool:
    return isinstance(state.data, TransientFault)
