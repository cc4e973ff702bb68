"""Derivatives through root finders and integrators, against closed forms."""

import math
from unittest import mock

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import udiff
import udiff.numpy
from tests.harness import assert_close
from udiff.scipy import integrate, optimize

P = np.array([1.3, 0.7])
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def cubic(x, p):
    return p[1] * x**3 - p[0]


def cube_root(p):
    return (p[0] / p[1]) ** (1 / 3)


def logistic(t, y, p):
    return p[0] * y * (1 - y / p[1])


def logistic_exact(t, p, y0=0.1):
    return p[1] / (1 + (p[1] / y0 - 1) * np.exp(-p[0] * t))


# Each is `(solve(f, **args), f, exact(p))`.
PROBLEMS = {
    "root": (lambda f, **a: optimize.root(f, [1.0], tol=1e-13, **a).x[0], cubic, cube_root),
    "krylov": (lambda f, **a: optimize.root(f, [[1.0]], method="krylov", tol=1e-9, **a).x[0, 0], cubic, cube_root),
    "fsolve": (lambda f, **a: optimize.fsolve(f, 1, xtol=1e-13, **a)[0], cubic, cube_root),
    "brentq": (lambda f, **a: optimize.brentq(f, 0, 3, **a), cubic, cube_root),
    "newton": (lambda f, **a: optimize.newton(f, 1.0, **a), cubic, cube_root),
    "newton on an array": (lambda f, **a: optimize.newton(f, [1.0, 2.0], **a)[1], cubic, cube_root),
    "fixed_point": (
        lambda f, **a: optimize.fixed_point(f, 1.0, xtol=1e-12, **a),
        lambda x, p: np.sqrt(p[0] / (p[1] * x)),
        cube_root,
    ),
    "quad": (
        lambda f, **a: integrate.quad(f, 0, np.inf, **a)[0],
        lambda x, p: np.exp(-p[0] * x) * np.cos(p[1] * x),
        lambda p: p[0] / (p @ p),
    ),
    "solve_ivp": (
        lambda f, **a: integrate.solve_ivp(f, (0, 2), [0.1], "DOP853", **TIGHT, **a).y[0, -1],
        logistic,
        lambda p: logistic_exact(2, p),
    ),
    "solve_ivp, implicit": (
        lambda f, **a: integrate.solve_ivp(f, (0, 2), [0.1], "LSODA", **TIGHT, **a).y[0, -1],
        logistic,
        lambda p: logistic_exact(2, p),
    ),
}


def assert_same_derivatives(f, exact, tolerance=1e-7):
    value, jacobian = udiff.value_and_jacobian(f)(P)
    assert_close(value, f(P), 0)
    assert_close(value, exact(P), tolerance)
    assert_close(jacobian, udiff.jacobian(exact)(P), tolerance)
    assert_close(udiff.hessian(f)(P), udiff.hessian(exact)(P), tolerance)


@pytest.fixture(params=["args", "closure"])
def solving(request):
    def function_of_p(name):
        solve, f, exact = PROBLEMS[name]
        if request.param == "args":
            return lambda p: solve(f, args=(p,)), exact
        return lambda p: solve(lambda *at: f(*at, p)), exact

    return function_of_p


@pytest.mark.parametrize("name", PROBLEMS)
def test_transforms(name, solving):
    assert_same_derivatives(*solving(name))


@pytest.mark.parametrize("name", ["brentq", "quad", "solve_ivp"])
def test_third_derivatives(name, solving):
    f, exact = solving(name)
    third = [udiff.derivative(lambda s, g=g: g(P + s * np.array([1, 0.2])), order=3)(0.0) for g in (f, exact)]
    assert_close(*third, 1e-6)


@pytest.mark.parametrize("name", PROBLEMS)
def test_variables(name, solving):
    f, exact = solving(name)
    a, b = udiff.DiffArray(P[0]), udiff.DiffArray(P[1])
    a.var, b.var = udiff.Variable("a", order=2), udiff.Variable("b", order=2)
    y = f([a, b])
    assert_close([y.diffs[a].value, y.diffs[b].value], udiff.grad(exact)(P), 1e-7)
    assert_close([y.diffs[a].diffs[v].value for v in (a, b)], udiff.hessian(exact)(P)[0], 1e-7)


