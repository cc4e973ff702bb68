"""`scipy.sparse.linalg`."""

from typing import Any

import numpy as np
import scipy.sparse.linalg

from udiff.boxes import Array, as_array, find_box, is_moving
from udiff.doors.custom import primitive
from udiff.errors import NoRuleError
from udiff.scipy._mirror import mirror, twin
from udiff.scipy._regular import Regular

__getattr__ = mirror(__name__)

_spsolve = primitive(scipy.sparse.linalg.spsolve)


@twin(scipy.sparse.linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    """With a derivative in `b`. One factorisation serves the value and every direction."""
    if find_box((A,)) is not None and is_moving(as_array(A)):
        raise NoRuleError(
            "spsolve has no derivative in its matrix. Use udiff.scipy.linalg.solve or solve_banded, "
            "or write the system as a residual for udiff.scipy.optimize.root."
        )
    if find_box((b,)) is None or not is_moving(b := as_array(b)):
        return _spsolve(A, b, permc_spec, use_umfpack)
    matrix = scipy.sparse.csc_array(A)
    if b.ndim not in (1, 2) or matrix.shape != (len(b), len(b)):
        raise ValueError(f"spsolve needs a square matrix and as many rows in b, not {matrix.shape} and {b.shape}.")
    x = Regular(matrix, permc_spec=permc_spec).solve(b).astype(np.result_type(matrix.dtype, b.dtype, np.float32))
    return x[:, 0] if b.shape[1:] == (1,) else x
