"""Turn a user's model into the normal form that calibration and rewriting rely on."""

from collections.abc import Collection
from pathlib import Path

import onnx_ir as ir

from quantmill.errors import BadInput
from quantmill.graph.catalog import list_nodes, list_tensors, with_fates
from quantmill.graph.checks import check_thoroughly
from quantmill.graph.edits import Edits
from quantmill.graph.files import read_model
from quantmill.graph.opset import raise_opset
from quantmill.graph.passes.affine import fold_affine
from quantmill.graph.passes.constants import fold_constants
from quantmill.graph.passes.functions import inline_functions
from quantmill.graph.passes.gemm import fold_gemm_factors
from quantmill.graph.passes.half import widen_half
from quantmill.graph.passes.identities import remove_identities
from quantmill.graph.passes.initializers import lift_constants
from quantmill.graph.passes.naming import make_names_unique
from quantmill.graph.passes.pools import clean_average_pools
from quantmill.graph.passes.ties import tie_equal_weights
from quantmill.graph.passes.unused import remove_unused
from quantmill.graph.records import Catalog
from quantmill.graph.shapes import infer_shapes
from quantmill.graph.values import Names, all_nodes, all_values, is_used

MIN_OPSET = 13  # the first with per-channel scales


def read_prepared(path: Path, source: str, keep: Collection[str] = ()) -> tuple[ir.Model, Catalog]:
    """Read, check and normalise a user's file, which messages call `source`."""
    try:
        model = read_model(path, checked_as=source)
        return model, prepare(model, keep)
    except (BadInput, MemoryError, OSError):
        raise
    except Exception:
        # The quick checks cannot see every flaw. These slow ones tell whose fault it was.
        check_thoroughly(path, source)
        raise


def prepare(model: ir.Model, keep: Collection[str] = ()) -> Catalog:
    """Normalise `model` in place. No fold touches the tensors and nodes named in `keep`."""
    calls = inline_functions(model)
    model.graph.sort()
    edits = Edits(Names(model), frozenset(keep))
    make_names_unique(model, edits.names)
    nodes = [*calls, *list_nodes(model)]
    lift_constants(model, edits)
    _forget_stated_shapes(model)
    infer_shapes(model)
    tensors = list_tensors(model)

    _drop_and_note_unused(model, edits)
    widen_half(model, edits)
    raise_opset(model, MIN_OPSET)
    remove_identities(model, edits)
    fold_constants(model, edits)
    fold_gemm_factors(model, edits)
    fold_affine(model, edits)
    clean_average_pools(model)
    remove_unused(model.graph)
    edits.restore_names()
    tie_equal_weights(model, edits)
    remove_unused(model.graph)
    infer_shapes(model)
    return with_fates(tensors, nodes, model, edits)


def _drop_and_note_unused(model: ir.Model, edits: Edits) -> None:
    values, nodes = all_values(model), all_nodes(model)
    remove_unused(model.graph)
    for value in set(values) - {value for value in all_values(model) if is_used(value)}:
        edits.note(value, "no output depends on it", "unused")
    for node in set(nodes) - set(all_nodes(model)):
        edits.node_fates[node.name] = "unused"


def _forget_stated_shapes(model: ir.Model) -> None:
    """They go stale when a user edits the inputs, and onnxruntime only warns about that."""
    for node in all_nodes(model):
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None
