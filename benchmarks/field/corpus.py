"""Find the sentences, photos and files that the inputs are made from."""

import sysconfig
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.inputs import read_rows

FILE_KINDS = (
    "py", "json", "md", "txt", "h", "so", "pyc", "jpg", "ttf",
    "csv", "html", "gz", "yaml", "pl", "js", "toml", "xml", "png",
)  # fmt: skip
FEWEST_OF_A_KIND = 6


@cache
def sentences(data):
    return [row["text"] for row in read_rows(data / "sst2" / "evaluation.csv")]


@cache
def photos(data):
    return sorted((data / "imagenet" / "evaluation").glob("*.jpg"))


@cache
def fonts():
    found = sorted(_matplotlib_data().rglob("DejaVuS*.ttf"))
    return [path for path in found if "Display" not in path.name]


@cache
def files_by_kind(data):
    """Real files of the data, Python, numpy and matplotlib, as one list for each extension."""
    python = [Path(sysconfig.get_path(name)) for name in ("include", "stdlib")]
    found = {kind: [] for kind in FILE_KINDS}
    for root in (data, *python, Path(np.__file__).parent, _matplotlib_data()):
        for path in sorted(root.rglob("*.*")):
            kind = path.suffix[1:]
            if kind not in found or "site-packages" in path.relative_to(root).parts:
                continue
            if path.is_file() and 200 < path.stat().st_size < 2e6:
                found[kind].append(path)
    return [paths for paths in found.values() if len(paths) >= FEWEST_OF_A_KIND]


def _matplotlib_data():
    import matplotlib

    return Path(matplotlib.get_data_path())
