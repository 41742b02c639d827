"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} must be a whole number, 1 or more")
    return int(text)


def add_cache(parser: ArgumentParser) -> None:
    """Open it with `open_store(args.cache)`."""
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="the store (default: $QUANTMILL_CACHE, or ~/.cache/quantmill)",
    )


def add_sets(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        dest="sets",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the job, such as budget.max_drop=0.02",
    )


def add_jobs(parser: ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB", help="job files or folders")
    add_sets(parser)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def add_refresh(parser: ArgumentParser) -> None:
    parser.add_argument("--refresh", action="store_true", help="rerun steps that are cached")


def add_flow_options(parser: ArgumentParser) -> None:
    add_jobs(parser)
    add_cache(parser)
    parser.add_argument(
        "--reports",
        type=Path,
        default=Path("reports"),
        metavar="DIR",
        help="where runs accumulate, a folder per job (default: reports)",
    )
    parser.add_argument("--dask", metavar="ADDRESS", help="run the steps on this Dask scheduler")
    parser.add_argument(
        "--at-once",
        type=_count,
        metavar="N",
        help="the most jobs under way (default: one per core)",
    )
