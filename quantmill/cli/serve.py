"""`quantmill serve`: jobs on a schedule."""

from argparse import ArgumentParser, Namespace

from quantmill.cli.options import add_flow_options
from quantmill.cli.prefect_setup import load_flows
from quantmill.credentials import redact
from quantmill.errors import BadInput


def add_arguments(parser: ArgumentParser) -> None:
    add_flow_options(parser)
    parser.add_argument("--cron", required=True, help='when to run, such as "0 2 * * *"')
    parser.add_argument("--timezone", help="of the schedule, such as Europe/Paris (default: UTC)")
    parser.add_argument("--name", help="of the deployment (default: from the first JOB)")
    parser.add_argument(
        "--port", type=int, default=4200, help="of the server, if one is started (default: 4200)"
    )


def main(args: Namespace) -> int:
    from quantmill.config.job import read_jobs
    from quantmill.store import open_store

    read_jobs(args.jobs, args.sets)  # a slip is better found now than at the first run
    if any(redact(assignment) != assignment for assignment in args.sets):
        raise BadInput(
            "--set holds credentials, which Prefect's server would store with the deployment. "
            "Give them in the environment or in the job file."
        )
    load_flows()
    from quantmill.flows.schedule import serve_jobs

    def announce(name: str, ui_url: str) -> None:
        print(f"Serving {name!r} on {args.cron!r}. Runs show at {redact(ui_url)}", flush=True)

    serve_jobs(
        args.jobs,
        args.cron,
        args.timezone,
        args.name,
        args.port,
        announce,
        sets=args.sets,
        cache=str(open_store(args.cache).root),
        reports=str(args.reports.absolute()),
        dask=args.dask,
        at_once=args.at_once,
    )
    return 0
