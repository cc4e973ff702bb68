"""Solving and inverting. One factorisation of a large covariance matrix serves all that is asked of it.

Only NumPy's LAPACK is used. SciPy's has its own threads, and the two pools starve each other.
"""

import weakref
from typing import Any

import numpy as np

from udiff.boxes import Array, on_numbers

_WORTHWHILE = range(96, 4096)
_LEAF = 48
_BAND = 64
_WORST_SCALING = 1e4  # of the factor's diagonal; past it, rounding would visibly differ from NumPy's
_latest: list[tuple[Array, Array, Any]] = []


def _is_large(a: Array) -> bool:
    return type(a) is np.ndarray and a.ndim == 2 and a.dtype == float and len(a) in _WORTHWHILE


def _whitener(a: Array) -> Array:
    """The inverse of the Cholesky factor, or None if `a` is not one large positive definite matrix."""
    if not _is_large(a) or a[0, -1] != a[-1, 0]:
        return None
    a = a.T if a.flags.f_contiguous else a  # the same, if it is symmetric
    for matrix, whitener, _ in _latest[:]:  # a likelihood solves with a matrix and then takes its determinant
        if np.array_equal(matrix, a):
            return whitener
    if not np.array_equal(a, a.T):
        return None
    try:
        factor = np.linalg.cholesky(a.T)
    except np.linalg.LinAlgError:
        factor = None
    is_sound = factor is not None and np.diag(factor).max() < _WORST_SCALING * np.diag(factor).min()
    whitener = _invert_lower(factor) if is_sound else None
    owner = a.base if type(a.base) is np.ndarray else a
    _latest[:] = [(a.copy(), whitener, weakref.ref(owner, lambda _: _latest.clear()))]
    return whitener


def _invert_lower(lower: Array) -> Array:
    """Invert a lower triangle in place, by halves, so that matrix products do the work."""
    half = len(lower) // 2
    if len(lower) <= _LEAF:
        lower[...] = np.linalg.inv(lower.T).T  # an upper triangle needs no pivoting
    else:
        first, last = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
        lower[half:, :half] = -last @ (lower[half:, :half] @ first)
    return lower


def _gram(lower: Array) -> Array:
    """`lower.T @ lower`, by bands of rows that leave out the triangle's zeros."""
    result = np.empty(lower.shape)
    for start in range(0, len(lower), _BAND):
        band = slice(start, start + _BAND)
        np.matmul(lower[start:, band].T, lower[start:, : band.stop], out=result[band, : band.stop])
        result[:start, band] = result[band, :start].T
    return result


@on_numbers
def solution(a: Array, b: Array) -> Array:
    """`np.linalg.solve`."""
    if type(b) is not np.ndarray or b.shape[-2:][:1] != a.shape[:1] or (whitener := _whitener(a)) is None:
        return np.linalg.solve(a, b)
    x = whitener.T @ (whitener @ b)
    return x + whitener.T @ (whitener @ (b - a @ x))  # refined once, to be as stable as substitution


@on_numbers
def log_determinant(a: Array) -> Any:
    """`np.linalg.slogdet`."""
    if (whitener := _whitener(a)) is None:
        return np.linalg.slogdet(a)
    return type(np.linalg.slogdet(a[:0, :0]))(np.float64(1), -2 * np.log(np.diag(whitener)).sum())


@on_numbers
def inverse_or_nan(a: Array) -> Array:
    """The inverse, with NaN for those matrices of a stack that are singular."""
    if (whitener := _whitener(a)) is not None:
        return _gram(whitener)
    is_lower = _is_large(a) and not a[0, -1] and not np.triu(a, 1).any()
    try:
        return _invert_lower(a.copy()) if is_lower else np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)))
