"""Calibrate once for each float graph: one pass collects all statistics that are missing."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.data.fingerprint import fingerprint
from quantmill.errors import BadInput
from quantmill.graph.records import LoadedModel
from quantmill.overrides.pins import pinned_names
from quantmill.search.presets import integer_presets
from quantmill.steps.load import load
from quantmill.steps.validate_overrides import validate_overrides
from quantmill.store import Entry, Store

if TYPE_CHECKING:
    from quantmill.calibration.statistics import Statistics

RANGES, ROWS = "ranges", "rows"


def calibrate(store: Store, job: Job, model: LoadedModel, recipes: list[Recipe]) -> list[str]:
    """Returns the digests of the statistics."""
    needs: defaultdict[LoadedModel, set[str]] = defaultdict(set)
    for recipe in recipes:
        recipe = validate_overrides(store, job, model, recipe)
        kinds = kinds_for(job, recipe)
        if recipe.base == "auto":
            starts = integer_presets(recipe, model.catalog().op_types())
            kinds = kinds.union(*(kinds_for(job, start) for start in starts))
        needs[graph_for(store, job, model, recipe)] |= kinds
    found = (fetch_statistics(store, job, graph, kinds) for graph, kinds in needs.items())
    return [entry.digest for entries in found for entry in entries.values()]


def graph_for(store: Store, job: Job, model: LoadedModel, recipe: Recipe) -> LoadedModel:
    """The float graph in which all that a validated recipe names is as in the user's file."""
    names_something = recipe.overrides or recipe.exclude.names or recipe.exclude.op_types
    keep = pinned_names(recipe, model.catalog()) if names_something else ()
    return load(store, job, keep) if keep else model


def kinds_for(job: Job, recipe: Recipe) -> set[str]:
    if job.data is None and recipe.needs_data:
        raise BadInput(
            f"The recipe {recipe.name} needs calibration data. "
            "Give some, or use dynamic, weights-int8, weights-int4 or fp16."
        )
    if job.data is None or recipe.base == "fp16":
        return set()
    multiplies = recipe.is_static or recipe.base == "dynamic"
    refines = multiplies and (recipe.smoothing or recipe.per_token == "auto")
    wanted = {RANGES: recipe.is_static, ROWS: refines or recipe.rounding == "compensated"}
    return {kind for kind, is_wanted in wanted.items() if is_wanted}


def fetch_statistics(
    store: Store,
    job: Job,
    model: LoadedModel,
    kinds: Collection[str],
    tensors: Collection[str] = (),
) -> dict[str, Entry]:
    """`tensors` are ranges that a recipe needs beyond the usual ones, and are stored apart."""
    if not kinds:
        return {}
    data = fingerprint(job.data, "calibration")
    parts = {"model": model.prepared.digest, "data": data, "tensors": sorted(tensors)}
    keys = {kind: store.key(kind, **parts) for kind in sorted(kinds)}
    entries = {kind: entry for kind, key in keys.items() if (entry := store.get(key))}
    with ExitStack() as held:
        for kind in [kind for kind in keys if kind not in entries]:
            held.enter_context(store.computing(keys[kind]))
            if entry := store.get(keys[kind]):
                entries[kind] = entry
        if missing := keys.keys() - entries.keys():
            found = _collect(job, model, missing, tensors, held.enter_context(store.scratch()))
            for kind in missing:
                save = found.save_ranges if kind == RANGES else found.save_rows
                entries[kind] = store.put(keys[kind], save)
    return {kind: entries[kind] for kind in keys}


def _collect(
    job: Job, model: LoadedModel, kinds: set[str], tensors: Collection[str], scratch: Path
) -> "Statistics":
    from quantmill.calibration.collect import collect
    from quantmill.calibration.summary import Needs
    from quantmill.data.samples import open_samples
    from quantmill.graph.files import read_model
    from quantmill.planning.planner import usual_needs
    from quantmill.transforms.gemm import simplify_gemms

    samples = open_samples(job.data, model.interface, "calibration")
    assert samples is not None
    graph = read_model(model.prepared.path)
    simplify_gemms(graph)
    needs = (
        Needs(tensors)
        if tensors
        else usual_needs(graph, ranges=RANGES in kinds, rows=ROWS in kinds)
    )
    return collect(graph, model, samples, needs, scratch)