@pytest.mark.parametrize("name", ["brentq", "quad", "solve_ivp"])
def test_an_unknown_derivative_stays_unknown(name, solving):
    x = udiff.DiffArray(P)
    x.var = udiff.Variable("x")
    f, exact = solving(name)
    y = f(np.sum(x**2 / 2).diffs[x])
    assert_close(y.value, exact(P), 1e-7)
    with pytest.raises(udiff.UnknownDerivativeError):
        y.diffs[x]


@pytest.mark.parametrize("name", PROBLEMS)
def test_plain_values_give_plain_results_inside_a_transform(name):
    solve, f, exact = PROBLEMS[name]

    def scaled(s):
        found = solve(lambda *at: udiff.numpy.asarray(f(*at, udiff.numpy.array(P))))
        assert not isinstance(found, udiff.DiffArray)
        return s * found

    assert_close(udiff.grad(scaled)(1.0), exact(P), 1e-7)


def test_systems_in_every_storage(any_storage):
    def residual(x, p):
        return np.array([x[0] * x[1] - p[0], x[0] - p[1] * x[1]])

    assert_same_derivatives(
        lambda p: optimize.fsolve(residual, p, (p,), xtol=1e-13), lambda p: np.sqrt(p[0] * p[1] ** np.array([1, -1]))
    )
    assert_same_derivatives(
        lambda p: (
            integrate.solve_ivp(lambda t, y: [p[0] * y[1], -p[0] * y[0]], (0, 1), [0, p[1]], "DOP853", [1], **TIGHT).y
        ),
        lambda p: p[1] * np.sin(p[0] + np.array([[0], [np.pi / 2]])),
    )


def test_the_other_forms_of_a_result():
    def roots(p):
        both = optimize.root(lambda x: (cubic(x, p), [3 * p[1] * x**2]), [1.0], jac=True).x[0]
        listed = optimize.fsolve(cubic, 1.0, (p,), lambda x, p: [3 * p[1] * x**2], full_output=True)[0][0]
        halley = optimize.newton(cubic, 1.0, lambda x, p: 3 * p[1] * x**2, (p,), full_output=True)[1].root
        return [both, listed, halley, optimize.brentq(cubic, 0, 3 * p[0], (p,), full_output=True)[0]]

    assert_same_derivatives(lambda p: np.stack(roots(p)), lambda p: cube_root(p) * np.ones(4))


def test_a_complex_root_and_many_roots():
    assert_same_derivatives(lambda p: optimize.newton(lambda z: z**2 + p[0], 0.1 + 1j), lambda p: 1j * np.sqrt(p[0]))
    squares = np.linspace(1, 4, 20_000)
    jacobian = udiff.jvp(lambda c: optimize.newton(lambda x: x**2 - c, squares), (squares,), (1.0,))[1]
    assert_close(jacobian, 0.5 / np.sqrt(squares), 1e-9)


def test_badly_scaled_equations_are_not_singular():
    def solved(p):
        return optimize.fsolve(lambda x: [1e-20 * (x[0] + x[1] - p[0]), x[0] - x[1] - p[1]], [1.0, 0.3])

    assert_close(udiff.jacobian(solved)(P), [[0.5, 0.5], [0.5, -0.5]], 1e-14)


@pytest.mark.parametrize(
    "solve",
    [
        lambda p: optimize.root(lambda x: x**2 + p, 3.0).x,
        lambda p: optimize.fsolve(lambda x: np.exp(x) - p, 9.0, maxfev=4),
        lambda p: optimize.brentq(lambda x: x**3 - p, 0, 90, maxiter=2, disp=False),
        lambda p: optimize.brentq(lambda x: x + np.sign(x - 1) - 1.5 * p, 0, 9),
        lambda p: optimize.newton(lambda x: x**3 - p, 90.0, maxiter=2, disp=False),
        lambda p: optimize.newton(lambda x: x**3 - p, [1.0, 90.0], maxiter=5),
        lambda p: optimize.fixed_point(lambda x: x + p, 1.0, method="iteration"),
        lambda p: integrate.quad(lambda x: np.sin(p / x) / x, 0, 1)[0],
        lambda p: integrate.quad(lambda x: np.sqrt(x * x + (p - 1)), 0, 1)[0],
        lambda p: integrate.solve_ivp(lambda t, y: p * y**2, (0, 2), [1.0]).y,
    ],
)
@pytest.mark.filterwarnings("ignore:some failed to converge")
def test_no_derivative_without_convergence(solve):
    with pytest.raises(RuntimeError, match="converge"):
        udiff.jacobian(solve)(1.0)


