"""The twin of `cmath`: the same for plain numbers, and differentiable for DiffArrays."""

import cmath
from typing import TYPE_CHECKING, Any

import numpy as np

from udiff.doors.multimethods import serve
from udiff.doors.scalars import FORMULAS, scalar_function

_FORMULAS: dict[str, Any] = {
    **FORMULAS,
    "phase": np.angle,
    "polar": lambda z: (abs(z), np.angle(z)),
    "rect": lambda r, phi: r * np.exp(1j * phi),
}


def _twin(func: Any, module: str) -> Any:
    return scalar_function(func, _FORMULAS[func.__name__], complex, module)


serve(__name__, cmath, _twin)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
