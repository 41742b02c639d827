"""The errors that users meet."""

from collections.abc import Sequence


class BadInput(ValueError):
    """A job, model or data file cannot be used as it is. Trying again would not help."""

    @classmethod
    def listing(cls, source: object, problems: Sequence[str]) -> "BadInput":
        """Report all the problems of one file at once."""
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        return cls("\n  ".join([f"{source} has {count}:", *problems]))


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """A sentence to append to a message, or nothing if no known name is close."""
    from difflib import get_close_matches

    close = get_close_matches(name, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""
