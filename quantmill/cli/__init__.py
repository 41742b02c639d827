"""The command line. Each command is a module with `add_arguments(parser)` and `main(args)`."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from quantmill import __version__
from quantmill.errors import BadInput, ExitCode, StepFailed, explain

COMMANDS = {
    "run": "run job files as a Prefect flow",
    "quantize": "quantize one model, without Prefect",
    "validate": "check job files without running them",
    "init": "write a job file for a model",
    "inspect": "list a model's tensors, operators and quantization parameters",
    "compare": "put runs or ONNX files in one table",
    "verify": "apply a run's gate again on this host",
    "history": "list past runs",
    "serve": "run job files on a schedule",
    "cache": "show or prune the store",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="quantmill",
        description="Turn float ONNX models into smaller, faster ones, and prove what that cost.",
        epilog="Exit codes: 0 done, 1 a step failed, 2 bad input, 3 no model met the budget.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # importing the others would slow every command down
            module = import_module(f"quantmill.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    args = parser.parse_args(argv)
    try:
        return int(args.main(args))
    except KeyboardInterrupt:
        print("quantmill: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (BadInput, StepFailed, OSError, MemoryError) as error:  # any other is a bug of ours
        print(f"quantmill: {explain(error)}", file=sys.stderr)
        return ExitCode.of(error)
