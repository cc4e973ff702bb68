"""Elementwise slopes against mpmath: to 1e-13, or to the conditioning of the problem where that is worse."""

import itertools

import mpmath as mp
import numpy
import pytest
import scipy.special

import udiff


def both(points):
    return [*points, *(-x for x in points)]


SMALL = [1e-150, 1e-20, 1e-9, 1e-4, 0.03]
UNIT = [*SMALL, 0.3, 0.6, 0.9, 1 - 1e-4, 1 - 1e-9, 1 - 2**-52]
MILD = [*SMALL, 0.45, 0.99, 1.3, 2.7, 4.2, 6.4, 6.6, 11.3, 24.3, 25.6]
WIDE = [*MILD, 39.7, 120.3, 340.7]
HUGE = [*WIDE, 1.2345e4, 1.234e8, 1e20, 1e150]
ALL = [*HUGE, 1e-300, 1e300]
FEW = [1e-8, 0.02, 0.7, 3.3, 41.5]
PLANE = [
    r * numpy.exp(1j * t) for r in (1e-8, 0.4, 1.7, 2.6, 5.5, 7.5, 19.0) for t in (0.01, 1.0, 1.6, 3.1, -0.9, -2.0)
]
FAR = [*PLANE, *(1e9 * z for z in PLANE[6:12])]
SHAPES = [0.01, 0.4, 1.0, 3.5, 60.0]