@pytest.mark.parametrize(
    "solve",
    [
        lambda p: optimize.root(lambda x: [x[0] + x[1] - p, 2 * (x[0] + x[1] - p)], [0.5, 0.5]).x,
        lambda p: optimize.root(lambda x: x**2 + p, 3.0, method="lm").x,
        lambda p: optimize.brentq(lambda x: x**3 - (p - 1), -1, 2, maxiter=500),
        lambda p: optimize.newton(lambda x: x**2 - (p - 1), 1.0, lambda x: 2 * x),
        lambda p: optimize.fixed_point(lambda x: p * x, 0.0),
        lambda p: optimize.fsolve(lambda x: np.roll(x, 1) - x + p - 1, np.ones(200)),
    ],
)
def test_no_derivative_at_a_singular_root(solve):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        udiff.jacobian(solve)(1.0)


def test_failures_on_plain_values_are_scipys_own():
    assert not optimize.root(lambda x: x**2 + 1, 3.0).success
    with pytest.warns(RuntimeWarning, match="not making good progress"):
        optimize.fsolve(lambda x: x**2 + 1, 3.0)
    with pytest.warns(scipy.integrate.IntegrationWarning):
        integrate.quad(lambda x: 1 / x, 0, 1)
    assert integrate.quad(math.sin, 0, 1) == scipy.integrate.quad(math.sin, 0, 1)
    assert integrate.solve_ivp(lambda t, y: y**2, (0, 2), [1.0]).status == -1


INTEGRALS = {
    "limits": (
        lambda p: integrate.quad(lambda x: np.cos(p[0] * x), p[0], p[1] ** 2),
        lambda p: (np.sin(p[0] * p[1] ** 2) - np.sin(p[0] ** 2)) / p[0],
    ),
    "equal limits": (lambda p: integrate.quad(np.exp, P[0], p[0]), lambda p: np.exp(p[0]) - np.exp(P[0])),
    "moving jump": (
        lambda p: integrate.quad(lambda x: p[0] * x if x < p[1] else x**2, 0, 2, points=[p[1]]),
        lambda p: p[0] * p[1] ** 2 / 2 + (8 - p[1] ** 3) / 3,
    ),
    "moving kink, backwards": (
        lambda p: integrate.quad(lambda x: abs(x - p[1]), 2, 0, points=[p[1]]),
        lambda p: -(p[1] ** 2 + (2 - p[1]) ** 2) / 2,
    ),
    "late parameter": (
        lambda p: integrate.quad(lambda x, a: a if x < 0.9 else p[1] ** 2, 0, 1, (p[0],), points=[0.9]),
        lambda p: 0.9 * p[0] + 0.1 * p[1] ** 2,
    ),
    "weight": (
        lambda p: integrate.quad(lambda x: np.exp(-p[0] * x), 0, np.inf, weight="cos", wvar=2, epsabs=1e-11),
        lambda p: p[0] / (p[0] ** 2 + 4),
    ),
    "complex": (
        lambda p: integrate.quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True),
        lambda p: (np.exp(1j * p[0] * p[1]) - 1) / (1j * p[0]),
    ),
    "a derivative that cancels": (
        lambda p: integrate.quad(lambda x: 1 + p[0] * x, -1, 1, epsabs=0),
        lambda p: 2 + 0 * p[0],
    ),
    "nested": (
        lambda p: integrate.quad(lambda x: integrate.quad(lambda y: p[0] * x * y, 0, x)[0], 0, p[1]),
        lambda p: p[0] * p[1] ** 4 / 8,
    ),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_quad(name):
    integral, exact = INTEGRALS[name]
    assert_same_derivatives(lambda p: integral(p)[0], exact, 1e-9)


def test_a_first_derivative_in_a_limit_needs_only_values_of_the_integrand():
    assert_close(udiff.grad(lambda b: integrate.quad(math.sin, 0, b)[0])(1.0), math.sin(1), 1e-14)


