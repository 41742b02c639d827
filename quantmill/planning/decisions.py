"""What an operator's rule can say about a node."""

from dataclasses import dataclass
from enum import Enum, auto

from quantmill.graph.layout import Layout
from quantmill.graph.products import Product


@dataclass(frozen=True)
class KeepFloat:
    reason: str
    must: bool = True  # onnxruntime has to be stopped from fusing it into an integer kernel


@dataclass(frozen=True)
class FollowInput:
    """It moves or picks values of its first input, whose scale and zero point carry over."""

    always: bool = False  # even if nothing after it runs in integers


@dataclass(frozen=True)
class Clamp:
    """Relu or Clip: the range of the integers before it usually does its work."""

    low: float
    high: float


@dataclass(frozen=True)
class Rescale:
    """A positive factor: the integers stay, and their scale changes."""

    index: int
    factor: float


class When(Enum):
    """Where an integer kernel is used."""

    BETWEEN = auto()  # after an integer node, on the way to another
    AFTER = auto()  # after an integer node
    ALWAYS = auto()


@dataclass(frozen=True)
class Requantize:
    """An integer kernel reads these inputs, and its output has parameters of its own."""

    inputs: tuple[int, ...] = (0,)
    when: When = When.BETWEEN
    bounds: tuple[float, float] | None = None  # fixed ones, in place of calibrated ones
    spread: float | None = None  # how much wider than an input the output may be


@dataclass(frozen=True)
class Multiply:
    """A product with weights, in integers."""

    product: Product
    scaling: str  # of its input: static, per-token, per-tensor, or "" while undecided


@dataclass(frozen=True)
class StoreWeights:
    """It computes in float, from weights that are stored as integers."""

    layouts: dict[int, Layout]  # by input index
    reason: str
    product: Product | None = None


@dataclass(frozen=True)
class Recur:
    """An LSTM with integer weights, which scales its inputs at run time."""

    layouts: dict[int, Layout]


@dataclass(frozen=True)
class Halve:
    """It computes in fp16; or, for a reason, only stores its weights so."""

    reason: str = ""


Decision = (
    KeepFloat | FollowInput | Clamp | Rescale | Requantize | Multiply | StoreWeights | Recur | Halve
)


def integer_inputs(decision: Decision) -> tuple[int, ...]:
    """The inputs that the node reads in their static integer form."""
    match decision:
        case FollowInput() | Clamp() | Multiply(scaling="static"):
            return (0,)
        case Rescale(index=index):
            return (index,)
        case Requantize(inputs=inputs):
            return inputs
    return ()
