"""Derivatives handed to SciPy's solvers, by the user or by the twins."""

import math
import sys

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from scipy.optimize import NonlinearConstraint, OptimizeWarning

import udiff
from tests.harness import assert_close
from udiff.scipy import optimize

T = np.linspace(0, 4, 3000)
TRUTH, START = np.array([2.5, 1.3, 0.5]), [1, 1, 0]
NOISE = 0.05 * np.random.default_rng(0).normal(size=T.size)


def model(t, a, b, c):
    return a * np.exp(-b * t) + c


def by_hand(t, a, b, c):
    return np.stack([np.exp(-b * t), -a * t * np.exp(-b * t), np.ones_like(t)], axis=1)


Y = model(T, *TRUTH) + NOISE


def rosenbrock(x, stiffness):
    return np.sum(stiffness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.fixture(params=["eager", "jitted"])
def made(request):
    """Passes a derivative on, and checks afterwards that a jitted one ran compiled."""
    jitted = []
    yield lambda g: g if request.param == "eager" else jitted.append(udiff.jit(g)) or jitted[-1]
    assert all(g.stats.compiled_calls and not g.stats.eager_runs for g in jitted), [g.stats for g in jitted]


@pytest.mark.parametrize(("method", "sparse"), [("trf", False), ("lm", False), ("trf", True), ("dogbox", True)])
def test_into_least_squares(method, sparse, made):
    def residuals(p, t, *, y):
        return model(t, *p) - y

    jac = made(udiff.jacobian(residuals, sparse=sparse))
    found = scipy.optimize.least_squares(residuals, START, jac, method=method, args=(T,), kwargs={"y": Y - NOISE})
    assert_close(found.x, TRUTH, 1e-6)


@pytest.mark.parametrize("method", ["BFGS", "trust-exact", "trust-ncg", "trust-constr"])
def test_into_minimize(method, made):
    second = (
        {}
        if method == "BFGS"
        else {"hess": made(udiff.hessian(rosenbrock, sparse=method == "trust-constr"))}
        if method != "trust-ncg"
        else {"hessp": made(udiff.hvp(rosenbrock))}
    )
    both = made(udiff.value_and_grad(rosenbrock))
    assert_close(
        scipy.optimize.minimize(both, np.zeros(4), (10.0,), method, True, tol=1e-8, **second).x, np.ones(4), 1e-7
    )


def circle(x):
    return np.stack([x @ x])


def test_into_a_constraint(made):
    hess = made(udiff.hessian(lambda x, weights: weights @ circle(x), sparse=True))
    constraint = NonlinearConstraint(circle, 2, 2, made(udiff.jacobian(circle, sparse=True)), hess)
    derivatives = {"jac": udiff.grad(np.sum), "hess": udiff.hessian(np.sum)}
    found = scipy.optimize.minimize(np.sum, [-2, 0], method="trust-constr", constraints=constraint, **derivatives)
    assert_close(found.x, [-1, -1], 1e-7)


@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_into_root(method, made):
    def f(x, c):
        return [x[0] * x[1] - c, x[0] - 2 * x[1]]

    assert_close(scipy.optimize.root(f, [3, 3], (2.0,), method, made(udiff.jacobian(f))).x, [2, 1], 1e-9)


@pytest.mark.parametrize(("method", "sparse"), [("Radau", True), ("BDF", True), ("BDF", False), ("LSODA", False)])
def test_into_solve_ivp(method, sparse, made):
    def f(t, y, rate):
        return -rate * (y - np.cos(t)) ** 3 - rate * (y - np.cos(t)) - np.sin(t)

    jac = made(udiff.jacobian(f, argnums=1, sparse=sparse))
    found = scipy.integrate.solve_ivp(f, (0, 1), [1, 2], method, args=(1e5,), jac=jac, rtol=1e-7, atol=1e-9)
    assert found.njev > 1
    assert_close(found.y[:, -1], [np.cos(1)] * 2, 1e-6)


FITS = [
    {},
    {"method": "trf"},
    {"bounds": (0, [2, 9, 9])},
    {"method": "dogbox", "sigma": 1 + T, "absolute_sigma": True},
    {"sigma": 1 + T},
    {"method": "trf", "loss": "cauchy", "f_scale": 0.05},
    {"full_output": True},
    {"p0": None},
]


@pytest.mark.parametrize("every", [1, 100])
@pytest.mark.parametrize("options", FITS)
def test_curve_fit_is_scipys_with_the_jacobian_by_hand(options, every):
    options = {"p0": START, **{name: x[::every] if name == "sigma" else x for name, x in options.items()}}
    found = optimize.curve_fit(model, list(T[::every]), Y[::every], **options)
    expected = scipy.optimize.curve_fit(model, T[::every], Y[::every], jac=by_hand, **options)
    assert len(found) == len(expected)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-9)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-8)


