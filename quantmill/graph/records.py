"""What the steps know about a model without opening it. Importing this is cheap."""

from pathlib import Path
from typing import Literal

from quantmill.config.base import Record
from quantmill.store import Entry, value_digest

MODEL_NAME = "model.onnx"
DATA_SUFFIX = ".onnx_data"


class TensorInfo(Record):
    name: str
    dtype: str  # numpy's name, such as float32; "" for a sequence or map
    shape: tuple[int | str | None, ...] | None  # None: even the rank is unknown


class Interface(Record):
    inputs: tuple[TensorInfo, ...]  # those that a caller must feed
    outputs: tuple[TensorInfo, ...]
    features: tuple[str, ...] = ()  # their names in order, if the model's metadata lists them


class ModelFile(Record):
    """A model on disk that stock onnxruntime can open."""

    path: Path
    digest: str  # of the content, external data included
    size_bytes: int  # external data included
    companions: tuple[str, ...] = ()  # external data files, relative to the model's folder


def model_file(entry: Entry) -> ModelFile:
    """The model that `write_model` put into a store entry."""
    companions = tuple(name for name in entry.files if name.endswith(DATA_SUFFIX))
    names = (MODEL_NAME, *companions)
    return ModelFile(
        path=entry.folder / MODEL_NAME,
        digest=value_digest([entry.files[name] for name in names]),
        size_bytes=sum((entry.folder / name).stat().st_size for name in names),
        companions=companions,
    )


# unused: no output depends on it. boundary: an fp16 input or output, which has a float32 twin.
Fate = Literal["kept", "changed", "removed", "unused", "boundary"]


class OriginalTensor(Record):
    """A tensor of the user's file, and what loading made of it."""

    kind: Literal["weight", "activation"]
    dtype: str
    shape: tuple[int | str | None, ...] | None
    consumers: tuple[str, ...]  # node names
    fate: Fate = "kept"
    reason: str = ""
    file_name: str = ""  # its name in the user's file, if loading had to choose another


class OriginalNode(Record):
    """A node of the user's file. It is `changed` by a fold, or `removed` with no effect."""

    name: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    fate: Fate = "kept"
    parent: str = ""  # the If, Loop, Scan or function call that it is part of
    file_name: str = ""
    nameless: bool = False  # in the user's file


class Catalog(Record):
    """The tensors and nodes that overrides and exclusions may name."""

    tensors: dict[str, OriginalTensor]
    nodes: tuple[OriginalNode, ...]

    def op_types(self) -> set[str]:
        return {node.op_type for node in self.nodes if node.fate != "unused"}


class LoadedModel(Record):
    original: ModelFile  # the user's file: the baseline of every comparison
    prepared: ModelFile  # the normalised float graph that is calibrated and rewritten
    interface: Interface

    def catalog(self) -> Catalog:
        return Catalog.model_validate_json(
            self.prepared.path.with_name("catalog.json").read_bytes()
        )


class NodeNote(Record):
    """How one node of the float graph runs in a quantized model."""

    name: str
    op_type: str
    precision: str  # float, fp16, weights, per-token, per-tensor or static
    reason: str = ""  # why it is not in integers
    weights: int = 0  # how many of them are stored as integers
    sqnr_db: float | None = None  # of this node's own rounding, on the calibration data
    range: tuple[float, float] | None = None  # that its input's integers cover
    clipped: float | None = None  # the share of its input's values outside that range


class Candidate(Record):
    """A quantized model."""

    file: ModelFile
    required_cpu: str = ""  # "" if it is exact on every CPU
    simulated: bool = False  # onnxruntime has no kernel for its types, and computes in float

    def notes(self) -> list[NodeNote]:
        lines = self.file.path.with_name("nodes.jsonl").read_bytes().splitlines()
        return [NodeNote.model_validate_json(line) for line in lines]
