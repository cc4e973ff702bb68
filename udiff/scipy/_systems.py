"""Linear systems. A x = b gives A dx = db - dA x, which the factors of A solve again."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from udiff.boxes import Array, Function, as_array, is_moving, value_of
from udiff.doors.custom import primitive
from udiff.rules.kinds import formula
from udiff.rules.linalg import solved
from udiff.rules.matrices import adjoint, conjugate, identity
from udiff.scipy._mirror import twin
from udiff.tangents import Tangent, linear_step, reorderable
from udiff.tangents.copies import held
from udiff.tangents.postponed import Postponed


class System(NamedTuple):
    """One way to store a matrix A in an array `a`."""

    substitute: Function  # (*factors, b, check_finite=) gives x
    change: Function  # (a, da, x, *factors) gives dA x
    transposed: Function | None = None  # as `substitute`, for the transpose of A


def _oriented_system(substitute: Function, trans: Any, change: Function) -> System:
    """For a `substitute` that takes LAPACK's `trans` first."""
    plain = functools.partial(substitute, 0)
    transposed = functools.partial(substitute, 1) if trans in (0, "N") else plain
    return System(
        functools.partial(substitute, trans), change, transposed if trans not in (2, "C") else _conjugated(plain)
    )


def _hermitian_system(lower: bool, change: Function) -> System:
    def substitute(c: Array, b: Array, check_finite: bool) -> Array:
        return scipy.linalg.cho_solve((c, lower), b, check_finite=check_finite)

    return System(substitute, change, _conjugated(substitute))


def _conjugated(substitute: Function) -> Function:
    return lambda *args, check_finite: conjugate(substitute(*args[:-1], conjugate(args[-1]), check_finite=check_finite))


class OfFactors(Postponed):
    """The tangent of a factorisation. A solve needs only that of the factors' product, which is at hand."""

    __slots__ = ("factors", "kind", "of_product")

    def __init__(self, compute: Function, factors: Array, kind: str, of_product: Tangent) -> None:
        super().__init__(compute, of_product.shape)
        self.factors, self.kind, self.of_product = factors, kind, of_product

    def describes(self, factors: Array, kind: str) -> bool:
        return factors is self.factors and kind == self.kind


@primitive
def substituted(a: Array, b: Array, system: System, check_finite: bool, *factors: Any) -> Array:
    """The solution, from the factors alone: `a` is there to bring its derivative."""
    return system.substitute(*factors, b, check_finite=check_finite)


@formula(substituted)
def _substituted(
    x: Array, a: Array, b: Array, system: System, check_finite: bool, *factors: Any, da: Tangent, db: Tangent
) -> Tangent | None:
    if not x.size:
        return None
    columns, rhs = (x[..., None], db[:, None]) if b.ndim == 1 else (x, db)
    rhs = rhs.broadcast_to(columns.shape) if da.is_zero else rhs - system.change(a, da, columns, *factors)
    if system.transposed is None or is_moving(a):  # the transposed system has no rule for its matrix
        rhs = rhs.performed()
    elif (rhs := reorderable(rhs, x)).is_reorderable:
        factors = tuple(map(held, factors))

    def push(rhs: Tangent) -> Tangent:
        return solved(lambda rhs: substituted(a, rhs, system, False, *factors), rhs)

    def pull(weights: Array) -> Array:
        assert system.transposed is not None
        return substituted(0.0, weights, System(system.transposed, NotImplemented), False, *factors)

    return (linear_step(rhs, push, pull, columns) if rhs.is_reorderable else push(rhs)).reshape(x.shape)


def _product(a: Array, da: Tangent, x: Array, *factors: Any) -> Tangent:
    return da @ x


def _oriented(a: Any, trans: Any) -> Any:
    """An array or a tangent as LAPACK's `trans` would have it."""
    return a if trans in (0, "N") else a.swapaxes(-1, -2) if trans in (1, "T") else adjoint(a)


def triangle(n: int, lower: bool, strict: bool = False) -> Array:
    below = np.tri(n, k=-int(strict), dtype=bool)
    return below if lower else below.T


