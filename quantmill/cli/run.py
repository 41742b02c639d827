"""`quantmill run`: jobs as a Prefect flow."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from quantmill.cli.options import add_flow_options, add_json, add_refresh
from quantmill.cli.prefect_setup import load_flows
from quantmill.cli.terminal import showing_progress


def add_arguments(parser: ArgumentParser) -> None:
    add_flow_options(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="an empty or absent folder for this run alone"
    )
    add_refresh(parser)
    add_json(parser)


def main(args: Namespace) -> int:
    from quantmill.cli.results import show
    from quantmill.publishing.batches import failure

    try:
        result = _run(args)
    except Exception as error:  # --json gets a verdict whatever went wrong
        if isinstance(error.__cause__, KeyboardInterrupt):  # pydantic wraps it as Prefect starts
            raise KeyboardInterrupt from None
        result = failure(args.jobs[0].stem, error)
    return show(result, args.json)


def _run(args: Namespace) -> Any:
    from quantmill.config.job import Job
    from quantmill.publishing.batches import gather_jobs
    from quantmill.publishing.folders import check_unused
    from quantmill.store import open_store

    # What can be refused without Prefect is refused before the seconds that it takes to start.
    first, *others = gather_jobs(args.jobs, args.sets)
    is_batch = others or len(args.jobs) > 1 or args.jobs[0].is_dir()
    if not is_batch and not isinstance(first, Job):
        return first
    if args.out:
        check_unused(args.out)
    open_store(args.cache)

    load_flows()
    from quantmill.flows import batch_flow, quantization_flow

    options = {name: getattr(args, name) for name in ("out", "cache", "reports", "refresh", "dask")}
    with showing_progress():
        if is_batch:
            return batch_flow(args.jobs, sets=args.sets, at_once=args.at_once, **options)
        return quantization_flow(first, **options)
