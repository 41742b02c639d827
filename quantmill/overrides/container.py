"""The overrides of a model, with their queries and updates."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from quantmill.config.files import read_document
from quantmill.errors import BadInput
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override, TypeRecord, is_per_channel
from quantmill.overrides.lookup import Lookup
from quantmill.overrides.parsing import VERSION, Parsed, parse_document
from quantmill.overrides.validation import override_problems

Entry = Override | Mapping[str, Any]


class Overrides(Mapping[str, list[Override]]):
    """Maps a tensor's name to its entries: one for the tensor, or one for each channel."""

    def __init__(self, tensors: Mapping[str, Sequence[Entry]] | None = None) -> None:
        self.tensors = _parse(tensors or {}, "overrides")

    @classmethod
    def parse(cls, document: object, source: object = "overrides") -> Self:
        """Read JSON's types, or onnxruntime's `TensorQuantOverrides`."""
        overrides = cls()
        overrides.tensors = _parse(document, source)
        return overrides

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls.parse(read_document(path), path)

    def save(self, path: Path | str) -> None:
        document = {"version": VERSION, "tensors": self.to_dict()}
        Path(path).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [entry.to_dict() for entry in entries] for name, entries in self.items()}

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(self.to_dict(), indent=indent)

    def __getitem__(self, name: str) -> list[Override]:
        return self.tensors[name]

    def __setitem__(self, name: str, entries: Sequence[Entry]) -> None:
        self.tensors.update(_parse({name: entries}, "overrides"))

    def __delitem__(self, name: str) -> None:
        del self.tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def __repr__(self) -> str:
        return f"Overrides({self.to_dict()})"

    def has_per_tensor(self, name: str) -> bool:
        return bool(self.get(name)) and not is_per_channel(self[name])

    def has_per_channel(self, name: str) -> bool:
        return is_per_channel(self.get(name, ()))

    def has_fixed_params(self, name: str) -> bool:
        first = self._first(name)
        return first.scale is not None and first.zero_point is not None

    def per_tensor(self, name: str, default: Override | None = None) -> Override | None:
        if self.has_per_channel(name):
            raise ValueError(f"{name} has per-channel overrides; use per_channel")
        return self[name][0] if self.get(name) else default

    def per_channel(
        self, name: str, default: list[Override] | None = None
    ) -> list[Override] | None:
        if self.get(name) and self._first(name).axis is None:
            raise ValueError(f"the overrides of {name} state no axis; use per_tensor")
        return self.get(name) or default

    def types_in_use(self) -> set[NumberType]:
        forms = (form for entries in self.values() for e in entries for form in (e, e.convert))
        return {form.quant_type for form in forms if form and form.quant_type}

    def update(
        self,
        name: str,
        values: Entry,
        channels: Iterable[int] | None = None,
        overwrite: bool = True,
    ) -> bool:
        """Merge `values` into a tensor's entries, and return whether that was done.

        Without `overwrite`, one key that a chosen entry already states cancels the whole update.
        """
        changes = _parse({name: [values]}, "the update")[name][0].stated()
        entries = list(self.get(name) or [Override()])
        chosen = list(range(len(entries)) if channels is None else channels)
        if missing := [channel for channel in chosen if channel not in range(len(entries))]:
            raise IndexError(f"{name} has no channel {missing[0]}: it has {len(entries)} entries")
        clashes = any(changes.keys() & entries[channel].stated() for channel in chosen)
        if not changes or not chosen or (clashes and not overwrite):
            return False
        for channel in chosen:
            entries[channel] = replace(entries[channel], **changes)
        self.tensors[name] = entries
        return True

    def type_produced(self, name: str, defaults: TypeRecord) -> TypeRecord:
        return _type_and_symmetry(self._first(name), defaults)

    def type_consumed(self, name: str, node: str, defaults: TypeRecord) -> TypeRecord:
        first = self._first(name)
        if first.convert is None:
            return TypeRecord.read(first, defaults)
        return _type_and_symmetry(first.form_read_by(node), defaults)

    def validate(
        self, model: Path | str, activation_type: str = "uint8", weight_type: str = "int8"
    ) -> None:
        """Raise BadInput, with every problem, unless these overrides suit the model file."""
        from quantmill.graph.prepare import read_prepared

        lookup = Lookup(read_prepared(Path(model), str(model))[1])
        types = NumberType.of(activation_type), NumberType.of(weight_type)
        if problems := override_problems(Parsed(self.tensors), lookup, *types):
            raise BadInput.listing("overrides", problems)

    def _first(self, name: str) -> Override:
        return next(iter(self.get(name, ())), Override())


def _parse(document: object, source: object) -> dict[str, list[Override]]:
    parsed = parse_document(document)
    if parsed.problems:
        raise BadInput.listing(source, parsed.problems)
    return parsed.tensors


def _type_and_symmetry(form: Override, defaults: TypeRecord) -> TypeRecord:
    record = TypeRecord.read(form, defaults)
    return TypeRecord(record.quant_type, record.symmetric)