def test_quad_resolves_a_tiny_direction():
    change = udiff.jvp(lambda p: integrate.quad(lambda x: np.cos(p * x) ** 2, 0, 9)[0], (7.0,), (1e-12,))[1]
    assert_close(1e12 * change, udiff.grad(lambda p: np.sin(18 * p) / (4 * p))(7.0), 1e-9)


def test_quad_at_awkward_limits():
    assert_close(udiff.grad(lambda b: integrate.quad(lambda x: np.sqrt(b - x), 0, b)[0])(1.0), 1, 1e-7)
    assert_close(udiff.grad(lambda a: integrate.quad(lambda x: 1 / x, a, 1, limit=200)[0])(1e-12), -1e12, 1e-14)
    assert_close(udiff.grad(lambda b: integrate.quad(lambda x: 3.0 if x < b else 0.0, 0, b)[0])(1.0), 3, 0)


def test_what_quad_refuses():
    with pytest.raises(ArithmeticError, match="NaN"):
        udiff.grad(lambda a: integrate.quad(lambda x: (1 - np.cos(x)) / x**2, a, 1)[0])(0.0)
    with pytest.raises(ArithmeticError, match="infinite"):
        udiff.grad(lambda b: integrate.quad(lambda x: np.log(1 - x), 0, b)[0])(1.0)
    with pytest.raises(udiff.NoRuleError, match="wvar"):
        udiff.grad(lambda w: integrate.quad(np.exp, 0, 1, weight="cos", wvar=w)[0])(1.0)
    with pytest.raises(udiff.NoRuleError, match="limits"):
        udiff.grad(lambda b: integrate.quad(np.exp, 0, b, weight="cos", wvar=1)[0])(1.0)


def solved(f, t_span, y0, **options):
    return integrate.solve_ivp(f, t_span, y0, **{"method": "DOP853", **TIGHT, **options})


def gaussian(t, y):
    return -2 * t * y


def landing(p, **options):
    """A ball dropped from the height p[1] under the gravity p[0]."""

    def ground(t, y):
        return y[0]

    ground.terminal = True
    return solved(lambda t, y: [y[1], -p[0]], (0, 9), [p[1], 0], events=[lambda t, y: y[0] - 9, ground], **options)


TRAJECTORIES = {
    "initial state": (
        lambda p: solved(logistic, (0, 2), p[:1], args=(P,), t_eval=[0, 1, 2]).y[0],
        lambda p: logistic_exact(np.arange(3), P, p[0]),
    ),
    "span, backwards": (lambda p: solved(gaussian, p, [1]).y[0, [0, -1]], lambda p: np.exp(p[0] ** 2 - p**2)),
    "ends of the span": (lambda p: solved(gaussian, p, [1]).t[[0, -1]], lambda p: p),
    "empty span": (
        lambda p: solved(gaussian, (P[0], p[0]), p[1:]).y[0, -1],
        lambda p: p[1] * np.exp(P[0] ** 2 - p[0] ** 2),
    ),
    "times": (lambda p: solved(gaussian, (2, 0), [1], t_eval=p).y[0], lambda p: np.exp(4 - p**2)),
    "dense output": (
        lambda p: solved(logistic, (0, 2), [0.1], args=(p,), dense_output=True).sol(p[0])[0],
        lambda p: logistic_exact(p[0], p),
    ),
    "time of an event": (lambda p: landing(p).t_events[1][0], lambda p: np.sqrt(2 * p[1] / p[0])),
    "state at an event": (lambda p: landing(p, t_eval=[5]).y_events[1][0, 1], lambda p: -np.sqrt(2 * p[1] * p[0])),
    "last point": (lambda p: landing(p).y[:, -1], lambda p: np.array([0, -1]) * np.sqrt(2 * p[1] * p[0])),
    "moving threshold": (
        lambda p: solved(gaussian, (0, 2), [1], events=lambda t, y: y[0] - p[1]).t_events[0][0],
        lambda p: np.sqrt(-np.log(p[1])),
    ),
    "late parameter": (
        lambda p: solved(
            lambda t, y: [p[0] if t < 1 else p[0] + (t - 1) ** 4 * p[1] ** 2], (0, 2), [0], method="RK45"
        ).y[0, -1],
        lambda p: 2 * p[0] + p[1] ** 2 / 5,
    ),
    "complex": (
        lambda p: solved(lambda t, y: 1j * p[0] * y, (0, 1), [p[1] + 0j]).y[0, -1],
        lambda p: p[1] * np.exp(1j * p[0]),
    ),
    "vectorized": (
        lambda p: solved(lambda t, y: -p[:, None] * y, (0, 1), [1, 1], vectorized=True, atol=[1e-11] * 2).y[:, -1],
        lambda p: np.exp(-p),
    ),
    "given Jacobian": (
        lambda p: solved(lambda t, y: -p * y, (0, 0.2), [1, 1], method="Radau", jac=-np.diag(p)).y[:, -1],
        lambda p: np.exp(-0.2 * p),
    ),
}