def ndtr(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def voigt(x, sigma, gamma):
    return erfcx((gamma - 1j * x) / sigma / mp.sqrt(2)).real / sigma / mp.sqrt(2 * mp.pi)


def betainc(a, b, x):
    """Less 1 past the mean, so that its differences do not need hundreds of digits."""
    return -betainc(b, a, 1 - x) if x > (a + 0.01) / (a + b) else mp.betainc(a, b, 0, x, regularized=True)


def solved(f, guess):
    """The inverse of `f`, by the secant method from SciPy's value."""

    def inverse(y):
        start = mp.mpf(guess(float(y)))
        return mp.findroot(lambda x: f(x) / y - 1, (start, start * (1 + mp.mpf(2) ** -45)), verify=False)

    return inverse


# The function in mpmath, then the points of each argument. A tuple holds those of a parameter with no rule.
NUMPY = {
    "sqrt": (mp.sqrt, ALL + FAR),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), both(ALL)),
    "square": (lambda x: x * x, both(HUGE)),
    "reciprocal": (lambda x: 1 / x, both(HUGE) + FAR),
    "exp": (mp.exp, both(WIDE) + PLANE),
    "exp2": (lambda x: 2**x, both(WIDE) + PLANE),
    "expm1": (mp.expm1, both(WIDE) + PLANE),
    "log": (mp.log, ALL + FAR),
    "log2": (lambda x: mp.log(x, 2), ALL),
    "log10": (mp.log10, ALL),
    "log1p": (mp.log1p, ALL + both(UNIT) + FAR),
    **{name: (getattr(mp, name), both(HUGE[:-1]) + PLANE) for name in ("sin", "cos", "tan")},
    **{name: (getattr(mp, name), both(WIDE) + PLANE) for name in ("sinh", "cosh", "tanh")},
    **{f"arc{name}": (getattr(mp, f"a{name}"), both(UNIT) + FAR) for name in ("sin", "cos", "tanh")},
    "arctan": (mp.atan, both(ALL) + FAR + [1e-9 + 1j, 1e-12 + 0.999999j]),
    "arcsinh": (mp.asinh, both(ALL) + FAR + [1e-9 + 1j, 1e-12 + 0.999999j]),
    "arccosh": (mp.acosh, [1 + x for x in ALL if x > 1e-15] + FAR),
    "sinc": (mp.sincpi, both([*WIDE, 0.31, 0.33]) + PLANE),
    "i0": (lambda x: mp.besseli(0, x), both(WIDE)),
    "divide": (lambda x, y: x / y, [1e-200, -3.0, 1e100], [2e-200, 0.7, -1e100]),
    "power": (mp.power, [1e-200, 1e-5, 0.8, 1 + 1e-9, 30.0, 1e200], [-1.1, -1e-7, 1e-12, 0.1, 0.3, 1.0, 1.4]),
    "hypot": (mp.hypot, [1e-300, -1e-9, 2.0, 1e300], [3e-300, 1.0, -2e300]),
    "arctan2": (mp.atan2, [1e-200, -1e-9, 2.0, 1e200], [3e-200, -1.0, 2e200]),
    "logaddexp": (lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), both(FEW), [-600.0, 0.1, 41.0]),
    "logaddexp2": (lambda x, y: mp.log(2**x + 2**y, 2), both(FEW), [-600.0, 0.1, 41.0]),
}
SPECIAL = {
    **{name: (getattr(mp, name), both(MILD) + PLANE) for name in ("erf", "erfc", "erfi")},
    "erfcx": (erfcx, both(MILD) + HUGE[:-1] + PLANE),
    "wofz": (lambda z: erfcx(-1j * z), [*PLANE, 1e4 + 1j, -1e7 + 1e3j]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), both(HUGE[:-1]) + PLANE),
    "ndtr": (ndtr, both(MILD)),
    "log_ndtr": (lambda x: mp.log(ndtr(x)), MILD + [-x for x in HUGE[:-1]]),
    "erfinv": (mp.erfinv, both(UNIT)),
    "erfcinv": (solved(mp.erfc, scipy.special.erfcinv), [*UNIT[:-2], 1e-300, 1.5, 2 - 1e-9]),
    "ndtri": (solved(ndtr, scipy.special.ndtri), [*UNIT, 1e-300]),
    "ndtri_exp": (solved(lambda x: mp.log(ndtr(x)), scipy.special.ndtri_exp), [-1e-9, -0.1, -3.0, -800.0, -1e9]),
    "voigt_profile": (voigt, [-1e-6, 0.5, 4.0, 3e3], [1e-3, 1.0], [1e-2, 0.8, 50.0]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), both(WIDE)),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), both(WIDE)),
    "logit": (lambda x: mp.log(x / (1 - x)), UNIT),
    "exprel": (lambda x: mp.expm1(x) / x, both(WIDE) + [-1e9]),
    "cosm1": (lambda x: mp.cos(x) - 1, both(WIDE)),
    "entr": (lambda x: -x * mp.log(x), ALL),
    "rel_entr": (lambda x, y: x * mp.log(x / y), [*FEW, 1e-200], [*FEW, 1e200]),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, FEW, [0.1, 0.7000001, 1e9]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), FEW, [-0.999, *FEW]),
    "pseudo_huber": (lambda d, r: d * d * (mp.sqrt(1 + (r / d) ** 2) - 1), FEW, both(FEW)),
    "boxcox": (lambda x, p: mp.expm1(p * mp.log(x)) / p, FEW, [-2.0, -1e-9, 1e-3, 0.5, 3.0]),
    "boxcox1p": (lambda x, p: mp.expm1(p * mp.log1p(x)) / p, FEW, [-2.0, -1e-9, 1e-3, 0.5, 3.0]),
    "inv_boxcox": (lambda y, p: mp.exp(mp.log1p(p * y) / p), FEW, [-1e-9, 1e-3, 0.5, 3.0]),
    "lambertw": (mp.lambertw, [*ALL, -0.2, -0.3678, *FAR]),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), both(WIDE)),
    "exp1": (mp.e1, WIDE + PLANE),
    "expi": (mp.ei, both(WIDE)),
    "expn": (mp.expint, (0, 1, 2, 9), FEW),
    "spence": (lambda x: mp.polylog(2, 1 - x).real, [0.3, 0.7, 1 - 1e-9, 1 + 1e-5, 1.4, 1.6, 30.0, 1e9]),
    "gamma": (mp.gamma, both([*MILD, 120.3]) + PLANE),
    "rgamma": (mp.rgamma, both([*MILD, 120.3]) + PLANE + [-3.0, -3 + 1e-9]),
    "gammaln": (lambda x: mp.loggamma(x).real, HUGE + both(WIDE)),
    "loggamma": (mp.loggamma, FAR),
    "psi": (mp.digamma, HUGE + both(WIDE) + FAR),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [*FEW, 1e9], [*FEW, 2e4]),
    "beta": (mp.beta, FEW, FEW),
    "poch": (mp.rf, [*FEW, 1e9], [1e-7, 0.5, 3.0]),
    "binom": (mp.binomial, [0.3, 3.5, 9.75, 1234567.1], [1e-6, 1.25, 4.5]),
    "zeta": (mp.zeta, [1.001, 2.0, 7.5, 40.0], [0.01, 1.5, 300.0]),
    "zetac": (lambda s: mp.zeta(s) - 1, [-20.5, -2.0, -0.3, -0.2, 1e-9, 0.5, 0.999, 1.3, 9.0, 70.0]),
    "gammainc": (lambda a, x: mp.gammainc(a, 0, x, regularized=True), SHAPES, [1e-30, 2e-4, 0.02, 0.9, 4.0, 58.0]),
    "gammaincc": (lambda a, x: mp.gammainc(a, x, regularized=True), [1e-5, 2.5, 60.5], [1e-3, 58.0, 155.0, 400.0]),
    "betainc": (betainc, SHAPES, [0.02, 2.0, 45.5], [1e-9, 0.1, 0.55, 0.97, 1 - 1e-9]),
    "fdtr": (lambda m, n, x: betainc(m / 2, n / 2, m * x / (m * x + n)), [1.0, 7.0], [3.0, 30.0], [1e-6, 1.2, 1e7]),
    "stdtr": (lambda n, t: betainc(n / 2, 0.5, n / (n + t * t)) / 2, [0.7, 4.0, 25.0], [-1e-5, -0.5, -3.0, -1e6]),
    **{f"{k}{n}": (lambda x, k=k, n=n: getattr(mp, "bessel" + k)(n, x), WIDE[1:]) for k in "jyik" for n in (0, 1)},
    **{f"i{n}e": (lambda x, n=n: mp.besseli(n, x) * mp.exp(-abs(x)), both(HUGE[:-1])) for n in (0, 1)},
    **{f"k{n}e": (lambda x, n=n: mp.besselk(n, x) * mp.exp(x), HUGE[1:-1]) for n in (0, 1)},
    **{f"{k}v": (getattr(mp, "bessel" + k), (0.3, 2.5, 11.5), [*FEW, 2 + 3j]) for k in "jyik"},
    "ive": (lambda v, x: mp.besseli(v, x) * mp.exp(-x), (0.3, 2.5, 11.5), [*FEW, 1e3, 1e8]),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), (0.3, 2.5, 11.5), [*FEW, 1e3, 1e8]),
    "ellipk": (mp.ellipk, both(UNIT) + [-40.0, -1e12]),
    "ellipe": (mp.ellipe, both(UNIT) + [-40.0, -1e12]),
    "ellipkinc": (mp.ellipf, [1e-7, 0.8, -2.0, 1.5 * numpy.pi, 30.0], [-9.0, 1e-9, 0.5, 1 - 1e-7]),
    "ellipeinc": (mp.ellipe, [1e-7, 0.8, -2.0, 1.5 * numpy.pi, 30.0], [-9.0, 1e-9, 0.5, 1 - 1e-7]),
    "elliprd": (mp.elliprd, [1e-60, 1.0], [1.0, 1e40], [1e-9, 1.0]),
    "elliprg": (mp.elliprg, [1e-9, 1.0], [1.0, 1e7], [1e-9, 2.0]),
    "elliprj": (mp.elliprj, [1e-9, 1.0], [1.0], [3.0], [1e-6, 1.0, 1e6]),
    "agm": (mp.agm, FEW, [*FEW, 1e100]),
    "hyp0f1": (mp.hyp0f1, (0.5, 4.0), both(FEW)),
    "hyp1f1": (mp.hyp1f1, (-3, 0.5), (1.5,), both(FEW)),
    "hyp2f1": (mp.hyp2f1, (-3, 0.5), (1.25,), (2.5,), [-30.0, -0.6, 1e-9, 0.5, 0.99]),
    "eval_legendre": (mp.legendre, (1, 4, 25), [-1.0, -0.4, 1e-9, 0.99, 7.0]),
    "eval_chebyt": (mp.chebyt, (1, 4, 25), [-1.0, -0.4, 1e-3, 0.99, 7.0]),
    "eval_hermite": (mp.hermite, (1, 4, 25), both(FEW)),
}
# The known exceptions. SciPy's own binom loses digits at large n, and its slopes are multiples of it.
# The slope of fdtr in a degree of freedom is a difference of two larger terms.
EXCEPTIONS = {"binom": 1e-8, "fdtr": 1e-12}


