"""With plain values each twin is SciPy's own function, which is then the reference."""

import numpy
import scipy.sparse

from tests.cases.point import GRID, MASK, C, cplx, cube, spd, square
from tests.harness import needs_numbers
from udiff.scipy import fft, integrate, linalg, special
from udiff.scipy.sparse.linalg import spsolve
from udiff.scipy.spatial import distance

SHUFFLE = [2, 0, 1]  # makes LU pivot
METRICS = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation"]


def stack(np, matrix, x):
    return np.stack([matrix(x), matrix(x[::-1] ** 2)])


def hermitian(x):
    return cplx(x) @ cplx(x).conj().T + 3 * numpy.eye(3)


def bands(x, main):
    return x + 4.0 * (numpy.arange(len(x)) == main)[:, None]


def doubled_corner(a):
    a[0, -1] *= 2
    return a


def knots(np, x):
    return np.cumsum(x[::-1], axis=-1)


CASES = {
    "solve": lambda np, x: linalg.solve(square(x)[SHUFFLE], x[:, 3], overwrite_a=True, overwrite_b=True),
    "solve, transposed": lambda np, x: linalg.solve(square(x), x, transposed=True),
    "solve, constant matrix": lambda np, x: linalg.solve(square(C), cplx(x)),
    "solve, by a number": lambda np, x: linalg.solve(x[0, 0], x[1]),
    "solve, positive": lambda np, x: linalg.solve(
        square(cplx(x)) - 1j * np.diag(cplx(x).imag.diagonal()), x, assume_a="pos"
    ),
    "solve, structures": lambda np, x: [
        linalg.solve(square(x), x[:, 3], lower=True, assume_a=kind)
        for kind in ("sym", "her", "pos", "diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular")
    ],
    "solve_triangular": lambda np, x: [
        linalg.solve_triangular(square(x), x[:, 3]),
        linalg.solve_triangular(square(x), x, "T", lower=True, unit_diagonal=True),
        linalg.solve_triangular(square(cplx(x)), x, 2),
    ],
    "solve_banded": lambda np, x: [
        linalg.solve_banded((1, 1), bands(x, 1), x[0] ** 2),
        linalg.solve_banded((2, 0), bands(x, 0), x.T),
        linalg.solve_banded((2, 1), bands(x.T, 1), cplx(x)[:, 0]),
    ],
    "cholesky": lambda np, x: [linalg.cholesky(square(x)), linalg.cholesky(hermitian(x), lower=True)],
    "cho_factor": lambda np, x: linalg.cho_factor(square(x), lower=True)[0],
    "cho_solve": lambda np, x: [
        linalg.cho_solve(linalg.cho_factor(spd(x)), x[:, 3]),
        linalg.cho_solve(linalg.cho_factor(hermitian(x), lower=True), x),
        linalg.cho_solve((linalg.cholesky(square(x)) + numpy.eye(3), False), x[:, 3]),
        linalg.cho_solve((linalg.cho_factor(square(x))[0], True), x[:, 3]),
        linalg.cho_solve((doubled_corner(linalg.cholesky(square(x))), False), x[:, 3]),
    ],
    "lu": lambda np, x: [*linalg.lu(x), *linalg.lu(x.T, permute_l=True), *linalg.lu(square(cplx(x)), p_indices=True)],
    "lu_factor": lambda np, x: [*linalg.lu_factor(x), *linalg.lu_factor(x.T)],
    "lu_solve": lambda np, x: [
        linalg.lu_solve(linalg.lu_factor(square(cplx(x))[SHUFFLE]), x[:, 3], trans) for trans in range(3)
    ],
    "lu_solve, with any factors": lambda np, x: [
        linalg.lu_solve((square(cplx(x)), numpy.array([2, 2, 2])), x, trans) for trans in range(3)
    ],
    "expm": lambda np, x: [linalg.expm(square(cplx(x)) * 1j), linalg.expm(np.stack([x[:, :3], -3 * square(x)]))],
    "sqrtm": lambda np, x: [linalg.sqrtm(square(x)), linalg.sqrtm(square(cplx(x)))],
    "sqrtm, complex eigenvalues": lambda np, x: linalg.sqrtm(x[:2, :2] + numpy.array([[1, 3], [-3, 1]])),
    "spsolve": lambda np, x: [spsolve(scipy.sparse.csr_array(square(C * MASK)), b) for b in (x[:, 0] ** 2, cplx(x))],
    "logsumexp": lambda np, x: [
        special.logsumexp(x),
        special.logsumexp(cube(x), (2, 0), keepdims=True),
        special.logsumexp([x[0, 0], x[1, 1], 0.3]),
        special.logsumexp(x[0], axis=1, b=x * MASK),
        *special.logsumexp(x, axis=0, b=C - 2 * x - 1, return_sign=True),
        *special.logsumexp(cplx(x), axis=0, return_sign=True),
    ],
    "softmax": lambda np, x: [special.softmax(x), special.softmax(cube(x), 0), special.log_softmax(x, axis=-1)],
    "cdist": lambda np, x: [distance.cdist(x, C[:2] * x[1:], metric) for metric in METRICS],
    "cdist, weighted": lambda np, x: [distance.cdist(x[:2], C.tolist(), metric, w=x[2]) for metric in METRICS],
    "cdist, to itself": lambda np, x: [distance.cdist(x, x, metric) for metric in METRICS],
    "pdist": lambda np, x: [distance.pdist(x, "Cosine"), distance.pdist(x, "minkowski", p=3, w=[1, 0, 2, 3])],
    "squareform": lambda np, x: [distance.squareform(distance.pdist(x)), distance.squareform(x[:, :3], checks=False)],
    "fft": lambda np, x: fft.fftshift(fft.dst(x**2, 3), axes=1),
    "trapezoid": lambda np, x: [
        integrate.trapezoid(x, knots(np, x)),
        integrate.trapezoid(x, dx=x[0, 0], axis=0),
        integrate.cumulative_trapezoid(x.T, knots(np, x[0]), axis=0, initial=0),
    ],
    "simpson": lambda np, x: [
        integrate.simpson(x, knots(np, x)),
        integrate.simpson(x**2, GRID[:3], axis=0),
        integrate.simpson(x.ravel(), dx=x[0, 0]),
        integrate.simpson(x[:2], axis=0),
        integrate.cumulative_simpson(x, x=knots(np, x[0]), initial=x[:, :1]),
        integrate.cumulative_simpson(x, dx=x[:1], axis=0),
    ],
    "romb": lambda np, x: [integrate.romb(x.ravel()[:9] ** 2, x[2, 3]), integrate.romb(x, axis=0)],
    "fixed_quad": lambda np, x: integrate.fixed_quad(lambda t, p: np.sin(p * t), x[0, 0], x[1, 1], (x[2, 2],))[0],
}
if numpy.lib.NumpyVersion(scipy.__version__) >= "1.16.0":  # earlier versions take no stacks
    CASES["solve, stacked"] = lambda np, x: linalg.solve(stack(np, square, x), x[:, 3])
    CASES["sqrtm, stacked"] = lambda np, x: linalg.sqrtm(stack(np, square, x))
CASES = {name: needs_numbers(case) for name, case in CASES.items()}