@pytest.mark.parametrize("name", TRAJECTORIES)
def test_solve_ivp(name):
    assert_same_derivatives(*TRAJECTORIES[name])


@pytest.mark.parametrize(
    "options", [{"method": "BDF"}, {"method": "Radau"}, {"method": "LSODA", "lband": 1, "uband": 1}]
)
def test_a_large_stiff_system(options):
    n = 150
    mode, rate = np.sin(np.pi * np.arange(1, n + 1) / (n + 1)), (2 * (n + 1) * np.sin(np.pi / (2 * n + 2))) ** 2

    def heat(t, u, p):
        return p[0] * (n + 1) ** 2 * np.diff(u, 2, prepend=0, append=0) - p[1] * u

    jacobian = udiff.jacobian(lambda p: solved(heat, (0, 0.1), mode, args=(p,), rtol=1e-7, **options).y[:, -1])(P)
    assert_close(jacobian, udiff.jacobian(lambda p: mode * np.exp(-0.1 * (p[0] * rate + p[1])))(P), 1e-6)


def test_a_tiny_direction_is_resolved_where_the_state_is_at_rest():
    def final(force):
        return integrate.solve_ivp(lambda t, y: [y[1], force - y[0]], (0, 10), [0, 0], rtol=1e-6, atol=1e-9).y[0, -1]

    assert_close(udiff.jvp(final, (0.0,), (1e-14,))[1] * 1e14, 1 - np.cos(10), 1e-4)


def test_a_parameter_that_cancels_costs_no_steps():
    calls = []

    def f(t, y, p):
        calls.append(t)
        assert len(calls) < 1000
        return -(p * np.exp(y)) / (p * (1 + y**2))

    assert abs(udiff.grad(lambda p: solved(f, (0, 1), [1], args=(p,)).y[0, -1])(0.37)) < 1e-12


def test_a_purely_relative_tolerance():
    slope = udiff.grad(lambda k: solved(lambda t, y: -k * y, (0, 1), [1], atol=0).y[0, -1])(1.0)
    assert_close(slope, -np.exp(-1), 1e-8)


def test_a_long_solve_that_changes_branch():
    def f(t, y, w):
        return [y[1], -(w**2) * y[0] if t < 20 else -(w**2) * y[0] + 0 * t]

    made, jit = [], udiff.jit
    with mock.patch.object(udiff, "jit", lambda g: made.append(jit(g)) or made[-1]):
        by_args = udiff.grad(lambda w: solved(f, (0, 30), [1, 0], args=(w,)).y[0, -1])(1.1)
        by_closure = udiff.hessian(lambda w: solved(lambda t, y: f(t, y, w), (0, 30), [1, 0]).y[0, -1])(1.1)
    assert_close([by_args, by_closure], [-30 * np.sin(33), -900 * np.cos(33)], 1e-7)
    assert [(g.stats.traces, g.stats.eager_runs) for g in made] == [(2, 0), (2, 0)]


def test_a_function_that_takes_derivatives_of_its_own():
    def force(t, y, stiffness):
        q = udiff.DiffArray(y[0])
        q.var = udiff.Variable("q")
        return [y[1], -(stiffness * q**2 / 2).diffs[q]]

    position = udiff.grad(lambda k: solved(force, (0, 1), [1, 0], args=(k,)).y[0, -1])
    assert_close(position(4.0), -np.sin(2) / 4, 1e-8)


def test_an_infinite_sensitivity_is_an_error():
    with pytest.raises(ArithmeticError, match="infinite"):
        udiff.grad(lambda y0: integrate.solve_ivp(lambda t, y: np.sqrt(y), (0, 1), [y0]).y[0, -1])(0.0)
