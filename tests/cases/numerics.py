import numpy
from numpy.polynomial.polynomial import polygrid2d, polyval2d
from numpy.testing.overrides import get_overridable_numpy_array_functions

from tests.cases.point import GRID, HOLES, INDEX, MASK, C, X, cplx, cube, mutated, square
from tests.harness import needs_numbers

MODES = ("full", "same", "valid")
GAPS = numpy.array([0, numpy.nan, numpy.inf, -numpy.inf])


def slid(func, x):
    flat = x.reshape(-1)
    return [func(flat[:m], flat[-n:], mode) for mode in MODES for m, n in ((5, 2), (2, 5), (3, 4), (4, 4))]


def fill_ends(x):
    def fill(vector, widths, axis, options):
        vector[: widths[0]] = x[0, 0] * vector[widths[0]]

    return fill


CASES = {
    "apply_along_axis": lambda np, x: [
        np.apply_along_axis(lambda r: r * r[0], 1, x),
        np.apply_along_axis(np.outer, 0, C, x[0, :2]),
        np.apply_along_axis(lambda r: r @ x[0], 1, C),
    ],
    "apply_over_axes": lambda np, x: [
        np.apply_over_axes(np.sum, cube(x), (0, 2)),
        np.apply_over_axes(lambda a, axis: np.sum(a * x, axis), C, 1),
    ],
    "asarray_chkfinite": lambda np, x: np.asarray_chkfinite([x[0], x[1]]),
    "choose": lambda np, x: [np.choose(INDEX, [x[0], 2.0, x[:, :1]]), np.choose(INDEX + 2, x, mode="wrap")],
    "clip of an ndarray": lambda np, x: C.clip(x, 1.2),
    "convolve": lambda np, x: [*slid(np.convolve, x), np.convolve(x[0, 0], C[0])],
    "correlate": lambda np, x: slid(np.correlate, cplx(x)),
    "diff": lambda np, x: [np.diff(x, n=2), np.diff(x, axis=0, prepend=1.0), np.diff(C, append=x[0, 0])],
    "ediff1d": lambda np, x: [np.ediff1d(x, to_begin=1.0), np.ediff1d(C, to_end=x[0])],
    "emath": lambda np, x: [
        *(f(x - 0.5) for f in (numpy.emath.sqrt, numpy.emath.log, numpy.emath.log2, numpy.emath.log10)),
        *(f(x - 2 * MASK) for f in (numpy.emath.arccos, numpy.emath.arcsin, numpy.emath.arctanh)),
        numpy.emath.logn(x[0] + 2, x - 0.5),
        numpy.emath.power(x - 0.5, x[0] - 0.5),
    ],
    "fromfunction": lambda np, x: np.fromfunction(lambda i, j: x[0, 0] ** i + j * x[1, 1], (2, 3)),
    "fromiter": lambda np, x: [
        np.fromiter((v**2 for v in x[0]), float, count=3),
        np.fromiter(iter(x), dtype=(float, 4)),
    ],
    "geomspace": lambda np, x: [
        np.geomspace(x[0, 0], x[0, 1], 4),
        np.geomspace(-x[0], -2, 3, endpoint=False, axis=1),
        np.geomspace(cplx(x)[0], x[1], 3),
    ],
    "gradient": lambda np, x: [np.gradient(x, axis=1), *np.gradient(x, x[0, 0], edge_order=2)],
    "gradient coordinates": lambda np, x: [
        np.gradient(x[0], GRID + x[1]),
        *np.gradient(x, 2, GRID + x[1], edge_order=2),
        np.gradient(x, numpy.arange(4), axis=-1),
    ],
    "gradient even coordinates that move": lambda np, x: np.gradient(C[0], numpy.arange(4) + (x[0] - X[0])),
    "interp": lambda np, x: [np.interp(6 * x, GRID + x[1], x[2]), np.interp(x[0, 0], [0, 1], [3, 1])],
    "interp left right": lambda np, x: np.interp(9 * x - 2, GRID, cplx(x)[2], x[0, 0], x[1, 1] ** 2),
    "interp period": lambda np, x: np.interp(9 * x - 4, GRID + x[1], x[2], left=x[0, 0], period=-2 - x[0, 1]),
    "interp one knot": lambda np, x: np.interp(x[0], [0.5], x[1, :1], right=2.0),
    "kaiser": needs_numbers(lambda np, x: np.kaiser(5, 4 * x[0, 0])),
    "linspace": lambda np, x: [
        np.linspace(x[0, 0], x[0, 1], 5),
        *np.linspace(x[0], x[:, :1], 3, endpoint=False, retstep=True, axis=-1),
        np.linspace(x[0, 0], X[0, 0], 3),
        np.linspace(x[0, 0], 2, 1),
    ],
    "logspace": lambda np, x: [np.logspace(x[0, 0], x[0, 1], 4, base=2.0), np.logspace(0, x[0], 3, base=1 + x[1])],
    "nan_to_num": lambda np, x: [
        np.nan_to_num(x + HOLES, nan=1.0),
        np.nan_to_num(x + GAPS, True, x[0, 0], x[1, 1], x[2, 2] ** 2),
        np.nan_to_num(cplx(x) + HOLES, nan=x[0, 0]),
        mutated(x + HOLES, lambda y: np.nan_to_num(y, copy=False)),
    ],
    "pad modes": lambda np, x: [
        np.pad(x, ((1, 0), (2, 5)), mode) for mode in "edge wrap symmetric maximum minimum median".split()
    ],
    "pad keywords": lambda np, x: [
        np.pad(C, 1, constant_values=((x[0, 0], 1), (2, x[1, 1]))),
        np.pad(x, (1, 2), "linear_ramp", end_values=(x[0, 0], 0)),
        np.pad(x, 2, "mean", stat_length=(2, 1)),
        np.pad(x, (4, 1), "reflect", reflect_type="odd"),
        np.pad(x, 1, "empty")[1:-1, 1:-1],
        np.pad(C, 1, mode=fill_ends(x)),
    ],
    "piecewise": lambda np, x: [
        np.piecewise(x, [x < 0.5], [np.sin, np.exp]),
        np.piecewise(C, [MASK, C > 1.2], [x[0, 0], lambda c, k: c * k, 3], k=x[1, 1]),
        np.piecewise(C, [MASK], [lambda c: c * x[0, 1]]),
    ],
    "piecewise scalar": needs_numbers(lambda np, x: np.piecewise(x[0, 0], [x[0, 0] > 0], [np.square, 0])),
    "poly": lambda np, x: [
        np.poly(x[0]),
        np.poly(cplx(x)[0]),
        np.poly(np.concatenate([cplx(x)[0], cplx(x)[0].conj()])),
    ],
    "poly of a Jordan block": lambda np, x: np.poly(x[:, :3] - X[:, :3] + numpy.tri(3)),
    "polyadd": lambda np, x: [np.polyadd(x[0], x[1, :2]), np.polysub([1, 2], x[0])],
    "polyder": lambda np, x: [np.polyder(x[0]), np.polyder(x[0], 2)],
    "polydiv": lambda np, x: [*np.polydiv(x[0], x[1, :3] + 1), *np.polydiv(x[0, :2], x[1]), *np.polydiv(x[0], 2)],
    "polyfit": lambda np, x: [np.polyfit(GRID + x[0], x[1], 2), np.polyfit(GRID, x.T, 1, w=x[0])],
    "polyfit full": lambda np, x: [np.polyfit(GRID + x[0], x[1], 2, full=True)[i] for i in (0, 1, 3)],
    "polyfit cov": lambda np, x: [*np.polyfit(GRID + x[0], x[1], 1, cov=True), np.polyfit(x[0], C.T, 1, cov=True)[1]],
    "poly of a matrix": lambda np, x: [np.poly(square(x)), np.poly(x[:, :3] - x[:, 1:].T)],
    "polyint": lambda np, x: [np.polyint(x[0], k=1.0), np.polyint(C[0], 2, x[1, :2])],
    "polymul": lambda np, x: [np.polymul(x[0], x[1]), np.polymul([0, 0, 2], x[1] * MASK[1])],
    "polyval": lambda np, x: [np.polyval(x[0], x[1:]), np.polyval(x[0] - X[0], 2), np.polyval([1, 0, 2], cplx(x))],
    "real_if_close": lambda np, x: [np.real_if_close(x + 0j), np.real_if_close(cplx(x))],
    "require": needs_numbers(lambda np, x: [np.require(x, float, "F"), np.require(x[::2], requirements=["O", "W"])]),
    "roots": lambda np, x: np.sort(np.real(np.roots(x[0] + numpy.poly([-3, 1, 6])))),
    "roots complex": lambda np, x: np.sum(np.exp(np.roots(x[0]))),
    "roots at zero": lambda np, x: [
        np.sort(np.roots([0, 1, 3 + x[0, 0], x[0, 1] - X[0, 1]])),
        np.roots([1, x[0, 0], 0, 0]),
    ],
    "select": lambda np, x: [np.select([x < 0.5, MASK], [x**2, -x], default=1.0), np.select([MASK], [2], x[0])],
    "trapezoid": lambda np, x: [np.trapezoid(x[1:], x=GRID + x[0]), np.trapezoid(C, dx=x[0, 0], axis=0)],
    "trim_zeros": lambda np, x: [np.trim_zeros(x[1] * MASK[1]), np.trim_zeros(x[1] * MASK[1], "b")],
    "unwrap": lambda np, x: [np.unwrap(10 * x), np.unwrap(9 * x, x[1, 1], axis=0, period=2 + x[0, 0])],
    "vander": lambda np, x: [np.vander(x[0], 3), np.vander(x[0] - X[0], increasing=True), np.vander(x[0], 1)],
}

if polyval2d in get_overridable_numpy_array_functions():
    CASES["polyval2d"] = needs_numbers(lambda np, x: [polyval2d(x[0], C[1], x[:2, :3]), polygrid2d(x[0], x[1], C)])
