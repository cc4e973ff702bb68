"""Inverses for the tangents of `solve` and `slogdet`, shared and made faster for covariance matrices.

Only NumPy's LAPACK is used. SciPy's has its own threads, and the two pools starve each other.
"""

import numpy as np

from udiff.boxes import Array, overridable

_WORTHWHILE = range(96, 4096)
_LEAF = 48
_latest: list[tuple[Array, Array]] = []


def _whitener(a: Array) -> Array:
    """The inverse of the Cholesky factor, or None if `a` is not one large positive definite matrix."""
    if (
        type(a) is not np.ndarray
        or a.ndim != 2
        or a.dtype != float
        or len(a) not in _WORTHWHILE
        or a[0, -1] != a[-1, 0]
    ):
        return None
    for matrix, whitener in _latest[:]:  # a likelihood solves with a matrix and then takes its determinant
        if np.array_equal(matrix, a):
            return whitener
    if not np.array_equal(a, a.T):
        return None
    try:
        whitener = _invert_lower(np.linalg.cholesky(a.T))
    except np.linalg.LinAlgError:
        return None
    _latest[:] = [(a.copy(), whitener)]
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


@overridable
def solution(a: Array, b: Array) -> Array:
    """`np.linalg.solve` for a matrix of right-hand sides."""
    whitener = _whitener(a)
    return np.linalg.solve(a, b) if whitener is None else whitener.T @ (whitener @ b)


@overridable
def inverse_or_nan(a: Array) -> Array:
    """The inverse, with NaN for those matrices of a stack that are singular."""
    if (whitener := _whitener(a)) is not None:
        return whitener.T @ whitener
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)))
