"""The exponential and the square root of a matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg

from udiff.boxes import Array, as_array, is_complex, value_of
from udiff.doors.custom import primitive
from udiff.rules.equivalents import evaluated
from udiff.rules.kinds import formula
from udiff.rules.matrices import rounding
from udiff.scipy._mirror import twin
from udiff.tangents import Tangent

_DEGREE = 13
_PADE = [math.comb(_DEGREE, j) / math.perm(2 * _DEGREE, j) for j in range(_DEGREE + 1)]
_REACH = 4.0  # the norm up to which this approximant and its derivatives are right to rounding

_expm = primitive(scipy.linalg.expm)


@twin(scipy.linalg.expm)
def expm(A: Any) -> Array:
    """With the derivative of scaling and squaring, which holds for defective matrices too."""
    return evaluated(_expm, _scaled_and_squared, as_array(A))


def _scaled_and_squared(ans: Array, a: Array) -> Array:
    if not a.size:
        return None
    a = np.atleast_2d(a)
    norm = np.max(np.sum(np.abs(value_of(a)), axis=-2, keepdims=True), axis=-1, keepdims=True)
    halvings = np.where(np.isfinite(norm) & (norm > _REACH), np.ceil(np.log2(norm / _REACH)), 0).astype(int)
    a = a * 0.5**halvings
    square = a @ a
    powers = [np.eye(a.shape[-1]), square, square @ square]
    powers.append(powers[2] @ square)

    def in_even_powers(c: list[float]) -> Array:
        low, high = (sum(w * p for w, p in zip(*pair, strict=True)) for pair in ((c[:4], powers), (c[4:], powers[1:])))
        return low + powers[3] @ high

    even, odd = in_even_powers(_PADE[::2]), a @ in_even_powers(_PADE[1::2])
    result = np.linalg.inv(even - odd) @ (even + odd)
    for done in range(int(np.max(halvings))):
        result = result @ result if a.ndim == 2 else np.where(done < halvings, result @ result, result)
    return result


@twin(scipy.linalg.sqrtm)
def sqrtm(A: Any, *options: Any, **named: Any) -> Any:
    """With a derivative, which a singular matrix does not have."""
    return _sqrtm(as_array(A), *options, **named)


@primitive
def _sqrtm(a: Array, *options: Any, **named: Any) -> Any:
    return scipy.linalg.sqrtm(a, *options, **named)


@formula(_sqrtm)
def _of_sqrtm(ans: Any, a: Array, *options: Any, da: Tangent, **named: Any) -> Any:
    if a.ndim < 2:
        raise np.linalg.LinAlgError("The input array must be at least two-dimensional")
    if not a.size:
        return None
    root = ans[0] if type(ans) is tuple else ans
    schur = _schur(value_of(root))
    change = da.linear(lambda data: _sylvester(root, data, *schur))
    return (change, None) if type(ans) is tuple else change


@primitive
def _schur(root: Array) -> tuple[Array, Array]:
    """The real or complex Schur form of each square root, which must be regular."""
    triangles, bases = np.empty_like(root), np.empty_like(root)
    for at in np.ndindex(root.shape[:-2]):
        is_finite = np.isfinite(root[at]).all()
        if is_finite:
            triangles[at], bases[at] = scipy.linalg.schur(root[at])
            w = scipy.linalg.eigvals(triangles[at])
        # The root of an eigenvalue that rounding cannot tell from zero is the root of that rounding.
        if not is_finite or np.abs(w[:, None] + w).min() <= 2 * math.sqrt(rounding(root)) * np.abs(w).max():
            raise np.linalg.LinAlgError(
                "sqrtm has no derivative at a singular matrix. Add a small multiple of the identity."
            )
    return triangles, bases


@primitive
def _sylvester(root: Array, c: Array, triangles: Array, bases: Array) -> Array:
    """The Y with `root Y + Y root = c`, from the Schur form alone."""
    if is_complex(c) and not is_complex(root):
        return _sylvester(root, c.real, triangles, bases) + 1j * _sylvester(root, c.imag, triangles, bases)
    back = bases.conj().swapaxes(-1, -2)
    y = back @ c @ bases
    substitute, triangles = scipy.linalg.get_lapack_funcs("trsyl", (y,)), np.broadcast_to(triangles, y.shape)
    for at in np.ndindex(y.shape[:-2]):
        solution, scale, _ = substitute(triangles[at], triangles[at], y[at])
        y[at] = solution / scale
    return bases @ y @ back


@formula(_sylvester)
def _of_sylvester(y: Array, root: Array, c: Array, *schur: Any, droot: Tangent, dc: Tangent) -> Tangent:
    return (dc - droot @ y - y @ droot).linear(lambda data: _sylvester(root, data, *schur))
