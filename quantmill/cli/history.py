"""`quantmill history`: past runs as a table."""

from argparse import ArgumentParser, Namespace

from quantmill.cli.options import add_json
from quantmill.cli.terminal import print_json, print_table
from quantmill.credentials import redact


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "places", nargs="*", metavar="DIR|URL", help="where the runs are (default: reports)"
    )
    parser.add_argument("--job", metavar="NAME", help="only this job's runs")
    add_json(parser)


def main(args: Namespace) -> int:
    from quantmill.publishing.history import COLUMNS, past_runs

    rows = past_runs(args.places, args.job)
    if args.json:
        print_json(rows)
    elif rows:
        print_table(rows, [column for column in COLUMNS if column not in ("verdict", "host")])
    else:
        where = ", ".join(args.places) or "reports. For runs made with --out, name their folders"
        print(f"No runs under {redact(where)}.")
    return 0
