"""Load, hash and call the user's functions."""

import ast
import inspect
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

from quantmill.config.hook import Hook
from quantmill.data.access import blaming, content_digest
from quantmill.data.arguments import named_digests
from quantmill.errors import BadInput, did_you_mean, is_transient
from quantmill.store.hashing import file_digest, value_digest

# These mean that the code or its data is wrong. Anything else may pass, and is left to be retried.
_MISTAKES = (
    ArithmeticError, AssertionError, AttributeError, FileNotFoundError, ImportError, LookupError,
    NameError, SyntaxError, SystemExit, TypeError, ValueError,
)  # fmt: skip
_neighbours: set[str] = set()  # the files of modules that only hooks import


def hook_digest(hook: Hook) -> str:
    """Covers the code, the modules beside it that it imports, its arguments and their files."""
    return value_digest([declared_digest(hook), named_digests(hook)])


def declared_digest(hook: Hook) -> str:
    """Covers no data files but those in `depends`."""
    files = {location: content_digest(location) for location in hook.depends}
    settings = hook.model_dump(mode="json", exclude={"call", "depends"})
    settings["args"] = {
        key: files.get(value, value) if isinstance(value, str) else value
        for key, value in settings["args"].items()
    }
    code = [file_digest(path) for path in _source_files(hook.file)]
    return value_digest([hook.function, code, list(files.values()), settings])


def _source_files(main: Path) -> list[Path]:
    files = [main]
    for file in files:  # it grows as imports are found
        with blaming(str(file)):
            tree = ast.parse(file.read_bytes(), file.name)
        for node in ast.walk(tree):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            for top in sorted({name.partition(".")[0] for name in names} - {"", "quantmill"}):
                package = main.parent / top
                found = [package.with_suffix(".py"), *sorted(package.rglob("*.py"))]
                files += [path for path in found if path.is_file() and path not in files]
    return files


def columns_read(hook: Hook, inputs: Collection[str]) -> set[str] | None:
    """The columns that a predict hook reads, or None if its code does not spell them all out."""
    body = ast.parse(hook.file.read_bytes()).body
    found = [n for n in body if isinstance(n, ast.FunctionDef) and n.name == hook.function]
    if len(found) != 1 or found[0].decorator_list:
        return None
    parameters = [p.arg for p in (*found[0].args.posonlyargs, *found[0].args.args)]
    if len(parameters) < 2:
        return None
    (model, row), columns = parameters[:2], set[str]()
    uses = understood = 0
    for node in ast.walk(found[0]):
        match node:
            case ast.Name(name) if name == row:
                uses += 1
            case ast.Subscript(ast.Name(name), ast.Constant(str(column))) | ast.Call(
                ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(column)), *_]
            ) if name == row:
                columns.add(column)
                understood += 1
            case ast.Call(ast.Name(called), [ast.Name(name)]) if (called, name) == (model, row):
                columns.update(inputs)
                understood += 1
    return columns if uses == understood else None


def load_hook(hook: Hook) -> Callable[..., Any]:
    """The function, with its `args` bound. Its mistakes become bad input that names the line."""
    module = _run_module(hook)
    function = getattr(module, hook.function, None)
    if not callable(function):
        defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        hint = did_you_mean(hook.function, defined)
        raise BadInput(f"{hook.file} has no function {hook.function}.{hint}")

    def call(*arguments: Any) -> Any:
        with running(hook):
            return function(*arguments, **hook.args)

    return call


def _run_module(hook: Hook) -> ModuleType:
    """Run the file afresh: a worker outlives a run, and the code may have changed since."""
    loaded = {
        name: getattr(m, "__dict__", {}).get("__file__") for name, m in sys.modules.copy().items()
    }
    for name, file in loaded.items():
        if file in _neighbours:
            sys.modules.pop(name, None)
    for path in _source_files(hook.file)[1:]:
        if str(path) in _neighbours or str(path) not in loaded.values():
            _neighbours.add(str(path))
            with suppress(OSError):  # Python trusts it if the file's size and second are the same
                Path(cache_from_source(path)).unlink()
    module = ModuleType(f"quantmill_hook_{value_digest(str(hook.file))}")
    module.__file__ = str(hook.file)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with running(hook):
        exec(compile(hook.file.read_bytes(), hook.file, "exec"), vars(module))
    return module


@contextmanager
def running(hook: Hook) -> Iterator[None]:
    """Let the hook import its neighbours, and blame it for its mistakes."""
    folder = str(hook.file.parent)
    sys.path.insert(0, folder)
    try:
        yield
    except _MISTAKES as error:
        if isinstance(error, BadInput) or is_transient(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(hook.file)]
        place = f"{hook.file}, line {lines[-1]}" if lines else hook.call
        raise BadInput(f"{place} failed with {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
