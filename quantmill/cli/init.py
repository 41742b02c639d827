"""`quantmill init`: write a job file for a model."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from quantmill.cli.options import add_cache
from quantmill.credentials import redact
from quantmill.errors import BadInput


def add_arguments(parser: ArgumentParser) -> None:
    wanted = parser.add_mutually_exclusive_group(required=True)
    wanted.add_argument("model", nargs="?", metavar="MODEL", help="a path, hf:// or fsspec URL")
    wanted.add_argument("--schema", action="store_true", help="print the JSON Schema of job files")
    parser.add_argument("--data", metavar="PATH", help="the samples, if you have them already")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("job.yaml"), help="the file (default: job.yaml)"
    )
    add_cache(parser)


def main(args: Namespace) -> int:
    if args.schema:
        from quantmill.config.schema import job_schema

        print(json.dumps(job_schema(), indent=2))
        return 0

    from quantmill.config.grid import slug
    from quantmill.config.locations import is_url
    from quantmill.data.starter import starter_job
    from quantmill.steps.load import load_model
    from quantmill.store import open_store

    if args.output.exists():
        raise BadInput(f"{args.output} exists already. Name another file with -o.")
    interface = load_model(open_store(args.cache), args.model).interface

    def written(location: str) -> str:
        return (
            redact(location) if is_url(location) else os.path.relpath(location, args.output.parent)
        )

    def beside(name: str) -> str | None:
        if args.model.startswith("hf://"):
            return "/".join(args.model.split("/")[:4])
        folders = Path(args.model).absolute().parents[:2]  # exports often lie in a subfolder
        return next((written(str(f / name)) for f in folders if (f / name).is_file()), None)

    path = Path(redact(args.model)).absolute()
    name = slug(path.parent.name if path.stem == "model" else path.stem)
    data = args.data and written(args.data)
    text = starter_job(name, written(args.model), interface, data, beside)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(text, encoding="utf-8")
    print(f"Wrote {args.output}. Point its `data` at your samples, then run it.")
    return 0
