"""Functions for a child process to import and call."""

import time

from quantmill.progress import track, waiting


def count_to_three():
    return list(track(range(3), "counting", 3))


def wait(seconds):
    with waiting():
        time.sleep(seconds)
    return "waited"


def fail(error):
    raise error
