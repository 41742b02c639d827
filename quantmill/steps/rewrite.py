"""Plan, fit and write one recipe's model."""

import json
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantmill import __version__
from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.data.fingerprint import fingerprint
from quantmill.errors import BadInput, StepFailed
from quantmill.graph.records import MODEL_NAME, Candidate, LoadedModel, model_file
from quantmill.overrides.pins import excluded_nodes
from quantmill.startup import building_graph
from quantmill.steps.calibrate import RANGES, ROWS, fetch_statistics, graph_for, kinds_for
from quantmill.store import Store
from quantmill.store.hashing import library_versions

if TYPE_CHECKING:
    from quantmill.calibration.statistics import Statistics
    from quantmill.planning.plan import Plan
    from quantmill.planning.site import Site

_REQUIRED_CPU = {
    "vnni": "x86 with VNNI or AMX, or Arm",
    "arm": "Arm, or x86 with VNNI or AMX",
}
_LARGE_MODEL = 1 << 28  # bytes


def rewrite(store: Store, job: Job, model: LoadedModel, recipe: Recipe) -> Candidate:
    """`recipe` has been through `validate_overrides`."""

    def build(folder: Path) -> Any:
        facts = write_quantized(store, job, model, recipe, folder)
        _try_out(job, model, folder / MODEL_NAME)
        return facts

    entry = store.fetch(store.key("rewrite", **_about(job, model, recipe)), build)
    return Candidate(file=model_file(entry), **entry.value)


def _about(job: Job, model: LoadedModel, recipe: Recipe) -> dict[str, Any]:
    return {
        "source": model.original.digest,
        "data": fingerprint(job.data, "calibration"),
        "recipe": recipe.model_dump(mode="json", exclude={"name"}),
        "target": job.target,
    }


def _plan(
    store: Store, job: Job, model: LoadedModel, recipe: Recipe, statistics: "Statistics | None"
) -> "tuple[Site, Plan]":
    from quantmill.graph.files import read_model
    from quantmill.overrides.container import Overrides
    from quantmill.planning.planner import make_plan
    from quantmill.planning.site import Site
    from quantmill.transforms.gemm import simplify_gemms

    excludes = recipe.exclude.names or recipe.exclude.op_types
    excluded = excluded_nodes(recipe, model.catalog()) if excludes else frozenset[str]()
    graph = read_model(model.prepared.path)
    simplify_gemms(graph, excluded)
    overrides = dict(Overrides.parse(recipe.overrides or {}))
    while True:
        site = Site(graph, recipe, job.target, statistics, overrides, excluded)
        plan = make_plan(site)
        if not site.unseen:
            return site, plan
        if statistics is None:
            raise BadInput(
                f"The recipe {recipe.name} needs the range of {min(site.unseen)}. Give calibration "
                "data, or an override with rmin and rmax."
            )
        further = fetch_statistics(store, job, model, [RANGES], site.unseen)
        statistics.load_ranges(further[RANGES].folder)
        if lost := site.unseen - statistics.tensors.keys():
            raise StepFailed(
                f"Calibration cannot observe {min(lost)}. Exclude the nodes that read it."
            )


def _usual_statistics(
    store: Store, job: Job, model: LoadedModel, recipe: Recipe
) -> "Statistics | None":
    from quantmill.calibration.statistics import Statistics

    entries = fetch_statistics(store, job, model, kinds_for(job, recipe))
    statistics = Statistics()
    if RANGES in entries:
        statistics.load_ranges(entries[RANGES].folder)
    if ROWS in entries:
        statistics.load_rows(entries[ROWS].folder)
    return statistics if job.data else None


def write_quantized(
    store: Store, job: Job, model: LoadedModel, recipe: Recipe, folder: Path
) -> dict[str, Any]:
    """Write the model and its notes, and return the other fields of its `Candidate`."""
    graph = graph_for(store, job, model, recipe)
    statistics = _usual_statistics(store, job, graph, recipe)
    with building_graph():
        return _write(store, job, graph, recipe, statistics, folder)


def _write(
    store: Store,
    job: Job,
    model: LoadedModel,
    recipe: Recipe,
    statistics: "Statistics | None",
    folder: Path,
) -> dict[str, Any]:
    from quantmill.fitting.fits import fit_layers
    from quantmill.graph.files import write_model
    from quantmill.rewrite.emit import emit
    from quantmill.rewrite.notes import take_notes

    about = _about(job, model, recipe)
    site, plan = _plan(store, job, model, recipe, statistics)
    fits = fit_layers(plan, site.statistics, store, [model.prepared.digest, about["data"]])
    notes = take_notes(plan, fits)
    nameless = {node.name for node in model.catalog().nodes if node.nameless}
    simulated = emit(site.model, plan, fits, recipe, nameless)
    for node in simulated & notes.keys():
        reason = "onnxruntime has no kernel for its types, and simulates it in float"
        notes[node] = notes[node].model_copy(update={"reason": reason})
    multiplies = any(note.precision not in ("float", "weights", "fp16") for note in notes.values())
    required_cpu = _REQUIRED_CPU.get(job.target, "") if multiplies else ""
    versions = {"quantmill": __version__, **library_versions()}
    stated = {**about, "versions": versions, "required_cpu": required_cpu or "any"}
    site.model.metadata_props["quantmill"] = json.dumps(stated, sort_keys=True)
    write_model(site.model, folder)
    lines = (note.model_dump_json(exclude_defaults=True) + "\n" for note in notes.values())
    (folder / "nodes.jsonl").write_bytes("".join(lines).encode())
    return {"required_cpu": required_cpu, "simulated": bool(simulated)}


def _try_out(job: Job, model: LoadedModel, path: Path) -> None:
    """No model is stored that stock onnxruntime cannot load, or run on a sample."""
    from quantmill.data.samples import open_samples
    from quantmill.graph.sessions import RUNTIME_ERRORS, blaming_input, open_session, run_by_name

    samples = open_samples(job.data, model.interface, "calibration")

    def run_on_sample(session: Any) -> None:
        for batch in islice(samples.batches(1), 1) if samples is not None else ():
            run = partial(run_by_name, session)
            batch.predict(run) if batch.predict else run(batch.feeds[0])

    try:
        # Optimising would turn a large model's stored weights back into floats, all at once.
        run_on_sample(open_session(path, optimize=path.stat().st_size < _LARGE_MODEL, ours=True))
    except RUNTIME_ERRORS as error:
        with blaming_input("The float model cannot run on the first calibration sample"):
            run_on_sample(open_session(model.original.path))
        raise StepFailed(f"onnxruntime cannot run the quantized model: {error}") from error
