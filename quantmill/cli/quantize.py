"""`quantmill quantize`: one model, without Prefect."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from quantmill.cli.options import add_cache, add_json, add_refresh, add_sets
from quantmill.cli.terminal import showing_progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a path, hf://owner/repo/file.onnx or a URL")
    parser.add_argument("--data", metavar="PATH", help="samples to calibrate and evaluate on")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.onnx")
    parser.add_argument(
        "--recipe", default="auto", metavar="NAME|FILE", help="a preset or a file (default: auto)"
    )
    parser.add_argument("--format", type=str.lower, choices=["qoperator", "qdq"])
    parser.add_argument("--overrides", metavar="FILE", help="per-tensor settings, JSON or YAML")
    parser.add_argument(
        "--no-check", dest="check", action="store_false", help="skip evaluation; needs --recipe"
    )
    add_sets(parser)
    add_cache(parser)
    add_refresh(parser)
    add_json(parser)


def main(args: Namespace) -> int:
    from quantmill.api import quantize_job
    from quantmill.cli.results import show
    from quantmill.config.job import read_job
    from quantmill.store import open_store

    changes = {"format": args.format, "overrides": args.overrides}
    recipe: dict[str, Any] = {"base": args.recipe} | {k: v for k, v in changes.items() if v}
    job = read_job({"model": args.model, "data": args.data, "recipes": [recipe]}, args.sets)
    store = open_store(args.cache, args.refresh)
    with showing_progress():
        result = quantize_job(store, job, args.output, args.check)
    return show(result, args.json)
