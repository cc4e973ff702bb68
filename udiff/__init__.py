"""Forward-mode automatic differentiation for NumPy code."""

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

__all__ = [
    "DiffArray",
    "DiffArrayBackend",
    "DroppedDerivativeError",
    "HiddenSlopeError",
    "NoRuleError",
    "TooLargeError",
    "UnknownDerivativeError",
    "Variable",
    "def_linear",
    "defjvp",
    "defjvp_argnum",
    "derivative",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "laplacian",
    "primitive",
    "register_diff",
    "registry",
    "stop_gradient",
    "value_and_grad",
    "value_and_jacobian",
]
__version__ = "0.1.0"

complete_unumpy()
