"""Load a job's model: find it, check it and store its normal form."""

from pathlib import Path
from typing import Any

from quantmill.config.job import Job
from quantmill.credentials import redact
from quantmill.graph.importing import import_onnx_ir
from quantmill.graph.records import Interface, LoadedModel, model_file
from quantmill.graph.sources import locate_model
from quantmill.startup import building_graph
from quantmill.store import Store


def load(store: Store, job: Job, keep: tuple[str, ...] = ()) -> LoadedModel:
    """No fold touches the tensors and nodes named in `keep`."""
    return load_model(store, job.model, keep)


def load_model(store: Store, source: str, keep: tuple[str, ...] = ()) -> LoadedModel:
    original = locate_model(store, source)

    def build(folder: Path) -> Any:
        with building_graph():
            import_onnx_ir()
            interface = _prepare(original.path, redact(source), keep, folder)
        return interface.model_dump(mode="json")

    entry = store.fetch(store.key("load", model=original.digest, keep=sorted(set(keep))), build)
    interface = Interface.model_validate(entry.value)
    return LoadedModel(original=original, prepared=model_file(entry), interface=interface)


def _prepare(path: Path, source: str, keep: tuple[str, ...], folder: Path) -> Interface:
    from quantmill.graph.catalog import interface_of
    from quantmill.graph.files import write_model
    from quantmill.graph.prepare import read_prepared

    model, catalog = read_prepared(path, source, keep)
    (folder / "catalog.json").write_bytes(catalog.model_dump_json(exclude_defaults=True).encode())
    write_model(model, folder, external=True)
    return interface_of(model)
