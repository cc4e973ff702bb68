import numpy

from tests.cases.point import C, X, cplx, cube, spd, square

_rng = numpy.random.default_rng(5)
BASE = _rng.normal(size=(7, 7))
MIX = _rng.normal(size=(7, 7, 12)) / 8


def real(x, m, n):
    """A generic matrix of any shape."""
    return BASE[:m, :n] + MIX[:m, :n] @ x.reshape(12)


def complex_(x, m, n):
    return real(x, m, n) + 1j * real(x[::-1] ** 2, n, m).T


def stack(np, x, m, n):
    return np.stack([real(x, m, n), real(x**2, n, m).T])


def rank_two(x):
    return real(x, 4, 2) @ real(x**2, 2, 3)


def of_each(name, shapes, *args, **kwargs):
    """A case for a real matrix, a complex one and a stack, in each shape."""

    def case(make, m, n):
        return lambda np, x: getattr(np.linalg, name)(make(np, x, m, n), *args, **kwargs)

    kinds = {"real": lambda np, *a: real(*a), "complex": lambda np, *a: complex_(*a), "stack": stack}
    return {f"{name} {args} {kwargs} {kind} {s}": case(make, *s) for kind, make in kinds.items() for s in shapes}


SQUARE = [(3, 3)]
CASES = {
    **of_each("det", [(2, 2), (3, 3), (4, 4)]),
    **of_each("eig", SQUARE),
    **of_each("eigh", SQUARE),
    **of_each("eigh", SQUARE, "U"),
    **of_each("pinv", [(4, 2)]),
    **of_each("qr", [(3, 2), (2, 3)]),
    **of_each("qr", [(4, 2)], "complete"),
    **of_each("qr", [(3, 2)], mode="raw"),
    **of_each("svd", [(3, 3), (2, 4)]),
    **of_each("svd", [(3, 2)], full_matrices=False),
    **of_each("svd", SQUARE, hermitian=True),
    "svd with spare columns": lambda np, x: np.linalg.svd(real(x, 7, 5))[0][:, 5:],
    "svd with one spare row": lambda np, x: np.linalg.svd(real(x, 3, 4)),
    "svd values": lambda np, x: [np.linalg.svd(spd(x), compute_uv=False, hermitian=h) for h in (False, True)],
    "svdvals": lambda np, x: np.linalg.svdvals(cplx(cube(x))),
    "qr r": lambda np, x: np.linalg.qr(x, mode="r"),
    "qr raw wide": lambda np, x: np.linalg.qr(real(x, 2, 3), mode="raw"),
    "cholesky": lambda np, x: np.linalg.cholesky(square(x)),
    "cholesky upper complex": lambda np, x: np.linalg.cholesky(square(cplx(x)), upper=True),
    "cholesky stack": lambda np, x: np.linalg.cholesky(np.stack([spd(x), square(x)])),
    "cond": lambda np, x: [np.linalg.cond(square(x), p) for p in (None, -2, 1, "fro", numpy.inf)],
    "det singular": lambda np, x: np.linalg.det(x[:, :3] - X[:, :3] * [0, 0, 1]),
    "det of nullity two": lambda np, x: np.linalg.det(real(x, 4, 4) - real(X, 4, 4) * [0, 0, 1, 1]),
    "det of one entry": lambda np, x: np.linalg.det(x[..., None, None]),
    "eig with a complex pair": lambda np, x: np.linalg.eig(x[:, :3] + 2 * numpy.cross(numpy.eye(3), [1, 2, 3])),
    "eigh beside a repeated value": lambda np, x: (
        np.linalg.eigh(numpy.diag([1, 1, 3]) + (x - X)[:, :3])[1][:, -1] ** 2 + spd(x)[0]
    ),
    "eigvals": lambda np, x: np.linalg.eigvals(stack(np, x, 4, 4)),
    "eigvalsh": lambda np, x: np.linalg.eigvalsh(square(cplx(x)), UPLO="U"),
    "lstsq": lambda np, x: [np.linalg.lstsq(real(x, 5, 2), real(x, 6, 5)[5])[i] for i in (0, 1, 3)],
    "lstsq wide complex": lambda np, x: np.linalg.lstsq(complex_(x, 2, 3), x[:2])[0],
    "lstsq constant matrix": lambda np, x: np.linalg.lstsq(C.T, cplx(x).T, rcond=-1)[:2],
    "lstsq deficient": lambda np, x: np.linalg.lstsq(rank_two(x), x[0], rcond=1e-9)[0],
    "lstsq truncated": lambda np, x: np.linalg.lstsq(square(x) @ x, x[:, 0], rcond=0.1)[0],
    "pinv wide": lambda np, x: np.linalg.pinv(x + numpy.eye(3, 4)),
    "pinv deficient": lambda np, x: np.linalg.pinv(rank_two(x)),
    "pinv hermitian": lambda np, x: np.linalg.pinv(square(cplx(x)), hermitian=True),
    "pinv truncated": lambda np, x: np.linalg.pinv(square(cplx(x)), rtol=0.45),
    "norm": lambda np, x: [np.linalg.norm(x), np.linalg.norm(cplx(cube(x)), keepdims=True), np.linalg.norm(x[0, 0])],
    "norms of vectors": lambda np, x: [
        np.linalg.norm(z, p, axis=1)
        for z in (x - 0.5, cplx(x))
        for p in (None, 0, 1, 2, 3, 0.5, -1.5, numpy.inf, -numpy.inf)
    ],
    "norms of matrices": lambda np, x: [
        np.linalg.norm(cube(x), p, axis=(2, 1), keepdims=True)
        for p in (None, "fro", "nuc", 1, -1, 2, -2, numpy.inf, -numpy.inf)
    ],
    "matrix_norm": lambda np, x: np.linalg.matrix_norm(cplx(x), ord="nuc"),
    "vector_norm": lambda np, x: np.linalg.vector_norm(cube(x), ord=3, axis=(0, 2), keepdims=True),
    "matrix_power": lambda np, x: [np.linalg.matrix_power(square(x) / 4, n) for n in (-2, 1, 3, 5)],
    "matrix_power 0": lambda np, x: np.linalg.matrix_power(square(x), 0) * x[0, 0],
    "multi_dot": lambda np, x: [np.linalg.multi_dot([x, x.T, x]), np.linalg.multi_dot([x[0], C.T, x, x.T, x[:, 0]])],
    "tensorinv": lambda np, x: np.linalg.tensorinv(square(x)[:, None]),
    "tensorsolve": lambda np, x: np.linalg.tensorsolve(real(x, 4, 4).reshape(2, 4, 2), x[0], axes=(0, 2)),
    "aliases": lambda np, x: [
        np.linalg.cross(x[:, :2], x[:, 2:], axis=0),
        np.linalg.matmul(x.T, x),
        np.linalg.outer(x[0], x[1]),
        np.linalg.tensordot(x, x.T, axes=1),
        np.linalg.trace(cube(x), offset=-1),
    ],
}
