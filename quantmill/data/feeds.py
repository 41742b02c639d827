"""Decide where each of a model's inputs comes from, and make feeds of rows."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from quantmill.config.data import Constant
from quantmill.data.decoders import derive, is_derived
from quantmill.data.features import UnknownOrder, in_feature_order, listed_columns
from quantmill.data.rows import UNNAMED, Row, cell, find_column, missing_column, need_column
from quantmill.data.sources import Source
from quantmill.data.tensors import Array, Feeds, fixed_length, shaped, takes_text, typed
from quantmill.data.tokens import token_field
from quantmill.errors import BadInput, did_you_mean
from quantmill.graph.records import Interface, TensorInfo

if TYPE_CHECKING:
    from quantmill.data.images import ImageReader
    from quantmill.data.text import TextReader


class Feeder:
    def __init__(
        self, source: Source, interface: Interface, row: Row, title: str, *, per_file: bool
    ) -> None:
        """`row` is a typical one. With `per_file`, an array is a whole feed unless it is seen not
        to be."""
        self.config, self.interface, self._source = source.config, interface, source
        self.infos = {info.name: info for info in interface.inputs}
        self.columns: dict[str, str | tuple[str, ...]] = {}
        self.tokens: dict[str, str] = {}  # input -> field of the encoding
        self.pictures: list[str] = []
        self.constants: Feeds = {}
        self.derived: list[TensorInfo] = []
        self._bind_inputs(row, title)

        self.whole = {  # the inputs whose values have no batch axis to gain
            name
            for name, info in self.infos.items()
            if (name in self.pictures and len(info.shape or ()) == 3)
            or (name in self.columns and _is_whole(self._value(name, row, title), info, per_file))
        }
        stacked = [n for n in [*self.columns, *self.tokens, *self.pictures] if n not in self.whole]
        self.fixed_batch = max((fixed_length(self.infos[n], 0) or 0 for n in stacked), default=0)
        outputs_stack = all(
            info.shape != () and (fixed_length(info, 0) is None or info.name.startswith("present"))
            for info in interface.outputs
        )
        self.can_stack = bool(stacked) and not self.whole and outputs_stack
        self.token_length = max(
            (fixed_length(self.infos[name], 1) or 0 for name in self.tokens), default=0
        )

    @cached_property
    def read_image(self) -> "ImageReader | None":
        if not (self.config.image and self.pictures):
            return None
        from quantmill.data.images import ImageReader

        return ImageReader(self.config.image, self.infos[self.pictures[0]])

    @cached_property
    def read_text(self) -> "TextReader | None":
        if not (self.config.text and self.tokens):
            return None
        from quantmill.data.text import TextReader

        return TextReader(self.config.text, self.interface, self.token_length or None)

    def _bind_inputs(self, row: Row, title: str) -> None:
        config = self.config
        problems = [
            f"data.inputs: the model has no input {name}.{did_you_mean(name, list(self.infos))}"
            for name in config.inputs
            if name not in self.infos
        ]
        for info in self.infos.values():
            try:
                problem = self._bind(info, row)
            except UnknownOrder as doubt:
                problem = str(doubt)
            if problem and (info.name in config.inputs or not config.predict):
                problems.append(f"input {info.name}: {problem}")
        names = ", ".join(list(self.infos)[:10])
        if config.image and not self.pictures and not config.predict:
            problems.append(f"data.image: none of {names} takes it; name one in data.inputs")
        if config.text and not self.tokens and not config.predict:
            problems.append(f"data.text: none of {names} takes it; map one to input_ids")
        if problems:
            raise BadInput.listing(title, problems)

    def _bind(self, info: TensorInfo, row: Row) -> str | None:
        """Returns what is wrong, if anything."""
        config, name = self.config, info.name
        source = config.inputs.get(name, name)
        is_guess = name not in config.inputs
        if not info.dtype:
            return "it takes a sequence or a map, which only a predict hook can supply"
        if isinstance(source, Constant):
            value = typed(source.value, info, "data.inputs")
            self.constants[name] = shaped(value, info, "data.inputs", whole=True)
        elif isinstance(source, tuple):
            self.columns[name] = source
        elif config.text and (field := self._token_field(source, info)):
            self.tokens[name] = field
        elif config.image and self._takes_image(source, info, is_guess):
            self.pictures.append(name)
        elif config.predict and is_guess and not is_derived(info):
            return None  # the hook knows what to do with the columns
        elif column := find_column(row, source):
            self.columns[name] = column
        elif is_guess and is_derived(info):
            self.derived.append(info)
        elif is_guess and (spare := self._spare_columns(row, info)):
            self.columns[name] = spare
        else:
            return f"{missing_column(row, source)} Name its column in data.inputs."
        return None

    def _token_field(self, source: str, info: TensorInfo) -> str | None:
        assert self.config.text
        if field := token_field(source):
            return field
        is_lone = len(self.infos) == 1 and "int" in info.dtype
        return "input_ids" if is_lone or source == self.config.text.column else None

    def _takes_image(self, source: str, info: TensorInfo, is_guess: bool) -> bool:
        assert self.config.image
        if self.config.image.column in self.config.inputs.values() or not is_guess:
            return source == self.config.image.column
        suitable = [i for i in self.infos.values() if len(i.shape or ()) == 4 and not is_derived(i)]
        return len(self.infos) == 1 or suitable == [info]

    def _spare_columns(self, row: Row, info: TensorInfo) -> str | tuple[str, ...]:
        """What a lone input reads: a nameless array, or a table that is exactly its features."""
        if sum(not is_derived(other) for other in self.infos.values()) > 1:
            return ()
        if UNNAMED in row:
            return UNNAMED
        width = fixed_length(info, 1) if len(info.shape or ()) == 2 else None
        features = self.interface.features
        if len(features) == width and (listed := listed_columns(list(row), features)):
            return listed
        taken = {find_column(row, name) for name in (self.config.label, self.config.group) if name}
        spare = tuple(column for column in row if column not in taken)
        are_scalars = all(
            isinstance(row[column], str | int | float | np.generic | None) for column in spare
        )
        if not are_scalars or width != len(spare):
            return ()
        return in_feature_order(spare, info.name, has_order=self._source.has_order)

    def _cell(self, row: Row, name: str, place: str, *, is_image: bool = False) -> Any:
        """Refuse a path that the set's fingerprint does not cover: its file could change unseen."""
        column = need_column(row, name, place)
        value = row[column]
        if isinstance(value, str | os.PathLike) and column not in self._source.file_columns:
            path = os.fspath(value).strip()
            if path and (is_image or path.lower().endswith(".npy")):
                raise BadInput(
                    f"{place}: {column} names the file {path}. A column may name files only if "
                    "every row does, and arrays only in CSV, JSON Lines or a hook's rows."
                )
        return value

    def _value(self, name: str, row: Row, place: str) -> Array:
        source, info = self.columns[name], self.infos[name]
        read = cell if takes_text(info) else self._cell
        if isinstance(source, str):
            return typed(read(row, source, place), info, place)
        cells = [typed(read(row, column, place), info, f"{place}, {column}") for column in source]
        return np.concatenate(cells, axis=None)

    def prepare(self, row: Row, place: str) -> list[Feeds]:
        """A row's own feeds: one, or two for a pair of texts."""
        values = {name: self._value(name, row, place) for name in self.columns}
        if self.read_image and self.config.image:
            image = self._cell(row, self.config.image.column, place, is_image=True)
            pixels = self.read_image(image, place)
            values |= dict.fromkeys(self.pictures, pixels)
        feeds = {
            name: shaped(value, self.infos[name], place, whole=name in self.whole)
            for name, value in values.items()
        }
        if not self.read_text:
            return [feeds]
        return [
            feeds
            | {n: typed(fields[f], self.infos[n], place)[None] for n, f in self.tokens.items()}
            for fields in self.read_text(row, place)
        ]

    def shapes(self, feeds: Sequence[Feeds]) -> list[tuple[int, ...]]:
        """Rows may share a batch if these agree. Without a mask, padding would change results."""
        can_pad = self.token_length or "attention_mask" in self.tokens.values()
        padded = self.tokens if can_pad else {}
        return [array.shape for feed in feeds for name, array in feed.items() if name not in padded]

    def stack(self, rows: Sequence[Feeds]) -> Feeds:
        """The rows as one feed. A fixed batch is filled by repeating rows."""
        rows = [rows[index % len(rows)] for index in range(self.fixed_batch or len(rows))]
        feeds = {}
        for name, first in rows[0].items():
            arrays = [row[name] for row in rows]
            if name in self.tokens:
                feeds[name] = self._padded(arrays, self.tokens[name])
            else:
                feeds[name] = (
                    first if name in self.whole or not rows[1:] else np.concatenate(arrays)
                )
        return feeds | self.constants

    def with_derived(self, feeds: Feeds) -> Feeds:
        missing = [info for info in self.derived if info.name not in feeds]
        return feeds | {info.name: derive(info, feeds) for info in missing if feeds}

    def completed(self, given: Mapping[str, Any], place: str) -> Feeds:
        """What a hook feeds, checked. It may pass on a whole row; other columns are ignored."""
        feeds = {}
        for name, info in self.infos.items():
            if name in given and info.dtype:
                feeds[name] = shaped(typed(given[name], info, place), info, place, whole=True)
            elif name in given:
                feeds[name] = given[name]
            elif info not in self.derived:
                raise BadInput(f"{place}: input {name} is missing among {', '.join(given)}.")
        return self.with_derived(feeds)

    def _padded(self, rows: list[Array], field: str) -> Array:
        assert self.read_text
        length = self.token_length or max(row.shape[1] for row in rows)
        filler = self.read_text.pad_id if field == "input_ids" else 0
        batch = np.full((len(rows), length), filler, rows[0].dtype)
        for index, row in enumerate(rows):
            batch[index, : row.shape[1]] = row[0]
        return batch


def _is_whole(value: Array, info: TensorInfo, per_file: bool) -> bool:
    return per_file if info.shape is None else value.ndim == len(info.shape)
