"""Copy a successful run to `publish`: a versioned folder first, and `latest.json` last."""

from contextlib import suppress
from pathlib import Path

from quantmill.credentials import redact
from quantmill.errors import BadInput
from quantmill.publishing.folders import LATEST, pointer
from quantmill.reporting.records import RunResult


def check_url(url: str) -> None:
    import fsspec

    try:
        fsspec.get_filesystem_class(fsspec.utils.get_protocol(url))
    except (ImportError, ValueError) as error:
        cure = "For s3://, install Quantmill's s3 extra."
        raise BadInput(redact(f"publish: cannot write to {url}: {error}. {cure}")) from None


def upload(url: str, result: RunResult, folder: Path, run_id: str) -> str:
    """Returns the URL of the copy. The recipes that lost stay behind."""
    import fsspec

    system, root = fsspec.core.url_to_fs(url, skip_instance_cache=True)
    home = f"{root.rstrip('/')}/{result.name}"
    try:
        system.makedirs(f"{home}/{run_id}", exist_ok=True)
        for path in sorted(folder.iterdir()):
            if path.is_file():
                system.put_file(str(path), f"{home}/{run_id}/{path.name}")
    except BaseException:
        with suppress(Exception):  # the first error is the one to report
            system.rm(f"{home}/{run_id}", recursive=True)
        raise
    # A move is a rename on a disk, and replaces a whole object in a bucket.
    system.pipe_file(f"{home}/{run_id}/{LATEST}", pointer(result, run_id))
    system.mv(f"{home}/{run_id}/{LATEST}", f"{home}/{LATEST}")
    return f"{redact(url).rstrip('/')}/{result.name}/{run_id}"
