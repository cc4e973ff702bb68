import inspect
import threading

import numpy
import pytest
import unumpy

import udiff
import udiff.numpy as np
from tests.cases import CASES
from tests.cases.point import X
from tests.harness import packed
from udiff.array.dispatch import watchers
from udiff.scipy.integrate import solve_ivp


def line_of(f, text):
    lines, first = inspect.getsourcelines(f)
    return f"line {first + next(n for n, line in enumerate(lines) if text in line)} of test_check.py"


def complaint(f, *args, **options):
    with pytest.raises(AssertionError) as caught:
        udiff.check(f, *args, **options)
    assert not watchers
    return str(caught.value)


def rotation(angle):
    if abs(angle) < 1e-6:
        return np.eye(2)
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def with_rule(slope):
    exp = udiff.primitive(lambda x: numpy.exp(x))
    udiff.defjvp(exp, lambda ans, x: lambda g: g * slope(ans))
    return exp


RIGHT = {
    "near a kink": (lambda x: np.maximum(x, 0), [1e-3, -1e-3, 1e-7, -1e-7]),
    "beside a shortcut": (rotation, 1e-5),
    "a shortcut with the right slope": (lambda x: x if abs(x) < 1e-6 else np.sin(x), 0.0),
    "the edge of a domain": (lambda x: x**1.5, 0.0),
    "flat to fifth order": (lambda x: np.sin(x) ** 5, 0.0),
    "many scales": (lambda x: (np.log(x), np.exp(x / 1e10)), [1e-12, 1.0, 1e12]),
    "fast": (lambda x: np.sin(1e4 * x), 1.3),
    "far": (np.sin, 1e6),
    "a narrow peak": (lambda x: np.where(abs(x - 1) < 1e-4, 1 - ((x - 1) / 1e-4) ** 2, 0), 1.00004),
    "float32 in": (np.sin, numpy.float32([0.3, 0.7])),
    "float32 out": (lambda x: np.sin(x.astype(numpy.float32)), [0.3, 0.7]),
    "complex": (lambda z: {"w": np.abs(z) * z}, [1 + 2j]),
    "a pytree of integers": (lambda p: p["a"] ** p["b"], {"a": 2, "b": [3, 4]}),
    "unumpy": (lambda x: unumpy.sum(unumpy.exp(x)), [0.5, 1.0]),
    "second order": (udiff.grad(lambda x: np.prod(np.sin(x))), [0.5, 1.0]),
    "many inputs": (lambda x: np.sum((x[1:] - x[:-1] ** 2) ** 2), numpy.linspace(-1, 1, 5000)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_derivatives_pass(name):
    assert "agrees" in repr(udiff.check(*RIGHT[name]))


def test_no_false_alarm_on_numpys_functions():
    for case in list(CASES.values())[::15]:
        assert udiff.check(packed(case, np), X).shape[1] == X.size


@pytest.mark.parametrize("angle", [0.0, 1e-12, 5e-7, -5e-7])
def test_a_shortcut_branch_is_named_with_its_line(angle):
    message = complaint(rotation, angle)
    assert "d y[0, 1] / d angle is 0, but differences give -1" in message
    assert "shortcut" in message and line_of(rotation, "1e-6") in message and "if abs(angle) < 1e-6:" in message


@pytest.mark.parametrize(
    "f",
    [
        lambda t: 0 * t if t < 1e-8 else np.sin(t),
        lambda t: 0 * t if -1e-3 < t < 1e-3 else np.sin(t),
        lambda t: np.where(abs(t) < 1e-14, 1.0, np.exp(t)),
        lambda t: 1.0 if t == 0 else np.exp(t),
        lambda t: 1.0 if t.value == 0 else np.exp(t),
        lambda t: 1.0 if abs(t.value) < 1e-6 else np.expm1(t) / t,
    ],
)
def test_other_shortcuts(f):
    message = complaint(f, 0.0)
    assert "shortcut" in message and line_of(f, "lambda") in message


@pytest.mark.parametrize(
    ("f", "x", "words"),
    [
        (lambda x: 2 * np.abs(x), [1.0, 0.0], ["d y[1] / d x[1]", "-2 from the left and 2 from the right", "absolute"]),
        (lambda x: np.max(x**2), [1.0, 1.0], ["a kink", "from max"]),
        (lambda x: x if x > 1 else x * x, 1.0, ["a kink", "2 from the left and 1 from the right"]),
        (lambda x: np.floor(x) + x, 1.0, ["a jump", "from floor"]),
        (lambda x: np.abs(x - 777), numpy.arange(2000.0), ["d y[777] / d x[777]", "a kink"]),
    ],
)
def test_kinks_and_jumps(f, x, words):
    message = complaint(f, x)
    assert all(word in message for word in [*words, line_of(f, "lambda")]), message


@pytest.mark.parametrize("slope", [lambda ans: -ans, lambda ans: 0 * ans, lambda ans: ans * (1 + 1e-5)])
def test_a_wrong_rule_is_told_from_a_right_one(slope):
    right, wrong = with_rule(lambda ans: ans), with_rule(slope)

    def f(x):
        y = right(x)
        return wrong(y)

    message = complaint(f, [0.1, 0.9, 0.5])
    assert "d y[1] / d x[1]" in message and "wrong custom rule" in message and line_of(f, "wrong") in message


def test_tolerances():
    f = with_rule(lambda ans: ans * (1 + 1e-5))
    assert udiff.check(f, 1.0, rtol=1e-4).shape == udiff.check(f, 1.0, atol=1e-4).shape == (1, 1)


def test_the_worst_entry_among_many():
    message = complaint(with_rule(lambda ans: ans + 1 + 50 * (abs(ans - 1) < 1e-9)), numpy.linspace(-0.6, 0.4, 101))
    assert "d y[60] / d x[60]" in message


def test_a_small_output_is_checked_beside_a_large_one():
    wrong = with_rule(lambda ans: 2 * ans)
    assert "d y[1] / d x" in complaint(lambda x: (1e20 * x, wrong(x)), 1.0)


@pytest.mark.parametrize("x", [2.0, 1e-14])
def test_a_cut_derivative(x):
    assert "stop_gradient" in complaint(lambda x: 1 + x.value, x)


def test_a_loose_solver_is_named():
    def decay(k, rtol):
        return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=rtol, atol=rtol / 1000).y[0, -1]

    assert "solver's tolerance" in complaint(decay, 2.0, 1e-3, argnums=0)
    assert udiff.check(decay, 2.0, 1e-8, argnums=0).shape == (1, 1)


def test_what_cannot_be_compared():
    rng = numpy.random.default_rng(0)
    assert "other values each time" in complaint(lambda x: x * rng.random(), 1.0)
    assert "is inf" in complaint(np.sqrt, 0.0)
    assert "tangent of subtract turned NaN" in complaint(lambda x: np.sqrt(x) - np.sqrt(2 * x), 0.0)
    with pytest.raises(TypeError, match="takes a function"):
        udiff.check(1.0, 1.0)


def first_nan(f, x, transform=udiff.jacobian):
    with pytest.raises(FloatingPointError) as caught, np.errstate(all="ignore"), udiff.debug_nans():
        transform(f)(x)
    assert not watchers
    return str(caught.value)


def test_debug_nans_names_the_value_and_the_line(any_storage):
    def f(x):
        y = np.log(x - 2)
        return y * 2

    message = first_nan(f, [3.0, 1.0])
    assert message.startswith("The value of log turned NaN at index [1], given -1.")
    assert line_of(f, "log") in message and "y = np.log(x - 2)" in message


def test_debug_nans_sees_tangents(any_storage):
    message = first_nan(lambda x: np.sqrt(x) - np.sqrt(2 * x), [1.0, 0.0])
    assert message.startswith("The tangent of subtract turned NaN at index [1]")
    assert "tangent of absolute" in first_nan(lambda x: np.sum(np.abs(x) ** 2), [1.0, 0.0], udiff.hessian)


def test_debug_nans_in_writes_callbacks_and_data():
    def in_place(x):
        x *= np.inf
        return x

    def row_by_row(row):
        return np.sqrt(-row)

    assert "multiply turned NaN at index [0], given 0 and inf" in first_nan(in_place, [0.0])
    assert line_of(row_by_row, "sqrt") in first_nan(lambda x: np.apply_along_axis(row_by_row, 0, x), [[1.0]])
    assert "came in with an argument" in first_nan(lambda x: x - numpy.array([np.nan]), [1.0])


def test_debug_nans_sees_inside_jit():
    compiled = udiff.jit(udiff.grad(lambda x: np.log(x)))
    assert compiled(2.0) == 0.5
    assert "value of log turned NaN" in first_nan(compiled, -1.0, lambda f: f)


def test_debug_nans_lets_sound_code_and_other_threads_be():
    def f(x):
        out = np.full(2, np.nan)
        out[0], out[1] = np.sqrt(x[0]), np.linalg.norm(x * 0)
        return out

    elsewhere = []
    with udiff.debug_nans():
        jacobian = udiff.jacobian(f)([0.0, 1.0])
        thread = threading.Thread(target=lambda: elsewhere.append(udiff.grad(lambda x: x * np.nan)(1.0)))
        thread.start()
        thread.join()
    assert jacobian.tolist() == [[np.inf, 0], [0, 0]] and numpy.isnan(elsewhere[0])
