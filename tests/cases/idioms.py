"""What NumPy offers outside its dispatch: classes, index tricks, iterators and polynomials."""

from tests.cases.point import C, cplx
from tests.harness import needs_numbers


def _iterated(np, x):
    with np.nditer([x.T, C.T[:, :1], None], flags=["multi_index"]) as steps:
        for k, (a, b, out) in enumerate(steps):
            out[...] = a * a * b * (k + steps.multi_index[0])
        return steps.operands[2]


def _scaled_in_place(np, x):
    y = x.copy()
    for element in np.nditer(y, op_flags=["readwrite"]):
        element[...] = element**2
    return y


def _uninitialised(np, x):
    y = np.ndarray((3, 4))
    y[:] = x**2
    return y


def _resized(np, x):
    y = x**2
    y.resize((2, 7), refcheck=False)
    return y


def _written_through_strides(np, x):
    y = x**2
    np.lib.stride_tricks.as_strided(y, (3,), (sum(y.strides),))[:] *= x[0, :3]
    return y


def _on_a_grid(np, x):
    grid = np.mgrid[0:1:3j, 0:1:4j]
    grid[0] += x
    return grid**2


def _series(kind):
    def case(np, x):
        p = getattr(np.polynomial, kind)(x[0], domain=[0, 2])
        return [p(x[1]), (p * p + x[2, 0] * p).deriv()(C[0]), p.integ(k=[x[2, 1]])(0.3), (p / x[2, 2]).coef]

    return needs_numbers(case)


def _family(name, prefix):
    def case(np, x):
        def f(suffix):
            return getattr(getattr(np.polynomial, name), prefix + suffix)

        return [
            *(f("val")(x[1], x[0]), f("val2d")(x[0], x[1], x), f("grid2d")(x[0], C[1], x), f("vander")(x[0], 3)),
            *(f("add")(x[0], C[0, :2]), f("mul")(x[0], x[1]), *f("div")(x[0], x[1, :2] + 1), f("pow")(x[0], 2)),
            *(f("der")(x), f("int")(x[0], 2), f("fromroots")(x[0]), f("fit")(x.ravel(), x.ravel() ** 3, 2)),
        ]

    return needs_numbers(case)


CASES = {
    "float64": lambda np, x: [np.float64(x[0, 0]) ** 2, np.float64(x), np.double([x[1, 1], 2.0])],
    "complex128": lambda np, x: np.complex128(x[0, 0]) ** 1j + np.complex128(x[0, 1], x[0, 2]),
    "sctypeDict": lambda np, x: np.sctypeDict["float64"](x[0, 0]) ** 2,
    "int32": lambda np, x: np.int32(7 * x) * x + np.intp(7 * x[0, 0]),
    "ndarray()": _uninitialised,
    "r_": lambda np, x: [np.r_[x[0], 0, x[1, 1], [1, x[2, 2]]], np.r_["0,2", x[0], C[0]], np.r_[0 : x[0, 0] : 4j]],
    "c_": lambda np, x: np.c_[x[:, 0], np.ones(3), x**2],
    "mgrid": _on_a_grid,
    "ogrid": lambda np, x: np.ogrid[0 : x[0, 0] : 3j, x[0, 1] : 2 : 4j],
    "vectorize": lambda np, x: np.vectorize(lambda a, b: a * b if a > 0.5 else np.sin(a))(x, C[0]),
    "vectorize, closure": lambda np, x: np.vectorize(lambda a: (a * x[0, 0] ** 2, a), otypes=[float, float])(C),
    "vectorize, signature": lambda np, x: np.vectorize(lambda a, k: a @ a * k, signature="(n)->()", excluded={1})(x, 2),
    "frompyfunc": lambda np, x: np.frompyfunc(lambda a, b: a**b, 2, 1)(x, 3).astype(float),
    "poly1d": lambda np, x: [np.poly1d(x[0])(x[1]), np.poly1d([x[0, 0], 1, 2])(2.0), np.poly1d(C[0])(x)],
    "poly1d arithmetic": needs_numbers(
        lambda np, x: (np.poly1d(x[0]) ** 2 / x[1, 0] - x[1, 1] * np.poly1d(x[2]).integ()).deriv().c
    ),
    "poly1d in functions": lambda np, x: [np.polyval(np.poly1d(x[0]), 2.0), np.polyder(np.poly1d(x[1]))(C)],
    "emath": lambda np, x: np.emath.sqrt(x - 2) + np.lib.scimath.log(x),
    "broadcast": lambda np, x: np.array([a * b for a, b in np.broadcast(x, x[0])]).reshape(np.broadcast(x, 1).shape),
    "ndenumerate": lambda np, x: sum(i * j * a**2 for (i, j), a in np.ndenumerate(x)),
    "nditer": needs_numbers(_iterated),
    "nditer, writing": needs_numbers(_scaled_in_place),
    "as_strided": needs_numbers(lambda np, x: np.lib.stride_tricks.as_strided(x.T, (5, 3), (16, 8)) ** 2),
    "as_strided, writing": needs_numbers(_written_through_strides),
    ".resize": _resized,
    ".view": lambda np, x: [x.view(complex) ** 2, cplx(x).view(float) ** 2, x.view(np.ndarray)],
    ".base": lambda np, x: (x**2)[1:].base,
    ".flat as an array": lambda np, x: [np.sum(x.flat), np.asarray(x.flat) ** 2, x.ravel()[x.flat > 0.5]],
    **{kind: _series(kind) for kind in ("Polynomial", "Chebyshev", "Hermite")},
    "polynomial": _family("polynomial", "poly"),
    "chebyshev": _family("chebyshev", "cheb"),
    "legendre": _family("legendre", "leg"),
}
