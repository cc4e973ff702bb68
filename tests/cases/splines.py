"""With plain arrays, the twins are SciPy's own."""

import numpy

from tests.harness import needs_numbers
from udiff.scipy import interpolate

KNOTS = numpy.array([0.3, 0.41, 0.52, 0.66, 0.74])
DATA = numpy.sin(5 * KNOTS + numpy.arange(2)[:, None])
CURVE, LINES = interpolate.splrep(KNOTS, DATA[0]), interpolate.splrep(KNOTS, DATA[0], k=1)
SURFACE = (numpy.repeat([0.3, 0.74], 4), numpy.array([0.1, 0.1, 0.52, 0.9, 0.9]), numpy.sin(numpy.arange(12.0)), 3, 1)

CASES = {
    "splev": lambda np, x: [interpolate.splev(x, CURVE, der, ext) for der in (0, 1) for ext in (0, 1, 3)],
    "splev, linear": lambda np, x: [interpolate.splev(x[0, 0], LINES) ** 2, interpolate.splev([x[1, 1]], LINES)],
    "splev, parametric": lambda np, x: interpolate.splev(x[0], (CURVE[0], [CURVE[1], CURVE[1] ** 2], 3)),
    "bisplev": lambda np, x: [
        interpolate.bisplev(np.sort(x[0]), np.sort(x[1]), SURFACE, dx=1),
        interpolate.bisplev(x[2, 0], x[2, 1], SURFACE),
        interpolate.bisplev(0.5, np.sort(x[2]), SURFACE),
    ],
    "CubicSpline": lambda np, x: [
        interpolate.CubicSpline(KNOTS, DATA, axis=1)(x),
        interpolate.CubicSpline(KNOTS, DATA.T)(x, 1),
    ],
    "PchipInterpolator": lambda np, x: interpolate.PchipInterpolator(KNOTS, DATA[0]).antiderivative()(x[0, 0]),
}
CASES = {name: needs_numbers(case) for name, case in CASES.items()}
