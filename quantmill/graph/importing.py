"""Import onnx_ir without sympy, which takes nine tenths of the time.

onnx_ir needs sympy only for arithmetic on named dimensions, which nothing here does.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_DEFERRED = ("sympy", "onnx_ir._symbolic_shapes")


class _Deferred(ModuleType):
    """Stands for a module, and imports it on first use."""

    def __getattr__(self, attribute: str) -> Any:
        self.step_aside()
        return getattr(import_module(self.__name__), attribute)

    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_onnx_ir() -> None:
    stand_ins = [_Deferred(name) for name in _DEFERRED]
    for module in stand_ins:
        sys.modules.setdefault(module.__name__, module)
    try:
        import_module("onnx_ir")
    finally:
        for module in stand_ins:
            module.step_aside()
