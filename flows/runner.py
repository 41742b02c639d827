"""Call a job's steps as Prefect tasks, on this host or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from prefect import Task
from prefect.utilities.callables import get_call_parameters

from quantmill import tasks
from quantmill.concurrency import core_count
from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.errors import BadInput, StepFailed, explain
from quantmill.reporting.records import Outcome
from quantmill.steps.pipeline import Runner
from quantmill.store import Store
from quantmill.tasks.threads import TICK_S, map_at_once, raise_if_stopped

if TYPE_CHECKING:
    from distributed import Client
    from prefect_dask.task_runners import DaskTaskRunner

P = ParamSpec("P")
R = TypeVar("R")

_cluster: ContextVar["DaskTaskRunner | None"] = ContextVar("cluster", default=None)
_NEED_THE_RUN_FOLDER = (tasks.report, tasks.publish, tasks.track)  # which workers may not see


@dataclass(frozen=True)
class TaskRunner(Runner):
    def call(
        self, step: Callable[Concatenate[Store, Job, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        stock: Task[..., Any] = getattr(tasks, step.__name__)
        task = stock.with_options(
            task_run_name=f"{stock.name} {self.recipe or self.job.name}",
            retries=self.job.retries,
            retry_delay_seconds=self.job.retry_delay,
        )
        cluster = _cluster.get()
        if cluster is None or stock in _NEED_THE_RUN_FOLDER:
            return cast(R, task(self.store, self.job, *args, **kwargs))
        parameters = get_call_parameters(task.fn, (self.store, self.job, *args), kwargs)
        future = cluster.submit(task, parameters)
        while not future.wrapped_future.done():
            raise_if_stopped()
            future.wait(TICK_S)
        return cast(R, future.result())

    def each(self, make: Callable[[Recipe], Outcome], recipes: Sequence[Recipe]) -> list[Outcome]:
        # On one host, recipes in turn share a warm child process and each other's fitted layers.
        return map_at_once(make, recipes, slots() if _cluster.get() else 1)


def slots() -> int:
    """How many steps can usefully be under way at once."""
    if not (cluster := _cluster.get()):
        return core_count()
    client: Client = cluster.client
    # Twice the workers' threads, so that a worker always finds a step waiting.
    return max(2, 2 * sum(client.nthreads().values()))


@contextmanager
def on_dask(address: str | None) -> Iterator[None]:
    """Send the steps of this block to the scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise BadInput("--dask needs prefect-dask. Install Quantmill's dask extra.") from None
    with ExitStack() as stack:
        runner = DaskTaskRunner(address=address, client_kwargs={"timeout": 15})
        cluster = stack.enter_context(runner)
        try:
            cluster.client.nthreads()
        except ValueError as error:
            raise BadInput(f"--dask {address}: {error}. Give tcp://HOST:PORT.") from None
        except OSError as error:
            raise StepFailed(f"No Dask scheduler answers at {address}: {explain(error)}") from None
        stack.callback(_cluster.reset, _cluster.set(cluster))
        yield
