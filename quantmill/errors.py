"""The errors that users meet."""

import errno
from collections.abc import Iterable, Sequence
from enum import IntEnum
from socket import gaierror
from typing import TYPE_CHECKING

from quantmill.credentials import redact

if TYPE_CHECKING:
    import pandas as pd

_TRANSIENT_ERRNOS = frozenset(
    {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENOMEM, errno.EMFILE}
    | {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
)


class BadInput(ValueError):
    """A job, model or data file cannot be used as it is. Trying again would not help."""

    @classmethod
    def listing(cls, source: object, problems: Sequence[str]) -> "BadInput":
        """Report all the problems of one file at once."""
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        return cls("\n  ".join([f"{source} has {count}:", *problems]))


class OverBudget(Exception):
    """No model met the budget. `table` says how near each one came."""

    def __init__(self, verdict: str, table: "pd.DataFrame") -> None:
        super().__init__(verdict)
        self.table = table


class StepFailed(RuntimeError):
    """A step failed for a reason other than its input."""


class TransientFault(StepFailed):
    """A step crashed, hung or lost a connection. Trying again may help."""


class ExitCode(IntEnum):
    PUBLISHED = 0
    FAILED = 1
    BAD_INPUT = 2
    OVER_BUDGET = 3

    @classmethod
    def of(cls, error: BaseException) -> "ExitCode":
        return cls.BAD_INPUT if isinstance(error, BadInput) else cls.FAILED

    @classmethod
    def worst(cls, codes: Iterable[int]) -> "ExitCode":
        gravest_first = [cls.BAD_INPUT, cls.FAILED, cls.OVER_BUDGET, cls.PUBLISHED]
        return min(map(cls, codes), key=gravest_first.index, default=cls.PUBLISHED)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_transient(error: BaseException | None) -> bool:
    """Might the same call succeed later? Libraries wrap such faults, so their causes count too."""
    if error is None or isinstance(error, BadInput):
        return False
    if isinstance(error, TransientFault | MemoryError | ConnectionError | TimeoutError | gaierror):
        return True
    if isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS:
        return True
    return is_transient(error.__cause__ or error.__context__)


def classify(error: Exception) -> BadInput | StepFailed:
    """One of our own errors, without credentials, that any process can unpickle."""
    if isinstance(error, BadInput):
        return BadInput(explain(error))
    return (TransientFault if is_transient(error) else StepFailed)(explain(error))


def explain(error: BaseException) -> str:
    """The error as a message for a table or a terminal."""
    if isinstance(error, BadInput | StepFailed):
        return redact(str(error))
    if is_disk_full(error):
        cure = "Free some space (`quantmill cache prune`), or give --cache and --out another disk."
        return f"The disk is full: {error}. {cure}"
    return redact(f"{type(error).__name__}: {error}")


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """A sentence to append to a message, or nothing if no known name is close."""
    from difflib import get_close_matches

    close = get_close_matches(name, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""
