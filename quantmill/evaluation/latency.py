"""Time models beside float, on a typical row, under each of a job's setups."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from quantmill.config.latency import LatencyConfig, Shapes
from quantmill.data.samples import Samples
from quantmill.data.tensors import Feeds, fixed_length
from quantmill.errors import BadInput, did_you_mean, explain
from quantmill.evaluation.records import Latency, Setup
from quantmill.evaluation.running import Source
from quantmill.evaluation.turns import Turns, speedup, undisturbed_turns
from quantmill.graph.records import Interface, LoadedModel
from quantmill.graph.sessions import CPU, blaming_input, open_session
from quantmill.store import alone

_ROWS_SEEN = 15
_OPEN_BYTES = 2 << 30  # of models at once; more are timed in groups, each beside float


def typical_feeds(
    samples: Samples, interface: Interface, batch: int = 1, shapes: Shapes | None = None
) -> Feeds:
    """A real row of middling size, repeated or cut to the stated shapes."""
    every = (feeds for batch in samples.batches(1) for feeds in batch.first_feeds())
    seen = list(islice(every, _ROWS_SEEN))
    seen.sort(key=lambda feeds: sum(map(np.size, feeds.values())))
    feeds, shapes = dict(seen[len(seen) // 2]), shapes or {}

    inputs = {info.name: info for info in interface.inputs if info.dtype}
    axes = {axis for info in inputs.values() for axis in info.shape or () if isinstance(axis, str)}
    for name, stated in shapes.items():
        known = list(inputs if isinstance(stated, tuple) else axes)
        if name not in known:
            what = "input" if isinstance(stated, tuple) else "axis"
            hint = did_you_mean(name, known) or f" It has {', '.join(sorted(known)) or 'none'}."
            raise BadInput(f"latency.shapes: the model has no {what} named {name}.{hint}")
    for name, info in inputs.items():
        feed = feeds[name]
        lengths: list[Any] = list(feed.shape)
        for axis, axis_name in enumerate(info.shape or ()):
            lengths[axis] = shapes.get(str(axis_name), lengths[axis])
        if isinstance(whole := shapes.get(name), tuple):
            lengths = list(whole)
        free = [axis for axis in range(feed.ndim) if fixed_length(info, axis) is None]
        rows_axis = 1 if feed.ndim == 5 and feed.size == 0 else 0  # a cache of keys and values
        if batch > 1 and rows_axis in free and feed.shape[rows_axis] == 1:
            lengths[rows_axis] = batch
        if len(lengths) != feed.ndim or (feed.size == 0 and 0 not in lengths):
            raise BadInput(
                f"latency.shapes: {name} is {list(feed.shape)}, and cannot be {lengths}."
            )
        for axis, length in enumerate(lengths):
            if length != feed.shape[axis]:
                feed = feed.take(range(length), axis, mode="wrap")
        feeds[name] = feed
    if batch > 1 and not any(np.shape(feed)[:1] == (batch,) for feed in feeds.values()):
        raise BadInput(f"latency.batch_sizes: the model's inputs cannot take a batch of {batch}.")
    return feeds


def setups(
    samples: Samples, interface: Interface, config: LatencyConfig
) -> Iterator[tuple[Feeds, int, str]]:
    """The feeds, thread count and provider of each combination."""
    for shapes, batch in product(config.shapes, config.batch_sizes):
        feeds = typical_feeds(samples, interface, batch, shapes)
        for threads, provider in product(config.threads, config.providers):
            yield feeds, threads, provider


def check_setups(samples: Samples, model: LoadedModel, config: LatencyConfig) -> None:
    """The float model must run under every combination."""
    once = config.model_copy(update={"threads": (1,)})
    for feeds, _, provider in setups(samples, model.interface, once):
        _open_float(model.original.path, feeds, 1, provider)


def _open_float(path: Path, feeds: Feeds, threads: int, provider: str) -> Callable[[], object]:
    run = opened(path, feeds, threads, provider, {})[1]
    shapes = ", ".join(f"{name} {list(np.shape(feed))}" for name, feed in list(feeds.items())[:5])
    with blaming_input(f"latency: the float model fails on {shapes}"):
        run()
    return run


def opened(
    source: Source,
    feeds: Feeds,
    threads: int,
    provider: str,
    config: Mapping[str, str],
    **rest: Any,
) -> tuple[Any, Callable[[], object]]:
    """A session, and a call that runs it on the feeds."""
    # Threads that spin on after their run would take cores from the next model's turn.
    entries = {**config, "session.force_spinning_stop": "1"}
    session = open_session(source, threads, [provider], config=entries, **rest)
    wanted = {info.name: feeds[info.name] for info in session.get_inputs()}
    return session, lambda: session.run(None, wanted)


def time_models(
    baseline: Path,
    models: Mapping[str, Source],
    feeds: Feeds,
    config: LatencyConfig,
    threads: int = 1,
    provider: str = CPU,
    kernels: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
) -> Setup:
    """`sizes` lets more models be timed than fit in memory together."""
    shapes = {name: np.shape(feed) for name, feed in feeds.items()}
    run_float = _open_float(baseline, feeds, threads, provider)
    float_turns: Turns = []
    latencies: dict[str, Latency] = {}
    errors = {}
    for group in _groups(list(models), sizes or {}):
        calls = {}
        for name in group:
            try:
                with blaming_input("It cannot be timed"):
                    call = opened(models[name], feeds, threads, provider, kernels or {})[1]
                    call()
                calls[name] = call
            except BadInput as error:
                errors[name] = explain(error)
        with alone():
            every = [run_float, *calls.values()]
            reference, *others = undisturbed_turns(every, config, threads, provider == CPU)
        float_turns += reference
        latencies |= {name: _latency(t, reference) for name, t in zip(calls, others, strict=True)}
    return Setup(
        provider=provider,
        threads=threads,
        shapes=shapes,
        baseline=_latency(float_turns, float_turns),
        models=latencies,
        errors=errors,
    )


def _groups(names: list[str], sizes: Mapping[str, int]) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for name in names:
        if groups[-1] and sum(sizes.get(n, 0) for n in [*groups[-1], name]) > _OPEN_BYTES:
            groups.append([])
        groups[-1].append(name)
    return groups


def _latency(turns: Turns, reference: Turns) -> Latency:
    runs = np.concatenate(turns) * 1e3
    p50, p95 = np.percentile(runs, (50, 95))
    return Latency(p50_ms=p50, p95_ms=p95, speedup=speedup(turns, reference), runs=len(runs))
