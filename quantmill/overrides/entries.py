"""One override: for a whole tensor, or for one of its channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from quantmill.numerics.types import NumberType


@dataclass(frozen=True)
class Override:
    """None leaves a setting to the recipe."""

    quant_type: NumberType | None = None
    scale: float | None = None
    zero_point: int | None = None
    rmin: float | None = None
    rmax: float | None = None
    symmetric: bool | None = None
    reduce_range: bool | None = None
    axis: int | None = None
    convert: "Override | None" = None  # a second quantized form of an activation
    recv_nodes: tuple[str, ...] | None = None  # in `convert`: its readers; None is all of them

    def stated(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def to_dict(self) -> dict[str, Any]:
        """The stated settings, in JSON's types."""
        plain = self.stated()
        if self.quant_type is not None:
            plain["quant_type"] = str(self.quant_type)
        if self.convert is not None:
            plain["convert"] = self.convert.to_dict()
        if self.recv_nodes is not None:
            plain["recv_nodes"] = list(self.recv_nodes)
        return plain

    def form_read_by(self, node: str) -> "Override":
        second = self.convert
        is_receiver = second and (second.recv_nodes is None or node in second.recv_nodes)
        return second if second and is_receiver else self


@dataclass(frozen=True)
class TypeRecord:
    """How a tensor is quantized, short of its scale and zero point."""

    quant_type: NumberType | None
    symmetric: bool | None = None
    reduce_range: bool | None = None
    axis: int | None = None

    @classmethod
    def read(cls, entry: Override, defaults: "TypeRecord | None" = None) -> "TypeRecord":
        fields = vars(defaults or cls(None))
        stated = entry.stated()
        return cls(**{key: stated.get(key, default) for key, default in fields.items()})

    def to_dict(self) -> dict[str, Any]:
        """Values for `Overrides.update`: the type always, and the other fields when set."""
        return {k: v for k, v in vars(self).items() if v is not None or k == "quant_type"}

    def matches(self, other: "TypeRecord") -> bool:
        """A flag that is unset on either side agrees with any value."""
        flags = (self.symmetric, other.symmetric), (self.reduce_range, other.reduce_range)
        same_flags = all(None in pair or pair[0] == pair[1] for pair in flags)
        return same_flags and (self.quant_type, self.axis) == (other.quant_type, other.axis)


def is_per_channel(entries: Sequence[Override]) -> bool:
    return len(entries) > 1 or any(entry.axis is not None for entry in entries)


def place_of(name: object, index: int, count: int) -> str:
    """How messages refer to one of a tensor's entries."""
    return f"{name}, channel {index}" if count > 1 else str(name)
