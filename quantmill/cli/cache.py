"""`quantmill cache`: what the store holds, and pruning it."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from quantmill.cli.options import add_cache, add_json
from quantmill.cli.terminal import print_json, print_table
from quantmill.errors import BadInput

_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800}


def _quantity(units: dict[str, float] | dict[str, int]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        match = re.fullmatch(r"(\d+\.?\d*) ?([a-z]*)", text.strip().lower())
        if not match or (match[2] not in units and float(match[1])):
            raise ArgumentTypeError(f"{text!r} must be a number and one of {', '.join(units)}")
        return float(match[1]) * units.get(match[2], 0)

    return parse


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "prune"], default="show")
    parser.add_argument(
        "--max-size", type=_quantity(_BYTES), metavar="SIZE", help="prune down to, say, 20GB"
    )
    parser.add_argument(
        "--max-age", type=_quantity(_SECONDS), metavar="AGE", help="prune if unused for, say, 30d"
    )
    add_cache(parser)
    add_json(parser)


def main(args: Namespace) -> int:
    from quantmill.store import open_store
    from quantmill.store.pruning import prune, survey

    given = {"max_bytes": args.max_size, "max_age_s": args.max_age}
    limits = {name: limit for name, limit in given.items() if limit is not None}
    if bool(limits) != (args.action == "prune"):
        raise BadInput("To prune, give `cache prune` with --max-size 20GB, --max-age 30d or both.")
    store = open_store(args.cache)
    removed = prune(store, **limits) if limits else []
    sizes: dict[str, list[int]] = {}
    for usage in survey(store):
        sizes.setdefault(usage.step, []).append(usage.size_bytes)
    rows = [
        {"step": step, "entries": len(each), "size_mb": sum(each) / 1e6}
        for step, each in sorted(sizes.items())
    ]
    total_mb = sum(map(sum, sizes.values())) / 1e6
    if args.json:
        print_json(
            {"cache": store.root, "size_mb": total_mb, "steps": rows, "pruned": len(removed)}
        )
        return 0
    print_table(rows, ["step", "entries", "size_mb"])
    if limits:
        freed_mb = sum(usage.size_bytes for usage in removed) / 1e6
        print(f"Pruned {len(removed)} entries, {freed_mb:.1f} MB. Those in use by a run stay.")
    print(f"{store.root} holds {total_mb:.1f} MB.")
    return 0
