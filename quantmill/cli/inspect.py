"""`quantmill inspect`: a model's interface, operators, tensors and quantization parameters."""

from argparse import ArgumentParser, Namespace
from fnmatch import fnmatchcase
from typing import Any

from quantmill.cli.options import add_cache, add_json
from quantmill.cli.terminal import print_json, print_table
from quantmill.credentials import redact
from quantmill.errors import BadInput, did_you_mean

_LISTS = ("nodes", "tensors", "quantized")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a path, hf:// name or URL")
    parser.add_argument("--match", metavar="GLOB", help="list only the names that match")
    add_json(parser)
    add_cache(parser)


def main(args: Namespace) -> int:
    from quantmill.graph.description import describe
    from quantmill.graph.sources import locate_model
    from quantmill.store import open_store

    store, source = open_store(args.cache), redact(args.model)
    with store.in_use():
        file = locate_model(store, args.model)
        model = {"model": source, "size_bytes": file.size_bytes, **describe(file.path, source)}
    if args.match:
        model |= _matching(model, args.match)
    if args.json:
        print_json(model)
    else:
        _print(model)
    return 0


def _matching(model: dict[str, Any], pattern: str) -> dict[str, Any]:
    lists = {
        key: [r for r in model[key] if r["name"] == pattern or fnmatchcase(r["name"], pattern)]
        for key in _LISTS
    }
    if not any(lists.values()):
        hint = did_you_mean(pattern, [row["name"] for key in _LISTS for row in model[key]])
        raise BadInput(f"No node or tensor matches {pattern}.{hint or ' Put * around a part.'}")
    return lists


def _print(model: dict[str, Any]) -> None:
    opsets = ", ".join(f"{domain} {version}" for domain, version in model["opsets"].items())
    print(f"{model['model']}: {model['size_bytes'] / 1e6:.4g} MB, opsets {opsets}")
    tensor = ["name", "dtype", "shape"]
    tables = [
        ("Inputs", model["inputs"], tensor),
        ("Outputs", model["outputs"], tensor),
        (
            "Operators",
            [{"op_type": op_type, "count": n} for op_type, n in model["operators"].items()],
            ["op_type", "count"],
        ),
        ("Nodes", model["nodes"], ["name", "op_type", "outputs"]),
        (
            "Tensors",
            [{**row, "at load": row["reason"]} for row in model["tensors"]],
            ["name", "kind", "dtype", "shape", "at load"],
        ),
        (
            "Quantized tensors",
            model["quantized"],
            ["name", "dtype", "scale", "zero_point", "axis", "block_size"],
        ),
    ]
    for title, rows, columns in tables:
        if rows:
            print(f"\n{title}")
            print_table([{key: _cell(key, row[key]) for key in columns} for row in rows], columns)


def _cell(column: str, value: Any) -> Any:
    if column == "scale" and value is None:
        return "at run time"
    if isinstance(value, list):
        if column in ("scale", "zero_point") and value:
            low, high = min(value), max(value)
            span = f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
            return span if len(value) == 1 else f"{span} ({len(value)} values)"
        value = ", ".join("?" if item is None else str(item) for item in value)
        value = f"[{value}]" if column == "shape" else value
    if isinstance(value, str) and not value.isprintable():
        return repr(value)  # a name must not drive the terminal
    return value
