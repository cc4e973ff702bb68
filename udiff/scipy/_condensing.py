"""A tall least-squares problem as one of n + 1 residuals that takes a solver along the same path.

A solver sees residuals r and their Jacobian J only through |r|, J'r and J'J. Matrix products find
those several times faster than the solvers' own factorisations of J.
"""

import numpy as np

from udiff.boxes import Array, Function, quiet

_TALL = 1000
_WORST_CONDITION = 1e9  # of J'J with unit diagonal; up to here the covariance keeps six digits


def is_tall(residuals: int, parameters: int) -> bool:
    return residuals >= max(_TALL, 4 * parameters)


class Condensed:
    """The functions `residuals` and `jacobian` for a solver. A problem that is not tall passes through."""

    def __init__(self, residuals: Function, jacobian: Function) -> None:
        self._residuals, self._jacobian = _Latest(residuals), _Latest(jacobian)
        self.is_deficient = False  # whether the latest Jacobian has lost rank, to working precision

    def whole(self, x: Array) -> tuple[Array, Array]:
        return self._residuals(x), self._jacobian(x)

    def applies(self, x: Array) -> bool:
        r = self._residuals(x)
        return r.ndim == 1 and r.dtype == float and is_tall(len(r), len(x))

    def residuals(self, x: Array) -> Array:
        r = self._residuals(x)
        return np.append(np.sqrt(_sum_of_squares(r)), np.zeros(len(x))) if self.applies(x) else r

    def jacobian(self, x: Array) -> Array:
        return quiet().run(self._condensed, *self.whole(x)) if self.applies(x) else self._jacobian(x)

    def _condensed(self, r: Array, jacobian: Array) -> Array:
        """The Jacobian in an orthonormal basis whose first vector lies along `r`."""
        small = _by_products(r, jacobian)
        factor = np.linalg.qr(np.vstack([r, jacobian.T]).T if small is None else small, "r")
        self.is_deficient = not np.isfinite(factor).all() or (
            np.linalg.matrix_rank(factor[:, 1:], rtol=len(r) * np.finfo(float).eps) < jacobian.shape[1]
        )
        return np.copysign(1, factor[0, 0]) * factor[:, 1:]


def _sum_of_squares(r: Array) -> float:
    # `r @ r` would wake the threads of BLAS, which on a busy machine costs more than the whole step.
    return np.einsum("i,i", r, r)


def _by_products(r: Array, jacobian: Array) -> Array:
    """A square matrix whose columns have the inner products of `[r, J]`, or None if that loses too much."""
    gram = jacobian.T @ jacobian
    lengths = np.sqrt(gram.diagonal())
    gram = gram / lengths / lengths[:, None]
    if not np.isfinite(gram).all():
        return None
    w, v = np.linalg.eigh(gram)
    if w[0] * _WORST_CONDITION < w[-1]:
        return None
    along = (r @ jacobian / lengths) @ v / np.sqrt(w)
    small = np.zeros((len(w) + 1, len(w) + 1))
    small[:-1, 0], small[-1, 0] = along, np.sqrt(max(_sum_of_squares(r) - along @ along, 0))
    small[:-1, 1:] = np.sqrt(w)[:, None] * v.T * lengths
    return small


class _Latest:
    """A function that remembers its latest result."""

    def __init__(self, func: Function) -> None:
        self._func = func
        self._x: bytes | None = None
        self._result: Array = None

    def __call__(self, x: Array) -> Array:
        if self._x != x.tobytes():
            self._x, self._result = x.tobytes(), np.atleast_1d(self._func(x))
        return self._result
