"""Time calls in turns, so that what slows the host slows them all alike, and other work none."""

import math
import time
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import psutil

from quantmill.concurrency import core_count
from quantmill.config.latency import LatencyConfig
from quantmill.errors import TransientFault
from quantmill.evaluation.intervals import median_interval
from quantmill.evaluation.records import Interval
from quantmill.progress import track

Call = Callable[[], object]
Turns = list[list[float]]  # seconds, by turn and run

_MAX_TURNS = 200
_TURN_S = 0.004  # a quick model runs several times in a turn, the first time to refill the caches
_ATTEMPTS, _PAUSE_S = 4, 0.5
_WIDEST = 1.1  # a speed-up's interval, high over low; on a quiet host it is about 1.02
_STRAY_CORES = 0.3  # that other programs may take; an idle Prefect server takes up to 0.15
_TICK_S = 0.01  # the step in which the system counts busy time
_FINE_CLOCK_S = 1e-4


class HostBusy(TransientFault):
    """Other programs disturbed every attempt at a timing."""


def undisturbed_turns(
    calls: Sequence[Call], config: LatencyConfig, threads: int, on_cpu: bool
) -> list[Turns]:
    """The turns of each call. The first call is float's.

    One thread is timed by its own CPU time, which other programs do not enter. Anything else is
    timed by the wall clock, and is timed again if other programs took the cores that it needed.
    """
    is_shielded = threads == 1 and on_cpu and _has_fine_cpu_clock()
    kept: list[Turns] = [[] for _ in calls]
    for attempt in range(_ATTEMPTS):
        lacking = _watch_cores(threads)
        turns = _take_turns(calls, config, _own_seconds if is_shielded else _wall_seconds)
        if not is_shielded and lacking() > _STRAY_CORES:
            time.sleep(_PAUSE_S * attempt)
            continue
        kept = [before + added for before, added in zip(kept, turns, strict=True)]
        speedups = (speedup(own, kept[0]) for own in kept[1:])
        if all(each.high <= _WIDEST * each.low for each in speedups):
            break
    if not kept[0]:
        raise HostBusy(
            f"Other programs kept the cores busy through {_ATTEMPTS} attempts to time the models "
            f"with latency.threads {threads}. Run when the host is quiet, or time one CPU thread."
        )
    return kept


def speedup(turns: Turns, reference: Turns) -> Interval:
    pairs = zip(reference, turns, strict=True)
    return median_interval([float(np.median(a) / np.median(b)) for a, b in pairs])


def _wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _own_seconds(call: Call) -> float:
    """The wall clock is the cheaper to read, and so the truer unless the thread had to wait."""
    start = time.thread_time()
    return min(_wall_seconds(call), time.thread_time() - start)


@cache
def _has_fine_cpu_clock() -> bool:
    """Some sandboxes count CPU time in ticks."""
    start = time.thread_time()
    while (step := time.thread_time() - start) == 0:
        pass
    return step < _FINE_CLOCK_S


def _watch_cores(threads: int) -> Callable[[], float]:
    """Returns a call that tells how many of the needed cores others have taken since now."""

    def free_seconds() -> float:
        process, cores = psutil.Process(), psutil.cpu_times(percpu=True)
        ours = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(cores))
        idle = (cores[i].idle + getattr(cores[i], "iowait", 0) for i in ours if i < len(cores))
        return float(sum(idle) + time.process_time())

    start, before = time.perf_counter(), free_seconds()

    def lacking() -> float:
        free = free_seconds() - before + _TICK_S * core_count()
        return min(threads, core_count()) - free / (time.perf_counter() - start)

    return lacking


def _take_turns(
    calls: Sequence[Call], config: LatencyConfig, seconds: Callable[[Call], float]
) -> list[Turns]:
    # The last warm-up run says how long a turn must be.
    typical = [[seconds(call) for _ in range(config.warmup or 1)][-1] for call in calls]
    repeats = [min(math.ceil(_TURN_S / each), 20) for each in typical]
    a_round = sum(s * (n + (n > 1)) for s, n in zip(typical, repeats, strict=True))
    count = max(min(int(config.seconds * len(calls) / a_round), _MAX_TURNS), config.min_runs)
    turns: list[Turns] = [[] for _ in calls]
    shuffler = np.random.default_rng(0)
    for _ in track(range(count), "Timing", count):
        for index in shuffler.permutation(len(calls)):  # no model always follows the same one
            if repeats[index] > 1:
                calls[index]()
            turns[index].append([seconds(calls[index]) for _ in range(repeats[index])])
    return turns
