"""The table from operator to rule."""

from collections.abc import Callable

import onnx_ir as ir

from quantmill.planning.decisions import Decision
from quantmill.planning.site import Site

Rule = Callable[[ir.Node, Site], Decision]

RULES: dict[str, Rule] = {}


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register
