"""The factors of a constant matrix that must not be singular."""

import functools
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import splu

from udiff.boxes import Array, is_complex
from udiff.scipy._systems import System, substituted


class Regular:
    """A dense or sparse matrix, factorised. It raises LinAlgError if it is singular to working precision."""

    def __init__(self, matrix: Any, **options: Any) -> None:
        is_sparse, n = scipy.sparse.issparse(matrix), matrix.shape[0]
        if not np.isfinite(matrix.data if is_sparse else matrix).all():
            raise np.linalg.LinAlgError("The matrix holds an inf or a NaN.")
        # Rows and columns are scaled first, so that their units do not count as ill conditioning.
        self.row_scales = _scales(matrix, axis=1)
        matrix = matrix * self.row_scales[:, None]
        self.column_scales = _scales(matrix, axis=0)
        matrix = matrix * self.column_scales
        self.is_complex = is_complex(matrix)
        if is_sparse:
            try:
                factors = splu(matrix.tocsc(), **options)
            except RuntimeError as error:
                raise np.linalg.LinAlgError("The matrix is singular.") from error
            pivots, self._scaled_solve = factors.U.diagonal(), factors.solve
        else:
            lu, swaps, _ = scipy.linalg.get_lapack_funcs("getrf", (matrix,))(matrix)
            pivots = lu.diagonal()
            self._scaled_solve = lambda b, trans: scipy.linalg.lu_solve((lu, swaps), b, "NT".index(trans), False, False)
        if np.abs(pivots).min() <= n * np.finfo(float).eps:
            raise np.linalg.LinAlgError("The matrix is singular.")

    def solve(self, b: Array) -> Array:
        """The solution for one right-hand side or a matrix of them, which may carry derivatives."""
        plain, transposed = (functools.partial(self._substitute, trans) for trans in "NT")
        return substituted(0.0, b, System(plain, NotImplemented, transposed), False)

    def _substitute(self, trans: str, b: Array, check_finite: bool) -> Array:
        if is_complex(b) and not self.is_complex:
            return self._substitute(trans, b.real, check_finite) + 1j * self._substitute(trans, b.imag, check_finite)
        first, last = (self.row_scales, self.column_scales)[:: 1 if trans == "N" else -1]
        return (self._scaled_solve((b.T * first).T, trans).T * last).T


def _scales(matrix: Any, axis: int) -> Array:
    """Powers of two, which round nothing, that bring the largest entry along `axis` near 1."""
    largest = abs(matrix).max(axis=axis)
    largest = largest.toarray().ravel() if scipy.sparse.issparse(largest) else largest
    return np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000, 1000))
