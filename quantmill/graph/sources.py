"""Find a model by its path or URL, with its external data. A cached call imports little."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quantmill.credentials import redact
from quantmill.errors import BadInput, TransientFault, did_you_mean
from quantmill.graph.records import MODEL_NAME, ModelFile, model_file
from quantmill.store import Entry, Store, file_digest, value_digest

_HUB = "hf://"
_VERSION_FIELDS = ("etag", "mtime", "lastmodified", "last_modified", "created", "generation")


def locate_model(store: Store, source: str) -> ModelFile:
    """The model as local files: in place, in the Hugging Face cache, or copied to the store."""
    if source.startswith(_HUB):
        return _on_disk(store, source, lambda location: from_hub(source, location))
    if "://" in source:
        return _from_url(store, source)
    path = Path(source).expanduser().absolute()
    if path.is_dir():
        inside = "".join(f", such as {file}" for file in sorted(path.glob("*.onnx"))[:1])
        raise BadInput(f"{path} is a folder. Give the .onnx file{inside}.")
    if not path.is_file():
        hint = did_you_mean(path.name, [file.name for file in path.parent.glob("*.onnx")])
        raise BadInput(f"The model {path} does not exist.{hint or ' Check the path.'}")
    return _on_disk(store, source, lambda _: path)


def _on_disk(store: Store, source: str, download: Callable[[str], Path]) -> ModelFile:
    """`download` takes the location of a data file, or "" for the model itself."""
    path = download("")
    try:
        digest = file_digest(path)
        locations = _data_locations(store, path, digest, source)
        for location in locations:
            download(location)
        files = [path.parent / location for location in locations]
        if not all(file.is_file() and not file.is_symlink() for file in files):
            from quantmill.graph.protos import data_path

            files = [data_path(path, location) for location in locations]
        return ModelFile(
            path=path,
            digest=value_digest([digest, *map(file_digest, files)]),
            size_bytes=sum(file.stat().st_size for file in (path, *files)),
            companions=tuple(locations),
        )
    except PermissionError as error:
        raise BadInput(f"{error.filename} cannot be read. Check its permissions.") from error


def _data_locations(store: Store, path: Path, digest: str, source: str) -> list[str]:
    def build(_: Path) -> list[str]:
        from quantmill.graph.protos import data_locations, map_file, parse_model

        name = redact(source)
        return data_locations(parse_model(map_file(path), name), name)

    return list(store.fetch(store.key("data-locations", model=digest), build).value)


def from_hub(url: str, location: str = "") -> Path:
    """Download an hf:// file, or the one at `location` relative to its folder."""
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    parts = url.removeprefix(_HUB).split("/")
    if len(parts) < 3 or not all(parts):
        raise BadInput(f"{redact(url)} names no file. Write hf://owner/repo/path.")
    owner, repository, *path = parts
    repository, _, revision = repository.partition("@")
    name = "/".join([*path[:-1], location or path[-1]]).replace("/./", "/").removeprefix("./")
    try:
        with disable_progress_bars():
            return Path(hf_hub_download(f"{owner}/{repository}", name, revision=revision or None))
    except errors.LocalEntryNotFoundError:
        raise TransientFault(f"{redact(url)} is not cached, and the hub did not answer.") from None
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 400)
        if status >= 500 or status in (408, 429):
            raise TransientFault(f"The hub answered {status} for {redact(url)}.") from None
        raise BadInput(
            f"{redact(url)}: the hub does not serve {name} (status {status}). "
            "Check the name; a private or gated repository needs HF_TOKEN."
        ) from None


def _from_url(store: Store, url: str) -> ModelFile:
    from fsspec.core import url_to_fs

    try:
        # A worker outlives a run, and what an earlier instance remembers would hide a new file.
        remote, path = url_to_fs(url, skip_instance_cache=True)
    except (ValueError, ImportError) as error:
        raise BadInput(f"{redact(url)} cannot be opened: {redact(str(error))}") from None

    def download(name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _reaching(url, name):
            remote.get_file(name, str(target))

    def fetch(names: list[str], build: Callable[[Path], Any]) -> Entry:
        versions, sizes = [], []
        for name in names:
            with _reaching(url, name):
                info = {key.lower(): str(value) for key, value in remote.info(name).items()}
            versions.append([info[field] for field in _VERSION_FIELDS if field in info])
            sizes.append(info.get("size"))  # a time may be too coarse to show a change
        key = store.key("download", url=url, versions=versions, sizes=sizes)
        if all(versions):
            return store.fetch(key, build)
        with store.computing(key):  # nothing tells whether the stored copy is current
            return store.put(key, build)

    entry = fetch([path], lambda folder: download(path, folder / MODEL_NAME))
    graph = model_file(entry)
    locations = _data_locations(store, graph.path, entry.files[MODEL_NAME], url)
    folder_url = path.partition("?")[0].rpartition("/")[0]
    data = {location: f"{folder_url}/{location}" for location in locations}

    def gather(folder: Path) -> None:
        """Data may lie in subfolders, which an entry cannot hold, so the model is saved anew."""
        from quantmill.graph.files import read_model, write_model

        with store.scratch() as scratch:
            download(path, scratch / MODEL_NAME)
            for location, name in data.items():
                download(name, scratch / location)
            model = read_model(scratch / MODEL_NAME, checked_as=redact(url))
            write_model(model, folder, external=True)

    return model_file(fetch([path, *data.values()], gather)) if data else graph


@contextmanager
def _reaching(url: str, name: str) -> Iterator[None]:
    """Explain a missing or forbidden file. The original error is dropped: it may hold secrets."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        file = name.partition("?")[0].rpartition("/")[2]
        if isinstance(error.__cause__, OSError) and not isinstance(error.__cause__, type(error)):
            raise TransientFault(f"{redact(url)} could not be reached.") from None
        raise BadInput(
            f"{redact(url)}: {file} is missing or not readable. Check the URL and the credentials."
        ) from None
