"""Time models against each other, taking turns so that drift in the machine hits all alike."""

import time
from statistics import median

from benchmarks.inputs import latency_feed
from benchmarks.scoring import input_names, open_session

SETUPS = ((1, 1), (1, 2), (16, 1), (16, 2))  # batch size, threads
MIN_TURNS, SECONDS_EACH = 5, 1.0


def latencies(model, paths, table, batch=1, threads=1, clock=time.perf_counter):
    """The median milliseconds of each of `paths`, a mapping from names to files."""
    sessions = {name: open_session(path, threads) for name, path in paths.items()}
    feed = latency_feed(model, input_names(next(iter(sessions.values()))), table, batch)
    for session in sessions.values():
        session.run(None, feed)
    times = {name: [] for name in sessions}
    turns, deadline = 0, clock() + SECONDS_EACH * len(sessions)
    while turns < MIN_TURNS or clock() < deadline:
        for name, session in sessions.items():
            start = clock()
            session.run(None, feed)
            times[name].append(clock() - start)
        turns += 1
    return {name: 1000 * median(seconds) for name, seconds in times.items()}
