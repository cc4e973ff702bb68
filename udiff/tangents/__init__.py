"""Tangents: the derivatives of an array, stored densely or sparsely, behind linear operations."""

from udiff.tangents.joining import assemble, concatenate
from udiff.tangents.reordering import linear_step, reorderable
from udiff.tangents.tangent import Slope, Tangent, from_data, total, zero

__all__ = ["Slope", "Tangent", "assemble", "concatenate", "from_data", "linear_step", "reorderable", "total", "zero"]