@twin(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    def change(a: Array, da: Tangent, x: Array, *factors: Any) -> Tangent:
        return _oriented(da.keep(triangle(a.shape[-1], lower, unit_diagonal)), trans) @ x

    def substitute(trans: Any, a: Array, b: Array, check_finite: bool) -> Array:
        return scipy.linalg.solve_triangular(a, b, trans, lower, unit_diagonal, check_finite=check_finite)

    a = as_array(a)
    return substituted(a, as_array(b), _oriented_system(substitute, trans, change), check_finite, value_of(a))


@twin(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    c, lower = as_array(c_and_lower[0]), bool(np.all(c_and_lower[1]))

    def change(c: Array, dc: Tangent, x: Array, *factors: Any) -> Tangent:
        if isinstance(dc, OfFactors) and dc.describes(c, "lower" if lower else "upper"):
            return dc.of_product @ x
        read = triangle(c.shape[-1], lower)
        left, dleft = (_oriented(item, "N" if lower else "C") for item in (np.where(read, c, 0), dc.keep(read)))
        return dleft @ (adjoint(left) @ x) + left @ (adjoint(dleft) @ x)

    return substituted(c, as_array(b), _hermitian_system(lower, change), check_finite, value_of(c))


def _by_lu(trans: int, lu: Array, pivots: Array, b: Array, check_finite: bool) -> Array:
    return scipy.linalg.lu_solve((lu, pivots), b, trans, check_finite=check_finite)


@primitive
def permutation(pivots: Array, rows: int) -> Array:
    """The P of A = P L U, from LAPACK's list of row swaps."""
    pivots = np.asarray(pivots)
    order = np.broadcast_to(np.arange(rows), (*pivots.shape[:-1], rows)).copy()
    for at in np.ndindex(pivots.shape[:-1]):
        row = order[at].tolist()
        for i, j in enumerate(pivots[at].tolist()):
            row[i], row[j] = row[j], row[i]
        order[at] = row
    return (np.arange(rows)[:, None] == order[..., None, :]).astype(float)


def unpacked(lu: Array) -> tuple[Array, Array]:
    """L and U from the array that holds both."""
    k = min(lu.shape[-2:])
    return np.tril(lu[..., :k], -1) + np.eye(lu.shape[-2], k), np.triu(lu[..., :k, :])


@twin(scipy.linalg.lu_solve)
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    def change(lu: Array, dlu: Tangent, x: Array, _: Array, pivots: Array) -> Tangent:
        p, upper = _oriented(permutation(pivots, lu.shape[-1]), trans), triangle(lu.shape[-1], lower=False)
        if isinstance(dlu, OfFactors) and dlu.describes(lu, "lu"):
            return _oriented(dlu.of_product, trans) @ (p @ x) if trans else p @ (dlu.of_product @ x)
        low, up, dlow, dup = (_oriented(item, trans) for item in (*unpacked(lu), dlu.keep(~upper), dlu.keep(upper)))
        if trans:
            return dup @ (low @ (p @ x)) + up @ (dlow @ (p @ x))
        return p @ (dlow @ (up @ x) + low @ (dup @ x))

    lu, pivots = map(as_array, lu_and_piv)
    system = _oriented_system(_by_lu, trans, change)
    return substituted(lu, as_array(b), system, check_finite, value_of(lu), value_of(pivots))


_BANDS = {"diagonal": (0, 0), "tridiagonal": (1, 1), "upper triangular": (0, np.inf), "lower triangular": (np.inf, 0)}
_POSITIVE = ("pos", "positive definite")


@twin(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = np.atleast_2d(as_array(a)), np.atleast_1d(as_array(b))
    own = functools.partial(scipy.linalg.solve, lower=lower, assume_a=assume_a, transposed=transposed)
    n = a.shape[-1]
    if a.shape == (1, 1) and b.shape[-2:][0] != 1:  # SciPy takes this for a number
        return solve(a, b.reshape((1, -1)), check_finite=check_finite, assume_a=assume_a).reshape(b.shape)
    is_system = a.shape[-2] == n == b.shape[-2:][0] and a.size and b.size
    is_dense = assume_a in (None, "gen", "general", "sym", "symmetric", "her", "hermitian", *_POSITIVE)
    if not (is_system and is_dense) or (transposed and "c" in (a.dtype.kind, b.dtype.kind)):
        # SciPy refuses these, or has next to nothing to factorise.
        below, above = _BANDS.get(assume_a or "", (n, n))
        offsets = np.arange(n) - np.arange(n)[:, None]
        read = (-below <= offsets) & (offsets <= above)
        system = System(own, lambda a, da, x, _: _oriented(da.keep(read), int(transposed)) @ x)
        return substituted(a, b, system, check_finite, value_of(a))
    whole = _oriented(a, int(transposed)) if assume_a in (None, "gen", "general") else _mirrored(a, lower, assume_a)
    is_positive = assume_a in _POSITIVE
    complain = functools.partial(own, check_finite=check_finite)
    factors = _dense_factors(value_of(whole), is_positive, complain, value_of(a), value_of(b))
    system = _hermitian_system(False, _product) if is_positive else _oriented_system(_by_lu, 0, _product)
    return substituted(whole, b, system, False, *factors)


def _mirrored(a: Array, lower: bool, assume_a: str | None) -> Array:
    """The symmetric or Hermitian matrix that one triangle stands for."""
    read = triangle(a.shape[-1], lower, strict=True)
    if assume_a in ("sym", "symmetric"):
        return np.where(read, a, a.swapaxes(-1, -2))
    return np.where(read, a, np.where(identity(a.shape[-1]), np.real(a), adjoint(a)))


@primitive
def _dense_factors(whole: Array, is_positive: bool, complain: Function, a: Array, b: Array) -> tuple[Array, ...]:
    """The factors of `whole`. Where anything is amiss, SciPy's own solver gives its error or warning."""
    names = ("potrf", "pocon") if is_positive else ("getrf", "gecon")
    factorise, condition = scipy.linalg.get_lapack_funcs(names, (whole, b))
    is_sound = np.isfinite(a).all() and np.isfinite(b).all()
    found = []
    for matrix in whole.reshape((-1, *whole.shape[-2:])):
        *factors, info = factorise(matrix)
        found.append(factors)
        if is_sound:
            reciprocal = 0 if info else condition(factors[0], np.abs(matrix).sum(axis=0).max())[0]
            is_sound = reciprocal >= np.finfo(factorise.dtype).eps
    if not is_sound:
        complain(a, b)
    if whole.ndim == 2:
        return tuple(found[0])
    return tuple(np.reshape(part, whole.shape[:-2] + part[0].shape) for part in zip(*found, strict=True))


@twin(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    (below, above), ab, b = map(int, l_and_u), as_array(ab), as_array(b)

    def change(ab: Array, dab: Tangent, x: Array, *factors: Any) -> Tangent:
        n, bands = ab.shape[-1], np.arange(below + above + 1)[:, None]
        columns = np.arange(n) + above - bands  # of each row's entry in each band
        is_inside, columns = (columns >= 0) & (columns < n), columns.clip(0, n - 1)
        return (dab[..., bands, columns].keep(is_inside)[..., None] * x[..., columns, :]).sum(-3)

    def substitute(trans: int, lu: Array, pivots: Array, b: Array, check_finite: bool) -> Array:
        return scipy.linalg.get_lapack_funcs("gbtrs", (lu, b))(lu, below, above, b, pivots, trans=trans)[0]

    def transposed(ab: Array, b: Array, check_finite: bool) -> Array:
        bands = [np.roll(band, below - k) for k, band in enumerate(ab[::-1])]
        return scipy.linalg.solve_banded((above, below), np.array(bands), b, check_finite=check_finite)

    is_one_system = ab.ndim == 2 and b.ndim in (1, 2) and b.size and ab.shape == (below + above + 1, len(b))
    if not is_one_system or max(below, above) <= 1:  # a tridiagonal solver keeps no factors, and needs none
        own = functools.partial(scipy.linalg.solve_banded, (below, above))
        return substituted(
            ab, b, System(own, change, transposed if is_one_system else None), check_finite, value_of(ab)
        )
    factors = _banded_factors(below, above, value_of(ab), value_of(b), check_finite)
    return substituted(ab, b, _oriented_system(substitute, 0, change), False, *factors)


@primitive
def _banded_factors(below: int, above: int, ab: Array, b: Array, check_finite: bool) -> tuple[Array, Array]:
    factorise = scipy.linalg.get_lapack_funcs("gbtrf", (ab, b))
    lu, pivots, info = factorise(np.pad(ab, ((below, 0), (0, 0))), below, above)
    if info or not (np.isfinite(ab).all() and np.isfinite(b).all()):
        scipy.linalg.solve_banded((below, above), ab, b, check_finite=check_finite)  # raises its own error
    return lu, pivots
