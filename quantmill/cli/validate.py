"""`quantmill validate`: all that `run` checks before its costly work."""

import sys
from argparse import ArgumentParser, Namespace

from quantmill.cli.options import add_cache, add_jobs
from quantmill.cli.terminal import showing_progress
from quantmill.errors import BadInput, ExitCode, explain


def add_arguments(parser: ArgumentParser) -> None:
    add_jobs(parser)
    add_cache(parser)


def main(args: Namespace) -> int:
    from quantmill.config.job import Job
    from quantmill.publishing.batches import gather_jobs
    from quantmill.steps.check import check
    from quantmill.steps.load import load
    from quantmill.steps.publish import check_destinations
    from quantmill.store import open_store, working

    store, codes = open_store(args.cache), []
    for job in gather_jobs(args.jobs, args.sets):
        if not isinstance(job, Job):
            print(job.verdict, file=sys.stderr)
            codes.append(job.exit_code)
            continue
        try:
            with store.in_use(), showing_progress(), working():
                check_destinations(job)
                samples = check(store, job, load(store, job)).samples
        except (BadInput, OSError) as error:
            print(f"{job.name}: {explain(error)}", file=sys.stderr)
            codes.append(ExitCode.of(error))
        else:
            recipes = ", ".join(recipe.name for recipe in job.recipes)
            print(f"{job.name} is valid. Recipes: {recipes}. Samples for the gate: {samples}.")
    return ExitCode.worst(codes)
