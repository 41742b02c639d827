"""Check overrides, exclusions and layer names against a model, and report all problems at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from quantmill.config.recipe import Recipe
from quantmill.errors import BadInput, did_you_mean
from quantmill.graph.records import Catalog
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override
from quantmill.overrides.lookup import Lookup
from quantmill.overrides.parsing import Parsed, parse_document
from quantmill.overrides.rules import tensor_problems

_FLOAT_TYPES = ("float32", "float16", "")  # "" where inference could not tell
# Their inputs after the first are factors that decide a shape or a grid.
_TAKE_SETTINGS = ("Resize", "Upsample", "QuantizeLinear", "DequantizeLinear")
_MOST_HINTS = 20  # each one scans every name of the model


def validate_recipe(recipe: Recipe, document: object, catalog: Catalog, source: str) -> Recipe:
    """The recipe with `document` as its overrides, in plain JSON and the loaded model's names."""
    lookup, parsed = Lookup(catalog), parse_document(document)
    types = NumberType(recipe.activation_type), NumberType(recipe.weight_type)
    problems = override_problems(parsed, lookup, *types)
    resolved = _resolve(parsed.tensors, lookup)
    problems += [*_recipe_conflicts(resolved, recipe, lookup), *_name_problems(recipe, lookup)]
    if problems:
        raise BadInput.listing(source, problems)
    plain = {name: [entry.to_dict() for entry in entries] for name, entries in resolved.items()}
    return recipe.model_copy(update={"overrides": plain or None})


def override_problems(
    parsed: Parsed, lookup: Lookup, activation_type: NumberType, weight_type: NumberType
) -> list[str]:
    problems = list(parsed.problems)
    for name, entries in parsed.tensors.items():
        if name not in lookup.tensors_called:
            hint = _tensor_hint(name, lookup) if len(problems) < _MOST_HINTS else ""
            problems.append(f"{name}: no such tensor.{hint}")
        elif name not in parsed.incomplete and _states_anything(entries):
            for target in lookup.tensors_called[name]:
                tensor = lookup.tensors[target]
                default_type = weight_type if tensor.kind == "weight" else activation_type
                if reason := _refusal(target, lookup):
                    problems.append(f"{name}: {reason}")
                else:
                    problems += tensor_problems(name, entries, tensor, default_type)
    return list(dict.fromkeys(problems))


def _states_anything(entries: Sequence[Override]) -> bool:
    return len(entries) > 1 or any(entry.stated() for entry in entries)


def _tensor_hint(name: str, lookup: Lookup) -> str:
    if name in lookup.nodes and lookup.nodes[name].outputs:
        return f" That is a node; its output is {lookup.nodes[name].outputs[0]}."
    return did_you_mean(name, list(lookup.tensors)) or " `quantmill inspect` lists them."


def _refusal(name: str, lookup: Lookup) -> str:
    """Why no override of this tensor could be honoured."""
    tensor = lookup.tensors[name]
    if tensor.dtype not in _FLOAT_TYPES:
        return f"it is {tensor.dtype}, and only float32 and float16 tensors are quantized"
    if tensor.fate == "unused":
        return "no output depends on it, so it is not part of the quantized model"
    for node, known_as in lookup.readers(name):
        if node.op_type in _TAKE_SETTINGS and known_as in node.inputs[1:]:
            return f"it is a setting of {node.name}, not data, and must stay exact"
        is_bias = tensor.kind == "weight" and node.inputs[2:3] == (known_as,)
        if is_bias and node.op_type in ("Conv", "ConvTranspose", "Gemm"):
            return (
                f"it is the bias of {node.name}, which is int32 at the input's scale times the "
                "weight's; override those instead"
            )
    return ""


def _resolve(tensors: Mapping[str, list[Override]], lookup: Lookup) -> dict[str, list[Override]]:
    """Drop what states nothing, count axes from 0, and use the loaded model's names."""
    resolved = {}
    for name, entries in tensors.items():
        for target in lookup.tensors_called.get(name, []) if _states_anything(entries) else ():
            tensor = lookup.tensors[target]
            rank = len(tensor.shape or ()) or 1
            if tensor.fate != "boundary" and (target == name or target not in tensors):
                resolved[target] = [
                    e if e.axis is None else replace(e, axis=e.axis % rank) for e in entries
                ]
    return dict(sorted(resolved.items()))


def _recipe_conflicts(
    tensors: Mapping[str, list[Override]], recipe: Recipe, lookup: Lookup
) -> Iterator[str]:
    if tensors and recipe.base == "fp16":
        yield "fp16 quantizes nothing, so it takes no overrides; use exclude or another preset"
        return
    excluded = lookup.excluded(recipe.exclude)
    for name in tensors:
        readers = [node.name for node, _ in lookup.readers(name)]
        if lookup.tensors[name].kind == "weight":
            clashing = readers
        elif recipe.base.startswith("weights-"):
            yield f"{name}: {recipe.base} quantizes no activations; use static or dynamic"
            continue
        else:
            # Between an excluded node and a quantized one, an override still has work to do.
            producer = lookup.producers.get(name)
            around = [producer.name, *readers] if producer else readers
            clashing = around if excluded.issuperset(around) or name in recipe.exclude.names else []
        if clashing := [node for node in clashing if node in excluded]:
            yield f"{name}: it belongs to {clashing[0]}, which is excluded; drop one of the two"


def _name_problems(recipe: Recipe, lookup: Lookup) -> Iterator[str]:
    for pattern in recipe.exclude.names:
        if not lookup.nodes_named(pattern):
            if lookup.nodes_of_type(pattern):
                hint = f" For an operator type, write exclude: {{op_types: [{pattern}]}}."
            else:
                hint = did_you_mean(pattern, [*lookup.nodes, *lookup.tensors])
            yield f"exclude: {pattern} matches no node, and no tensor in use.{hint}"
    op_types = sorted({node.op_type for node in lookup.nodes.values()})
    for op_type in recipe.exclude.op_types:
        if not lookup.nodes_of_type(op_type):
            hint = did_you_mean(op_type, op_types) or f" It has {', '.join(op_types)}."
            yield f"exclude: the model has no {op_type} node.{hint}"
    for name in recipe.layers:
        if name not in lookup.nodes:
            yield f"layers: {name} is no node.{did_you_mean(name, list(lookup.nodes))}"
        elif lookup.nodes[name].fate in ("removed", "unused"):
            yield f"layers: {name} does not remain once the model is loaded; name another node"
