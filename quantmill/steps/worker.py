"""The child process in which flows compute: a crash or a hang here costs one attempt at one step.

Requests are `(environment, call)`. Replies are any number of `("progress", ...)`, then
`("result", value)` or `("error", error, traceback)`.
"""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from quantmill.credentials import redact
from quantmill.errors import classify
from quantmill.progress import listening
from quantmill.store import working

_PROGRESS_EVERY_S = 0.2


def serve(connection: Connection) -> None:
    sending = threading.Lock()
    last_sent = 0.0

    def forward(description: str, done: int, total: int | None) -> None:
        nonlocal last_sent
        if done in (0, total) or time.monotonic() - last_sent > _PROGRESS_EVERY_S:
            last_sent = time.monotonic()
            with sending:
                connection.send(("progress", description, done, total))

    with listening(forward):
        while True:
            environment, call = connection.recv()
            os.environ.update(environment)
            reply = _attempt(call)
            with sending:
                connection.send(reply)


def _attempt(call: Callable[[], object]) -> tuple[object, ...]:
    try:
        with working():
            return "result", call()
    except Exception as error:
        return "error", classify(error), redact(traceback.format_exc())


def _die_with_parent() -> None:
    """The parent holds the other end of standard input, and never writes to it."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)  # the group includes whatever a hook started


if __name__ == "__main__":
    faulthandler.enable()
    lifeline = threading.Thread(target=_die_with_parent, daemon=True)
    lifeline.start()
    try:
        serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        lifeline.join()
