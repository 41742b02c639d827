"""`quantmill compare`: runs, or ONNX files made by any tool, in one table."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path, PurePath

from quantmill.cli.options import add_cache, add_json, add_sets
from quantmill.cli.terminal import print_json, print_table, showing_progress
from quantmill.errors import BadInput, ExitCode

_JOB_SUFFIXES = (".yaml", ".yml", ".json")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("items", nargs="+", metavar="ITEM", help="run folders and ONNX files")
    parser.add_argument("--job", type=Path, help="the float model, data and budget to judge by")
    parser.add_argument(
        "--data", metavar="PATH", help="with no job: the first file is the float one"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the table and report here")
    add_sets(parser)
    add_cache(parser)
    add_json(parser)


def main(args: Namespace) -> int:
    from quantmill.cli.results import show
    from quantmill.config.job import JobSource, read_job
    from quantmill.publishing.folders import check_unused, find_run
    from quantmill.reporting.record import read_record
    from quantmill.steps.compare import compare
    from quantmill.store import open_store, working

    jobs = [item for item in args.items if item.lower().endswith(_JOB_SUFFIXES)]
    items = [item for item in dict.fromkeys(args.items) if item not in jobs]
    jobs += [args.job] if args.job else []
    if len(jobs) + bool(args.data) > 1:
        raise BadInput("Give one job, or --data, to judge the models by.")
    folders = {item: find_run(Path(item)) for item in items if Path(item).is_dir()}
    if args.out:
        check_unused(args.out)
    if len(folders) == len(items) and not (jobs or args.data or args.sets):
        return _show_runs({name: folders[item] for name, item in _named(items).items()}, args)

    source: JobSource
    if jobs:
        source = jobs[0]
    elif args.data and items[0] not in folders:
        source = {"name": "compare", "model": items.pop(0), "data": args.data}
    elif folders and not args.data:
        source = read_record(next(iter(folders.values())))["job"]
    else:
        raise BadInput("Say what to judge by: --job JOB.yaml, or FLOAT.onnx first and --data PATH.")
    job = read_job(source, args.sets)
    models: dict[str, Path | str] = {}
    for name, item in _named(items).items():
        if item in folders:
            models |= {f"{name}/{f.stem}": f for f in sorted(folders[item].glob("models/*.onnx"))}
        else:
            models[name] = item
    with showing_progress(), working():
        result = compare(open_store(args.cache), job, models, args.out and args.out.absolute())
    code = show(result, args.json)
    return 0 if code == ExitCode.OVER_BUDGET else code  # the table is what was asked for


def _named(items: list[str]) -> dict[str, str]:
    """The shortest ends of the paths that tell them apart."""
    from quantmill.credentials import redact

    parts = [PurePath(os.path.abspath(redact(item)).removesuffix(".onnx")).parts for item in items]  # noqa: PTH100
    for depth in range(1, max(map(len, parts), default=0) + 1):
        names = ["/".join(each[-depth:]) for each in parts]
        if len({*names, "float"}) > len(items):
            return dict(zip(names, items, strict=True))
    return {f"{index + 1}-{parts[index][-1]}": item for index, item in enumerate(items)}


def _show_runs(folders: dict[str, Path], args: Namespace) -> int:
    from quantmill.reporting.records import MAIN_COLUMNS
    from quantmill.reporting.table import write_csv
    from quantmill.steps.compare import rows_of_runs

    rows, remarks = rows_of_runs(folders)
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        write_csv(rows, args.out / "results.csv")
    if args.json:
        print_json({"version": 1, "rows": rows, "remarks": remarks})
    else:
        print_table(rows, ["run", *(column for column in MAIN_COLUMNS if column != "reason")])
        for remark in remarks:
            print(remark)
    return 0
