"""Run calls in child processes that are reused, and replaced when they die or hang.

Prefect cannot retry a native crash, nor time out native code, in the process that runs the task.
"""

import atexit
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, TypeVar, cast

import psutil

from quantmill.errors import TransientFault
from quantmill.progress import WAITING, current_listener
from quantmill.tasks.threads import TICK_S, raise_if_stopped

T = TypeVar("T")
_MAX_IDLE_BYTES = 1 << 30  # allocators keep what a large model made them take


class Child:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # Not multiprocessing.Process, which Dask's workers are not allowed to start.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "quantmill.steps.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=2,  # what a hook prints must not spoil --json
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,
            )

    def ask(self, call: Callable[[], object], timeout: float | None) -> tuple[Any, ...]:
        """The child's last reply to the call. Time spent waiting for others is not counted."""
        show, spent, is_waiting = current_listener(), 0.0, False
        try:
            self._connection.send((dict(os.environ), call))
            while timeout is None or spent < timeout:
                raise_if_stopped()
                started = time.monotonic()
                has_reply = self._connection.poll(TICK_S)
                spent += 0 if is_waiting else time.monotonic() - started
                if has_reply:
                    reply: tuple[Any, ...] = self._connection.recv()
                    if reply[0] != "progress":
                        return reply
                    show(*reply[1:])
                    is_waiting = reply[1:3] == (WAITING, 0)
                elif not self.is_alive():  # a process that it forked can hold the pipe open
                    raise EOFError
        except (EOFError, ConnectionError):
            raise TransientFault(_cause_of_death(self._process.wait())) from None
        raise TransientFault(f"the step was stopped after step_timeout ({timeout:g} s)")

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def is_worth_keeping(self) -> bool:
        return psutil.Process(self._process.pid).memory_info().rss < _MAX_IDLE_BYTES

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._connection.close()


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"the step's process exited with status {status}"
    hint = "; it may have run out of memory" if -status == signal.SIGKILL else ""
    return f"the step's process was ended by {signal.Signals(-status).name}{hint}"


_idle: list[Child] = []


def _take_child() -> Child:
    with suppress(IndexError):
        while not (child := _idle.pop()).is_alive():
            child.close()
        return child
    return Child()


def isolated(call: Callable[[], T], timeout: float | None = None) -> T:
    """The result of a call that can be pickled, made in a child process."""
    child, keep = _take_child(), False
    try:
        kind, value, *trace = child.ask(call, timeout)
        keep = not isinstance(value, TransientFault) and child.is_worth_keeping()
    finally:
        _idle.append(child) if keep else child.close()
    if kind == "error":
        value.add_note(*trace)
        raise value
    return cast(T, value)


@atexit.register
def close_idle_children() -> None:
    while _idle:
        _idle.pop().close()
