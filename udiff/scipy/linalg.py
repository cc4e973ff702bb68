"""`scipy.linalg`. One factorisation serves the value and every direction."""

from udiff.scipy._factorisations import cho_factor, cholesky, lu, lu_factor  # noqa: F401
from udiff.scipy._matrix_functions import expm, sqrtm  # noqa: F401
from udiff.scipy._mirror import mirror
from udiff.scipy._systems import cho_solve, lu_solve, solve, solve_banded, solve_triangular  # noqa: F401

__getattr__ = mirror(__name__)
