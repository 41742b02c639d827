"""All that a rule may ask about a node's surroundings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import onnx_ir as ir

from quantmill.calibration.histogram import Observed
from quantmill.calibration.statistics import Statistics
from quantmill.config.recipe import Recipe, Target
from quantmill.graph.products import Product, is_float, name_of
from quantmill.graph.values import all_nodes, constant_tensor, is_op
from quantmill.numerics.params import QuantParams
from quantmill.numerics.types import NumberType
from quantmill.overrides.entries import Override
from quantmill.planning.pins import constant_params


@dataclass
class Site:
    model: ir.Model
    recipe: Recipe
    target: Target = "portable"
    statistics: Statistics | None = None  # None: there is no data
    overrides: Mapping[str, Sequence[Override]] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()
    unseen: set[str] = field(default_factory=set)  # tensors that were asked for in vain

    @cached_property
    def nodes(self) -> list[ir.Node]:
        """All nodes, each after the producers of its inputs, also across scopes."""
        return list(ir.traversal.RecursiveGraphIterator(self.model.graph))

    @cached_property
    def has_attention(self) -> bool:
        nodes = all_nodes(self.model)
        if any("Attention" in node.op_type for node in nodes):
            return True
        return any(is_op(node, "Softmax") for node in nodes) and any(
            is_op(node, "MatMul", "Einsum")
            and all(is_float(value) and not constant_tensor(value) for value in node.inputs)
            for node in nodes
        )

    @property
    def products_only(self) -> bool:
        """Whether matrix products give float, as norms, masks and residuals need."""
        placement = self.recipe.placement
        return placement == "products" or (placement == "auto" and self.has_attention)

    @property
    def activation_type(self) -> NumberType:
        return NumberType(self.recipe.activation_type)

    @cached_property
    def untouchable(self) -> frozenset[str]:
        """Names of the tensors and nodes that no refinement may change."""
        return self.excluded | self.overrides.keys()

    @cached_property
    def parameter_count(self) -> int:
        tensors = (constant_tensor(value) for node in self.nodes for value in node.inputs)
        return sum(tensor.size for tensor in {id(t): t for t in tensors if t}.values())

    @cached_property
    def pinned_constants(self) -> dict[ir.Value, QuantParams]:
        """Weights default to the recipe's weight type, and other constants to the activations'."""
        pinned = {}
        for node in self.nodes if self.overrides else ():
            is_layer = is_op(node, "Conv", "ConvTranspose", "Gemm", "MatMul", "Gather")
            default = NumberType(self.recipe.weight_type) if is_layer else self.activation_type
            for value in node.inputs:
                tensor = constant_tensor(value)
                if value and tensor and self.is_pinned(value) and value not in pinned:
                    entries = self.overrides[name_of(value)]
                    pinned[value] = constant_params(entries, tensor.numpy(), default)
        return pinned

    def is_pinned(self, value: ir.Value | None) -> bool:
        return value is not None and value.name in self.overrides

    def owns_weight(self, product: Product) -> bool:
        """Whether the weights may be tuned to this product's input."""
        return len(product.weight.uses()) == 1 and not self.is_pinned(product.weight)

    def is_free(self, named: ir.Value | ir.Node) -> bool:
        return named.name not in (self.excluded if isinstance(named, ir.Node) else self.overrides)

    def seen(self, value: ir.Value) -> Observed:
        """What calibration saw. A stand-in, if it did not look: the plan is then made again."""
        if (tensor := constant_tensor(value)) is not None:
            array = tensor.numpy()
            return Observed.between(float(array.min(initial=0)), float(array.max(initial=0)))
        if self.statistics and value.name in self.statistics.tensors:
            return self.statistics.tensors[name_of(value)]
        self.unseen.add(name_of(value))
        return STAND_IN


STAND_IN = Observed.between(-1, 1)
