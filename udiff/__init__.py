"""Forward-mode automatic differentiation for NumPy code."""

import importlib
from typing import TYPE_CHECKING, Any

from udiff.array import DiffArray, Variable
from udiff.doors.backend import DiffArrayBackend
from udiff.doors.custom import def_linear, defjvp, defjvp_argnum, primitive, register_diff, registry, stop_gradient
from udiff.doors.unumpy_names import complete_unumpy
from udiff.errors import DroppedDerivativeError, HiddenSlopeError, NoRuleError, TooLargeError, UnknownDerivativeError
from udiff.transforms.derivatives import (
    derivative,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    laplacian,
    value_and_grad,
    value_and_jacobian,
)

if TYPE_CHECKING:
    from udiff.adoption import adopt
    from udiff.compiler.jitted import jit
    from udiff.teaching.checking import check
    from udiff.teaching.explaining import explain
    from udiff.teaching.nans import debug_nans
    from udiff.teaching.plots import spy

__all__ = [
    "DiffArray",
    "DiffArrayBackend",
    "DroppedDerivativeError",
    "HiddenSlopeError",
    "NoRuleError",
    "TooLargeError",
    "UnknownDerivativeError",
    "Variable",
    "adopt",
    "check",
    "debug_nans",
    "def_linear",
    "defjvp",
    "defjvp_argnum",
    "derivative",
    "explain",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "laplacian",
    "primitive",
    "register_diff",
    "registry",
    "spy",
    "stop_gradient",
    "value_and_grad",
    "value_and_jacobian",
]
__version__ = "0.1.0"

# Loaded on first use, to keep `import udiff` quick.
_LATER = {
    "adopt": "udiff.adoption",
    "check": "udiff.teaching.checking",
    "debug_nans": "udiff.teaching.nans",
    "explain": "udiff.teaching.explaining",
    "jit": "udiff.compiler.jitted",
    "spy": "udiff.teaching.plots",
}


def __getattr__(name: str) -> Any:
    if name in ("numpy", "scipy", "math", "cmath"):
        return importlib.import_module(f"udiff.{name}")
    if name not in _LATER:
        raise AttributeError(f"module 'udiff' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_LATER[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


complete_unumpy()
