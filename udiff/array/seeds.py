"""An independent array: the columns that it owns, its first tangent, and its block of a Jacobian."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from udiff import loops
from udiff.array.state import Carrier, as_value
from udiff.boxes import Array, Shape, as_array, frozen, is_complex, quiet, value_of
from udiff.devices import beside, fetched, is_elsewhere
from udiff.errors import NoRuleError
from udiff.rules.creation import converted
from udiff.tangents import Tangent, compressed, from_data, jacobians, policy
from udiff.tangents.basis import Basis
from udiff.tangents.kernels import scatter
from udiff.tangents.tangent import Small
from udiff.tangents.window import window

_FLOAT = np.dtype(float)


def independent(x: Any, what: str = "A variable") -> Array:
    """`x` as a value to differentiate at: inexact, and safe from writes by its owner."""
    if type(x) is np.ndarray and x.dtype.kind == "f":
        return loops.copy(x)
    if type(x) is float or type(x) is np.float64:
        return np.float64(x)
    value = as_array(x) if isinstance(x, (Carrier, np.generic)) or not np.isscalar(x) else np.asarray(x)[()]
    value = as_value(value._own_state()) if isinstance(value, Carrier) else frozen(value)
    if value.dtype.kind == "O":
        value = np.array(value.tolist())
    if value.dtype.kind not in "fciub":
        raise TypeError(
            f"{what} must hold numbers, but this holds {value.dtype.name}. Convert it with np.asarray(x, dtype=float)."
        )
    return value if value.dtype.kind in "fc" else converted(value, np.float64)


def direction_for(value: Array, direction: Any) -> Array:
    direction = independent(direction, "A tangent")
    if direction.dtype is _FLOAT and direction.shape in (value.shape, ()):
        return direction
    if is_complex(direction) and not is_complex(value):
        raise TypeError("A real array cannot move in a complex direction. Make the array complex too.")
    try:
        fits = np.broadcast_shapes(direction.shape, value.shape) == value.shape
    except ValueError:
        fits = False
    if not fits:
        raise ValueError(
            f"A tangent of shape {direction.shape} does not fit an array of shape {value.shape}. "
            "Give it the array's shape, or one that broadcasts to it."
        )
    wide = np.result_type(direction.dtype, np.float64)
    return direction if direction.dtype == wide else converted(direction, wide)


class Seed:
    """The columns from `start` to `stop`: one for each real number in the array, or one direction."""

    __slots__ = ("direction", "input_shape", "is_complex", "shape", "start", "stop")

    def __init__(self, value: Array, start: int, direction: Array = None) -> None:
        self.shape, self.start, self.direction = value.shape, start, direction
        self.is_complex = value.dtype.kind == "c" and direction is None
        self.stop = start + (value.size * (1 + self.is_complex) if direction is None else 1)
        self.input_shape = self.shape if direction is None else ()  # the axes that this adds to a Jacobian

    def tangent(self, basis: Basis, dense_up_to: int) -> Tangent:
        if self.direction is not None:
            tangent = from_data(self.direction[None], basis)
            return tangent if tangent.shape == self.shape else tangent.broadcast_to(self.shape)
        real = self._identity(self.shape, self.start, basis, dense_up_to)
        if self.is_complex:
            return real + self._identity(self.shape, (self.start + self.stop) // 2, basis, dense_up_to) * 1j
        return real

    _identity: Any = staticmethod(jacobians.identity)

    def dense(self, value: Array, tangent: Tangent | None) -> Array:
        """The Jacobian of `value`, shaped `value.shape + input_shape`. It may share memory."""
        shape, dtype = value.shape + self.input_shape, _inexact(value.dtype)
        if tangent is None or self.start == self.stop:
            if is_elsewhere(value):
                return beside(np.broadcast_to(np.zeros((), dtype), shape), value).copy()
            policy.require_room(value.size, self.stop - self.start)
            return np.zeros(shape, dtype)
        block = jacobians.dense_block(tangent, self.start, self.stop)
        if type(value) is not np.ndarray and is_elsewhere(value):
            block = beside(block, value)
        if self.is_complex:
            block, along_imaginary = block[..., : block.shape[-1] // 2], block[..., block.shape[-1] // 2 :]
            _require_holomorphic(value_of(block), value_of(along_imaginary))
        if block.shape != shape:
            block = block.reshape(shape)
        return block if block.dtype == dtype else converted(np.real(block) if dtype.kind == "f" else block, dtype)

    def change(self, value: Array, tangent: Tangent | None) -> Array:
        """`dense` for a seed with one direction."""
        if type(tangent) is Small and type(data := tangent.data) is np.ndarray and data.dtype is value.dtype:
            if len(data) == 1 and type(value) in (np.ndarray, np.float64):
                return data[0]
        return quiet().run(self.dense, value, tangent)

    def trace(self, jacobian: Array, tangent: Tangent | None) -> Array:
        """The sum of the unmixed second derivatives, given the first ones and their tangent."""
        if self.is_complex:
            raise NoRuleError("The Laplacian needs real arguments. Pass the real and imaginary parts apart.")
        shape, width = jacobian.shape[: jacobian.ndim - len(self.shape)], self.stop - self.start
        if tangent is None or not jacobian.size:
            return np.zeros(shape, jacobian.dtype)
        rows, columns, values = tangent.stored().triplets()
        unmixed = np.flatnonzero(rows % width == columns - self.start)
        return converted(
            scatter(values[unmixed], rows[unmixed] // width, math.prod(shape)).reshape(shape), jacobian.dtype
        )

    def sparse(self, value: Array, tangent: Tangent | None) -> Any:
        from scipy.sparse import csr_array

        width = math.prod(self.input_shape)
        if tangent is None:
            return csr_array((value.size, width), dtype=_inexact(value.dtype))
        if is_elsewhere(value):
            tangent = tangent.map(fetched)
        values, *pattern = compressed.sparse_block(tangent, self.start, self.stop)
        if values.dtype != _inexact(value.dtype):
            values = converted(values if is_complex(value) else np.real(values), _inexact(value.dtype))
        matrix = compressed.csr_array(values, *pattern)
        if self.is_complex:
            matrix, along_imaginary = matrix[:, :width], matrix[:, width:]
            _require_holomorphic(matrix, along_imaginary)
        return matrix


class PartSeed(Seed):
    """Columns for a run of the array's elements only. The Jacobian has one flat axis for them."""

    __slots__ = ("elements", "starts_dense")

    def __init__(self, value: Array, start: int, elements: range, starts_dense: bool) -> None:
        super().__init__(value, start)
        self.elements, self.starts_dense, self.input_shape = elements, starts_dense, (len(elements),)
        self.stop = start + len(elements) * (1 + self.is_complex)

    def _identity(self, shape: Shape, start: int, basis: Basis, dense_up_to: int) -> Tangent:
        return window(shape, self.elements, start, basis, self.starts_dense)


def dense_limit(value: Array) -> int:
    """Up to how many directions a variable starts dense."""
    return (
        math.isqrt(policy.SMALL)
        if type(value) is np.ndarray or isinstance(value, np.generic)
        else policy.FEW_DIRECTIONS
    )


def _inexact(dtype: Any) -> Any:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def _require_holomorphic(along_real: Array, along_imaginary: Array) -> None:
    """The Cauchy-Riemann equations hold, to rounding, if a complex derivative exists."""
    if math.prod(along_real.shape):
        precision = math.sqrt(np.finfo(_inexact(along_real.dtype)).eps)
        if abs(along_imaginary - 1j * along_real).max() > precision * abs(along_real).max():
            raise NoRuleError(
                "This function of a complex argument is not holomorphic, so it has no complex "
                "derivative. Pass the real and imaginary parts as real arguments, or use jvp."
            )