@pytest.mark.parametrize(
    ("f", "y", "options"),
    [
        (model, Y, {"sigma": 2.0, "p0": START}),
        (model, Y[:30], {"sigma": 0.5 + np.eye(30), "col_deriv": True}),
        (model, np.where(T < 1, np.nan, Y), {"nan_policy": "omit", "p0": START}),
        (lambda t, level: level, Y, {"p0": 0}),
    ],
)
def test_curve_fit_takes_what_scipys_takes(f, y, options):
    found, expected = (
        fit(f, T[:: len(T) // len(y)], y, **options) for fit in (optimize.curve_fit, scipy.optimize.curve_fit)
    )
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-4)


def test_a_tall_ill_conditioned_fit():
    basis = np.vander(T / 4, 10)
    found, covariance = optimize.curve_fit(lambda t, *c: basis @ np.stack(c), T, Y, np.ones(10), absolute_sigma=True)
    inverse = np.linalg.pinv(basis)
    np.testing.assert_allclose(found, inverse @ Y, rtol=1e-6)
    np.testing.assert_allclose(covariance, inverse @ inverse.T, rtol=1e-7)


def test_a_tall_fit_with_a_redundant_parameter():
    with pytest.warns(OptimizeWarning, match="Covariance"):
        assert np.isinf(optimize.curve_fit(lambda t, a, unused: a * t, T, Y, [1, 1])[1]).all()
    found, covariance = optimize.curve_fit(lambda t, a, b: (a + b) * t, T, Y, [1, 1], absolute_sigma=True, method="trf")
    assert_close(found.sum(), T @ Y / (T @ T), 1e-9)
    np.testing.assert_allclose(covariance, np.full((2, 2), 0.25 / (T @ T)))


@pytest.mark.parametrize("y", [Y, Y - NOISE], ids=["noisy", "exact"])
@pytest.mark.parametrize("options", [{}, {"method": "lm"}, {"x_scale": "jac", "bounds": (0, 2)}, {"loss": "huber"}])
def test_least_squares_is_scipys_with_the_jacobian_by_hand(options, y):
    found = optimize.least_squares(lambda p, t, y: model(t, *p) - y, START, args=(T,), kwargs={"y": y}, **options)
    expected = scipy.optimize.least_squares(lambda p: model(T, *p) - y, START, lambda p: by_hand(T, *p), **options)
    assert found.keys() == expected.keys()
    for name in ("x", "cost", "fun", "jac", "grad", "active_mask"):
        assert_close(found[name], expected[name], 1e-9)


def test_least_squares_with_a_sparse_jacobian():
    found = optimize.least_squares(lambda x: np.append(x**3 - 8, np.diff(x)), np.ones(20_000), tr_solver="lsmr")
    assert found.jac.nnz == 3 * 20_000 - 2
    assert_close(found.x, np.full(20_000, 2), 1e-8)


def test_differences_on_request():
    def f(p):
        return [math.exp(p[0]) - 2]

    assert optimize.least_squares(f, 0, "2-point").jac == scipy.optimize.least_squares(f, 0).jac


@pytest.mark.parametrize(
    "method", [None, "CG", "L-BFGS-B", "SLSQP", "Newton-CG", "dogleg", "trust-krylov", "trust-constr", "Powell"]
)
def test_minimize_is_scipys_with_the_derivatives_by_hand(method):
    exact = {} if method == "Powell" else {"jac": scipy.optimize.rosen_der}
    if method in ("Newton-CG", "trust-krylov"):
        exact["hessp"] = scipy.optimize.rosen_hess_prod
    if method in ("dogleg", "trust-constr"):
        exact["hess"] = scipy.optimize.rosen_hess
    found = optimize.minimize(rosenbrock, [1.2, 1.3], 100, method)
    expected = scipy.optimize.minimize(scipy.optimize.rosen, [1.2, 1.3], (), method, **exact)
    assert_close(found.x, expected.x, 1e-8)
    assert found.nfev == expected.nfev


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
@pytest.mark.parametrize("as_dict", [False, True])
def test_minimize_completes_constraints(method, as_dict):
    kinds = set()

    def radius(x):
        kinds.add(type(x))
        return x @ x - 2

    constraint = {"type": "eq", "fun": radius} if as_dict else NonlinearConstraint(radius, 0, 0)
    assert_close(optimize.minimize(np.sum, [-2, 0], method=method, constraints=constraint, tol=1e-12).x, [-1, -1], 1e-7)
    assert udiff.DiffArray in kinds
    assert "jac" not in constraint if as_dict else constraint.jac == "2-point"


def test_a_function_that_cannot_be_differentiated_is_solved_as_scipy_would():
    for name, call in {
        "least_squares": lambda solve: solve(lambda p: math.exp(p[0]) - 2, 0.0).x,
        "minimize": lambda solve: solve(lambda p: math.cosh(p[0] - 2), 0.0).x,
        "curve_fit": lambda solve: solve(lambda t, a: np.sqrt(a) * t, T, Y, [0.0])[0],
    }.items():
        with pytest.warns(OptimizeWarning, match="finite differences.*(drop a derivative|infinite)"):
            assert call(getattr(optimize, name)) == call(getattr(scipy.optimize, name))


@pytest.mark.parametrize(
    "solve",
    [
        lambda c: optimize.least_squares(lambda x: x - c, 0.0).x,
        lambda c: optimize.least_squares(lambda x, c: x - c, 0.0, "3-point", kwargs={"c": c}).x,
        lambda c: optimize.curve_fit(model, T, c * Y, START)[0],
        lambda c: optimize.curve_fit(lambda t, a: a * t**c, T + 1, Y, [1])[0],
        lambda c: optimize.minimize(lambda x, c: (x[0] - c) ** 2, 0.0, c).x,
        lambda c: optimize.minimize(lambda x: (x[0] - c) ** 2, 0.0, method="Nelder-Mead").x,
        lambda c: optimize.minimize(lambda x: x[0], 3.0, bounds=[(c, 9)]).x,
        lambda c: optimize.minimize(lambda x: x[0], 3.0, constraints={"type": "ineq", "fun": lambda x: x - c}).x,
    ],
)
def test_an_optimum_is_never_a_silent_constant(solve):
    with pytest.raises(udiff.NoRuleError, match=r"optimize\.root"):
        udiff.jacobian(solve)(2.0)


def test_a_long_minimisation_goes_on_compiled():
    runs = []

    def profile(frame, event, arg):
        if event == "call" and frame.f_code is rosenbrock.__code__:
            runs.append(isinstance(frame.f_locals["x"], udiff.DiffArray))

    sys.setprofile(profile)
    try:
        found = optimize.minimize(rosenbrock, np.zeros(60), 100.0, "L-BFGS-B", tol=1e-14)
    finally:
        sys.setprofile(None)
    assert_close(found.x, np.ones(60), 1e-6)
    assert sum(runs) < 210 < 300 < found.njev