def partial(f, position):
    """By central differences, in as many digits as it takes to leave 18 after they cancel."""

    def slope(*point):
        for digits in (50, 120, 400, 1200):
            with mp.workdps(max(digits, mp.mp.dps)):
                x, step = point[position], abs(point[position]) * mp.mpf(10) ** -28
                above, below = (f(*point[:position], x + h, *point[position + 1 :]) for h in (step, -step))
                if abs(above - below) > abs(above) * mp.mpf(10) ** (18 - digits):
                    break
        return (above - below) / (2 * step)

    return slope


def sensitivity(slope, point, exact):
    """How much the slope changes, for each relative change in the arguments."""
    with mp.workdps(60):
        nudged = ([x * (1 + mp.mpf(2) ** -60) if i == k else x for i, x in enumerate(point)] for k in range(len(point)))
        return sum(abs(slope(*other) - exact) for other in nudged) * 2**60


@pytest.mark.parametrize(("module", "name"), [*((numpy, n) for n in NUMPY), *((scipy.special, n) for n in SPECIAL)])
def test_slopes_agree_with_mpmath(module, name):
    f, *axes = (NUMPY if module is numpy else SPECIAL)[name]
    func, misses = getattr(module, name), []
    for point in itertools.product(*axes):
        for i in (i for i, axis in enumerate(axes) if type(axis) is list):
            with numpy.errstate(all="ignore"), mp.workdps(40):
                got = udiff.jvp(lambda x: func(*point[:i], x, *point[i + 1 :]), (point[i],), (1.0,))[1]  # noqa: B023
                slope, precise = partial(f, i), [mp.mpmathify(x) for x in point]
                exact = slope(*precise)
                if not 1e-300 < abs(exact) < 1e300:
                    assert not 1e-290 < abs(got) < 1e290 and not numpy.isnan(got), (point, i)
                elif not (error := abs(complex(got) - exact)) <= EXCEPTIONS.get(name, 1e-13) * abs(exact):
                    if not error <= 4 * numpy.finfo(float).eps * sensitivity(slope, precise, exact):
                        misses.append(f"{point} in argument {i}: {float(error / abs(exact)):.1e}")
    assert not misses, "\n".join(misses)


