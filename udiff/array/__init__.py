"""The DiffArray, and how NumPy's functions are applied to it."""

from udiff.array import reuse  # noqa: F401
from udiff.array.diffarray import DiffArray
from udiff.array.variables import Variable

__all__ = ["DiffArray", "Variable"]
