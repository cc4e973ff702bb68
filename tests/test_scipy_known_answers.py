"""Whole problems whose answers come from elsewhere."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse.linalg
from numpy import cos, exp, pi, sin

import udiff
import udiff.numpy
from tests.harness import assert_close, differences
from udiff.scipy import integrate, optimize, special


def rational(x, *b):
    degree = len(b) // 2
    return sum(c * x**k for k, c in enumerate(b[: degree + 1])) / sum(c * x**k for k, c in enumerate((1, *b[-degree:])))


def enso(x, *b):
    cycles = [(12, b[1], b[2]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in cycles)


# The models of NIST's Statistical Reference Datasets; see data/nist/README.md.
MODELS = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD Misra1a": lambda x, a, b: a * (1 - exp(-b * x)),
    "Chwirut1 Chwirut2": lambda x, a, b, c: exp(-a * x) / (b + c * x),
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": enso,
    "Eckerle4": lambda x, a, b, c: a / b * exp(-0.5 * ((x - c) / b) ** 2),
    "Gauss1 Gauss2 Gauss3": lambda x, *b: (
        b[0] * exp(-b[1] * x) + sum(b[i] * exp(-((x - b[i + 1]) ** 2) / b[i + 2] ** 2) for i in (2, 5))
    ),
    "Hahn1 Kirby2 Thurber": rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda x, *b: sum(b[i] * exp(-b[i + 1] * x) for i in (0, 2, 4)),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, c: a - b * x[0] * exp(-c * x[1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - np.arctan(c / (x - d)) / pi,
}
MODELS = {name: model for names, model in MODELS.items() for name in names.split()}


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_nist(name, start):
    lines = (Path(__file__).parent / "data" / "nist" / f"{name}.dat").read_text().splitlines()
    *starts, parameters, errors = np.loadtxt([line.split("=")[1] for line in lines if re.match(r" +b\d+ =", line)]).T
    y, *x = np.loadtxt(lines[60:]).T
    x, y = (x, np.log(y)) if name == "Nelson" else (x[0], y)
    options = {"method": "trf", "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "maxfev": 10_000}
    if name == "Lanczos1":  # its residuals, near 1e-13, have only three digits in double precision
        scatter = next(line for line in lines if line.startswith("Residual Standard Deviation")).split(":")[1]
        options.update(sigma=float(scatter), absolute_sigma=True)
    with np.errstate(all="ignore"):  # trial steps overflow
        found, covariance = optimize.curve_fit(MODELS[name], x, y, starts[start], **options)
    np.testing.assert_allclose(found, parameters, rtol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), errors, rtol=1e-4)


def robertson(t, y, k):
    rates = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [rates[2] - rates[0], rates[0] - rates[1] - rates[2], rates[1]]


RATES, TIMES = np.array([0.04, 3e7, 1e4]), [0.4, 40.0, 4000.0]


@pytest.fixture(scope="module")
def robertson_differences():
    """By the logarithms of the rates."""

    def solved(change):
        options = {"t_eval": TIMES, "args": (RATES * exp(change),), "rtol": 1e-12, "atol": 1e-18}
        return scipy.integrate.solve_ivp(robertson, (0, TIMES[-1]), [1, 0, 0], "LSODA", **options).y

    return differences(solved, step=1e-2)(np.zeros(3))


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_a_stiff_reactions_sensitivities(method, robertson_differences):
    def solved(k):
        return integrate.solve_ivp(
            robertson, (0, TIMES[-1]), [1, 0, 0], method, TIMES, args=(k,), rtol=1e-8, atol=1e-13
        ).y

    np.testing.assert_allclose(udiff.jacobian(solved)(RATES) * RATES, robertson_differences, rtol=2e-6)


def bratu_exact(x, strength):
    theta = scipy.optimize.brentq(lambda t: t - np.sqrt(2 * strength) * np.cosh(t / 4), 0, 4.79, xtol=1e-15)
    return -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4))


def bratu(u, strength):
    """On the inner points of the unit interval or square."""
    padded, inner = np.pad(u, 1), (slice(1, -1),) * u.ndim
    neighbours = sum(np.roll(padded, shift, axis)[inner] for axis in range(u.ndim) for shift in (-1, 1))
    return neighbours - 2 * u.ndim * u + strength * exp(u) / (len(u) + 1) ** 2


def newtons_method(u, strength):
    sizes = []
    for _ in range(6):
        residual, jacobian = udiff.value_and_jacobian(bratu, sparse=True)(u, strength)
        u = u - scipy.sparse.linalg.spsolve(jacobian, residual.ravel()).reshape(u.shape)
        sizes.append(np.abs(residual).max() * (len(u) + 1) ** 2)
    return u, sizes, jacobian


def test_newtons_method_converges_quadratically_on_a_bratu_grid():
    u, sizes, jacobian = newtons_method(np.zeros((60, 60)), 6.0)
    assert jacobian.nnz == 5 * 60**2 - 4 * 60
    assert all(after < 0.5 * before**2 for before, after in itertools.pairwise(sizes[:5]))
    assert sizes[-1] < 1e-11
    assert_close(u, u.T, 1e-13)


def test_bratus_exact_solution_and_its_derivative():
    x = np.linspace(0, 1, 401)[1:-1]
    u = newtons_method(np.zeros(x.size), 2.0)[0]
    assert_close(u, bratu_exact(x, 2.0), 1e-5)
    slope = udiff.derivative(lambda strength: optimize.root(bratu, u, (strength,), "lm").x)(2.0)
    assert_close(slope, differences(lambda strength: bratu_exact(x, strength))(2.0), 1e-5)


def ctc_loss(logits, labels):
    """The forward recursion of connectionist temporal classification, with class 0 as the blank."""
    log_p = special.log_softmax(logits, axis=1)
    states = [state for label in labels for state in (0, label)] + [0]
    alpha = udiff.numpy.full((len(logits), len(states)), -np.inf)
    alpha[0, :2] = log_p[0, states[:2]]
    for t in range(1, len(logits)):
        for s, state in enumerate(states):
            reach = 2 if s > 1 and state != states[s - 2] else 1
            alpha[t, s] = special.logsumexp(alpha[t - 1, max(s - reach, 0) : s + 1]) + log_p[t, state]
    return -np.logaddexp(alpha[-1, -1], alpha[-1, -2])


@pytest.mark.parametrize("scale", [1, 300])
def test_a_ctc_loss_against_the_sum_over_all_alignments(scale):
    logits, labels = scale * np.random.default_rng(0).normal(size=(6, 3)), [1, 1, 2]
    paths = np.array(
        [p for p in itertools.product(range(3), repeat=6) if [c for c, _ in itertools.groupby(p) if c] == labels]
    )
    scores = scipy.special.log_softmax(logits, axis=1)[np.arange(6), paths].sum(axis=1)
    occupancy = np.tensordot(scipy.special.softmax(scores), np.eye(3)[paths], 1)
    loss, gradient = udiff.value_and_grad(ctc_loss)(logits, labels)
    assert_close(loss, -scipy.special.logsumexp(scores), 1e-13)
    assert_close(gradient, scipy.special.softmax(logits, axis=1) - occupancy, 1e-12)