@pytest.mark.parametrize("inverse", [lambda y: 1 / y, lambda y: y**-1, numpy.reciprocal])
def test_a_quotient_whose_slope_alone_would_underflow(inverse, any_storage):
    gradient = udiff.grad(lambda x: numpy.sum(numpy.log(inverse(1 + numpy.exp(-x)))))
    numpy.testing.assert_allclose(gradient([-400.0, -700.0]), [1, 1], rtol=1e-14)
    x = numpy.full(10_000, -400.0)
    numpy.testing.assert_allclose(
        udiff.jvp(lambda x: inverse(1 + numpy.exp(-x)), (x,), (1,))[1], numpy.exp(x), rtol=1e-14
    )


@pytest.mark.parametrize("scale", [1e200, numpy.full(100, 1e200)])
def test_small_slopes_after_a_huge_tangent(scale, any_storage):
    jacobian = udiff.jacobian(lambda x: (x * scale)[::-1] / scale / scale)(numpy.ones(100))
    numpy.testing.assert_allclose(jacobian, 1e-200 * numpy.eye(100)[::-1])


@pytest.mark.parametrize("start", [lambda x: x, lambda x: x + numpy.sum(x), lambda x: x * numpy.mean(x)])
@pytest.mark.parametrize("rate", [0.25, 4.0])
def test_constant_and_varying_slopes_that_balance_over_a_long_loop(start, rate, any_storage):
    x = numpy.linspace(1, 2, 100)

    def f(x):
        y = start(x)
        for _ in range(600):
            y = rate * y * numpy.full(100, 1 / rate)
        return y

    numpy.testing.assert_allclose(udiff.jacobian(f)(x), udiff.jacobian(start)(x))
