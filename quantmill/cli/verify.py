"""`quantmill verify`: the gate again, on the host that will serve the model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from quantmill.cli.options import add_cache, add_json, add_sets
from quantmill.cli.terminal import showing_progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", type=Path, metavar="RUN", help="a run folder, or a folder with a latest.json"
    )
    add_sets(parser)
    add_cache(parser)
    add_json(parser)


def main(args: Namespace) -> int:
    from quantmill.cli.results import show
    from quantmill.steps.verify import verify
    from quantmill.store import open_store

    with showing_progress():
        result = verify(open_store(args.cache), args.run, args.sets)
    return show(result, args.json)
