"""Linear systems and determinants."""

from __future__ import annotations

from typing import Any

import numpy as np

from udiff.boxes import Array, is_complex
from udiff.rules.inverses import inverse_or_nan, log_determinant, solution
from udiff.rules.kinds import formula
from udiff.tangents import Tangent, linear_step, reorderable
from udiff.tangents.copies import held


def solved(solve: Any, rhs: Tangent) -> Tangent:
    """`solve(matrix of right-hand sides)` for every direction at once, so it factorises once."""

    def all_directions(data: Array) -> Array:
        side_by_side = data.transpose((*range(1, data.ndim), 0))
        solution = solve(side_by_side.reshape((*side_by_side.shape[:-2], data.shape[-1] * len(data))))
        return solution.reshape((*solution.shape[:-1], data.shape[-1], len(data))).transpose(
            (-1, *range(solution.ndim))
        )

    return rhs.linear(all_directions)


@formula(np.linalg.solve, solution, computes_value=True)
def _solve(a: Array, b: Array, *, da: Tangent, db: Tangent) -> tuple[Array, Tangent]:
    x = solution(a, b)
    columns, db = (x[..., None], db[:, None]) if b.ndim == 1 else (x, db)
    rhs = reorderable(db if da.is_zero else db - reorderable(da, x) @ columns, x).broadcast_to(columns.shape)
    kept = held(a) if rhs.is_reorderable and da.is_zero else a
    change = linear_step(
        rhs,
        lambda rhs: solved(lambda rhs: solution(kept, rhs), rhs),
        lambda weights: solution(kept.swapaxes(-1, -2), weights),
        columns,
    )
    return x, change.reshape(x.shape)


@formula(np.linalg.inv, inverse_or_nan)
def _inv(inverse: Array, a: Array, *, da: Tangent) -> Tangent:
    return -(inverse @ reorderable(da, inverse) @ inverse)


@formula(np.linalg.slogdet, log_determinant, computes_value=True)
def _slogdet(a: Array, *, da: Tangent) -> tuple[Any, tuple[Tangent | None, Tangent]]:
    ans = log_determinant(a)
    trace = da.scale(inverse_or_nan(a.swapaxes(-1, -2)), a.shape).sum((-2, -1))
    return ans, (trace.imag * (1j * ans.sign), trace.real) if is_complex(a) else (None, trace)
