"""A jitted function never gives a stale or wrong answer."""

import dataclasses
import enum
import functools
import math
import pickle
import random
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy
import pandas
import pytest
import scipy.interpolate
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import udiff
import udiff.numpy as np
from udiff.compiler import jitted, tracer

X = numpy.array([0.5, 1.5, -1.0])
SCALE = 2.0
settings = types.ModuleType("settings")


def agrees(g, *args):
    assert_allclose(g(*args), g.__wrapped__(*args), rtol=1e-14)


def test_branches_masks_and_computed_indices():
    def f(x):
        while abs(x[0]) < 2:
            x = 2 * x
        y = max(x[0], x[1]) * x if x[2] > 0 else x**2
        return np.sum(y[y > 1]) + [1.0, 2.0, 3.0][int(np.argmax(x))] * x[int(abs(x[1])) % 3]

    g = udiff.jit(udiff.grad(f))
    for x in (X, -X, X * 1.01, X[::-1].copy(), -X * 1.01):
        agrees(g, x)
    assert (g.stats.traces, g.stats.compiled_calls, g.stats.eager_runs) == (3, 5, 0)


def test_choices_that_need_no_guard():
    def f(x):
        chosen = np.where(x > 0, x, x**2) + np.clip(x, 0, 1) + np.sort(x) + np.interp(x, [0, 1, 2], [1, 3, 0])
        chosen[x > 1] = 0
        return chosen * np.max(x) * x[np.argmax(x)]

    g = udiff.jit(udiff.jacobian(f))
    for x in numpy.random.default_rng(0).normal(size=(20, 3)):
        agrees(g, x)
    assert (g.stats.traces, g.stats.eager_runs) == (1, 0)


def test_guards_that_keep_failing_settle_on_eager_runs():
    g = udiff.jit(lambda x, t: x * math.sin(t))
    for t in numpy.linspace(0, 1, 500).tolist():
        agrees(g, X, t)
    assert g.stats.traces <= jitted.MAX_PATHS + 3
    assert "keep changing" in next(iter(g.stats.reasons))


def test_the_cache_is_bounded():
    g = udiff.jit(lambda x: x * 2)
    for n in range(1, 100):
        agrees(g, numpy.ones(n))
    assert len(g._signatures) == jitted.MAX_SIGNATURES and g.stats.traces < 40


def test_infinite_slopes_at_a_later_point():
    g = udiff.jit(udiff.jacobian(lambda x: np.sqrt(x) + np.where(x > 1, np.log(x - 1), 0)))
    with numpy.errstate(all="ignore"):
        for x in ([4.0, 9.0], [0.0, 4.0], [1.0, 0.0], [2.0, 3.0]):
            agrees(g, numpy.array(x))
    assert not g.stats.eager_runs


def test_what_retraces_and_what_does_not():
    g = udiff.jit(udiff.jacobian(lambda t, y, data, power=2: t * data * y**power, argnums=1))
    for t in (1.0, 2.0):
        agrees(g, t, X, X * t)
    assert g.stats.traces == 1
    for args in [(X[:2], X[:2]), (X.astype("f4"), X), (X[::-1], X), (X, X, 3), (X, X, 4), (list(X), 1)]:
        assert_allclose(g(1.0, *args), g.__wrapped__(1.0, *args), rtol=1e-6)
    assert_allclose(g(1.0, X, X, power=3), numpy.diag(3 * X**3))
    assert (g.stats.traces, g.stats.eager_runs) == (8, 0)


def scaled(x):
    return SCALE * x


@dataclasses.dataclass
class Model:
    weights: numpy.ndarray
    unused: object = None
    bias = 1.0

    @property
    def shift(self):
        return self.bias * 2

    def __call__(self, x):
        return self.weights * x**2 + self.shift * x

    @udiff.jit
    def method(self, x):
        return self(x)


class Slotted:
    __slots__ = ("k",)


def test_captured_state(monkeypatch):
    rate, weights, table, model, slotted = (
        2.0,
        X.copy(),
        {"a": [1.0, X.copy()]},
        Model(X.copy(), random.Random()),
        Slotted(),
    )
    slotted.k = settings.gain = 1.0
    with udiff.DiffArrayBackend():
        constant = np.ones(3)
    shifted = functools.partial(np.add, weights[::-1])

    def f(x, default=X.copy()):  # noqa: B008
        captured = rate * weights * table["a"][0] * table["a"][1] * slotted.k * settings.gain * constant
        return shifted(scaled(x) * captured * default) * model(x)

    g = udiff.jit(udiff.jacobian(f))

    def rebind():
        nonlocal rate
        rate = 3.0

    changes = [
        rebind,
        lambda: weights.__setitem__(1, 7),
        lambda: table["a"].__setitem__(0, 5.0),
        lambda: table["a"][1].fill(2),
        lambda: table.update(a=[3.0, X]),
        lambda: monkeypatch.setitem(globals(), "SCALE", 5.0),
        lambda: setattr(settings, "gain", 4.0),
        lambda: setattr(slotted, "k", 2.0),
        lambda: setattr(model, "weights", X * 3),
        lambda: model.weights.__imul__(2),
        lambda: monkeypatch.setattr(Model, "bias", 3.0),
        lambda: setattr(model, "bias", 4.0),
        lambda: f.__defaults__[0].fill(3),
        lambda: constant.__setitem__(0, 2),
        lambda: monkeypatch.setitem(globals(), "scaled", np.sin),
        lambda: udiff.defjvp(np.sin, lambda ans, x: lambda g: 2 * g),
    ]
    monkeypatch.setattr(jitted, "MAX_PATHS", 100)
    for count, change in enumerate([lambda: None, *changes], 1):
        change()
        agrees(g, X)
        agrees(g, X * 2)
        assert (g.stats.traces, g.stats.eager_runs) == (count, 0)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: np.poly1d([1.0, 2, 3]), lambda p: p.__setitem__(0, 7)),
        (lambda: np.polynomial.Polynomial([1.0, 2, 3]), lambda p: p.coef.fill(7)),
        (lambda: scipy.interpolate.CubicSpline([0, 1, 2], [1, 0, 3]), lambda s: s.c.fill(7)),
        (lambda: scipy.sparse.eye_array(3, format="csr").dot, lambda dot: dot.__self__.data.fill(7)),
        (lambda: pandas.Series(X).mul, lambda mul: mul.__self__.__setitem__(0, 7)),
    ],
)
def test_libraries_objects(make, change):
    captured = make()
    g = udiff.jit(lambda x: np.asarray(captured(x)))
    for _ in range(2):
        agrees(g, X)
        agrees(g, X)
        change(captured)


def test_a_jitted_method_and_a_jitted_function_inside():
    model = Model(X.copy())
    outer = udiff.jit(lambda x: model.method(x) + 1)
    for _ in range(2):
        assert_allclose(model.method(X), model(X))
        assert_allclose(outer(X), model(X) + 1)
        model.weights += 1
    assert not outer.stats.eager_runs


@pytest.mark.parametrize(
    ("noise", "word"),
    [
        (numpy.random.default_rng(0).normal, "random"),
        (lambda: numpy.random.normal(), "random"),
        (lambda: np.random.normal(), "random"),
        (lambda rng=np.random.default_rng(0): rng.normal(), "generator"),  # noqa: B008
        (lambda: random.random(), "random"),
        (lambda: time.perf_counter(), "time"),
        (functools.partial(next, iter(range(1, 9))), "iterator"),
    ],
)
def test_state_that_cannot_be_compared(noise, word):
    g = udiff.jit(udiff.grad(lambda x: x * noise()))
    assert len({g(1.0) for _ in range(3)}) == 3
    assert g.stats.eager_runs == 3 and word in "".join(g.stats.reasons).lower()


def test_a_generator_on_a_line_that_does_not_run():
    rng = numpy.random.default_rng(0)

    def f(x):
        if x[0] > 1:
            return x + rng.normal()
        return x

    g = udiff.jit(f)
    agrees(g, X)
    assert g.stats.compiled_calls == 1
    assert_array_equal([g(X + 1), g(X + 1)], X + 1 + numpy.random.default_rng(0).normal(size=(2, 1)))


def test_a_function_that_writes():
    calls, x = [0], X.copy()

    def counting(x):
        calls[0] += 1
        return x * calls[0]

    def overwriting(x):
        x[0] += 1
        return x.sum()

    g, h = udiff.jit(counting), udiff.jit(overwriting)
    assert [g(1.0) for _ in range(3)] == [1, 2, 3]
    assert [h(x) for _ in range(2)] == [2, 3] and x[0] == 2.5
    assert "state" in "".join(g.stats.reasons) and "arguments" in "".join(h.stats.reasons)


def test_errors_are_the_functions_own():
    g = udiff.jit(lambda x, i: x[i] * 2)
    agrees(g, X, numpy.array([0, 2]))
    with pytest.raises(IndexError):
        g(X, numpy.array([0, 3]))

    def inverse_or_zero(a):
        try:
            return np.linalg.inv(a)
        except numpy.linalg.LinAlgError:
            return 0 * a

    for first, second in ((numpy.eye(2), numpy.ones((2, 2))), (numpy.ones((2, 2)), numpy.eye(2))):
        h = udiff.jit(inverse_or_zero)
        agrees(h, first)
        agrees(h, second)
    hidden = udiff.jit(udiff.grad(lambda x: 1.0 if x == 0 else x))
    hidden(1.0)
    with pytest.raises(udiff.HiddenSlopeError):
        hidden(0.0)


def test_floating_point_errors_that_the_function_asks_for():
    def log_or_zero(x):
        try:
            with np.errstate(invalid="raise"):
                return np.log(x)
        except FloatingPointError:
            return 0 * x

    g = udiff.jit(log_or_zero)
    agrees(g, abs(X))
    agrees(g, X)


def test_branches_on_the_type_of_an_argument():
    g = udiff.jit(lambda x, t: x * (2 if isinstance(t, float) else 3))
    h = udiff.jit(lambda x: x**2 if hasattr(x, "shape") else None)
    for _ in range(3):
        agrees(g, X, 1.0)
        agrees(h, X)
    assert "types" in "".join(g.stats.reasons) and not h.stats.eager_runs


def test_a_primitive_is_called_on_numbers():
    buffer = numpy.zeros(3)
    root = udiff.primitive(lambda x: numpy.array([math.sqrt(v) for v in x]))
    udiff.defjvp(root, lambda ans, x: lambda g: g / (2 * ans))
    g = udiff.jit(udiff.jacobian(lambda x: root(x) + buffer if x.min() > 0 else x))
    for x in (abs(X), abs(X) + 1, X):
        agrees(g, x)
    assert (g.stats.traces, g.stats.eager_runs) == (2, 0)


@pytest.mark.parametrize("size", [3, 1000])
def test_results_are_fresh(size):
    x = numpy.arange(float(size))
    x.flags.writeable = False
    g = udiff.jit(lambda x: {"same": x, "twice": [x + 1, x + 1], "fixed": numpy.ones(2), "note": "text"})
    sparse = udiff.jit(udiff.jacobian(np.sin, sparse=True))
    for _ in range(3):
        result, matrix = g(x), sparse(x)
        result["twice"][0][:] = 0
        assert_array_equal([result["same"], result["twice"][1] - 1], [x, x])
        assert result["fixed"].sum() == 2 and result["note"] == "text"
        assert_allclose(matrix.diagonal(), numpy.cos(x))
        for array in (result["same"], result["fixed"], matrix.data, matrix.indices, matrix.indptr):
            array[:] = 0
    assert g.stats.compiled_calls == sparse.stats.compiled_calls == 3


def test_a_jitted_function_can_be_differentiated_and_pickled():
    assert_allclose(udiff.jacobian(udiff.jit(udiff.grad(lambda x: np.sum(x**3))))(X), numpy.diag(6 * X))
    assert_array_equal(pickle.loads(pickle.dumps(udiff.jit(scaled)))(X), 2 * X)


def test_a_trace_that_is_too_long(monkeypatch):
    monkeypatch.setattr(tracer, "MAX_NODES", 50)
    g = udiff.jit(lambda x: functools.reduce(lambda y, _: np.sin(y), range(60), x))
    agrees(g, X)
    assert "longer than 50" in "".join(g.stats.reasons)


def test_threads():
    g = udiff.jit(udiff.grad(lambda x: np.sum(np.sin(x) * np.roll(x, 1)) if x[0] > 0 else np.sum(x**2)))
    points = numpy.random.default_rng(0).normal(size=(100, 20_000))
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(g, points)), list(map(g.__wrapped__, points)), atol=1e-14)


class Helper:
    def __init__(self):
        self.scale = SCALE


class Mode(enum.Enum):
    ON = 1

    def scale(self):
        return SCALE


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * Helper().scale,
        lambda x: x * Mode.ON.scale(),
        lambda x, through=numpy.frompyfunc(scaled, 1, 1): x * through(1.0),  # noqa: B008
        lambda x: x * getattr(Helper, "added_later", 1.0),
    ],
)
def test_state_by_indirect_routes(f, monkeypatch):
    g = udiff.jit(f)
    agrees(g, X)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    monkeypatch.setattr(Helper, "added_later", 3.0, raising=False)
    agrees(g, X)


@pytest.mark.parametrize("noise", [lambda: scipy.stats.norm.rvs(), lambda: scipy.stats.qmc.Sobol(1).random(1)[0, 0]])
def test_randomness_inside_scipy(noise):
    g = udiff.jit(lambda x: x + noise())
    assert len({g(1.0) for _ in range(4)}) == 4


def is_definite(a):
    try:
        np.linalg.cholesky(a)
    except numpy.linalg.LinAlgError:
        return 0.0
    return 1.0


def guarded_inverse(t):
    try:
        return 1 / t
    except ZeroDivisionError:
        return 0.0


def by_pattern(t):
    match t:
        case float():
            return 2 * t
    return 3 * t


def filled(a):
    b = np.zeros_like(a)
    b[1] = a[0]
    return b


increment = udiff.primitive(lambda a: a.__iadd__(1))
weighted = udiff.primitive(lambda options, a: a * options["weight"])


def reweighted(a):
    options = {"weight": 1.0}
    first = weighted(options, a)
    options["weight"] = 5.0
    return first + weighted(options, a)


MASKED = numpy.ma.array(X, mask=[0, 1, 0])
INTEGERS = numpy.array([2, 1, 1])


@pytest.mark.parametrize(
    ("f", "calls"),
    [
        (lambda d: np.concatenate(list(d.values())), [{"a": X, "b": -X}, {"b": -X, "a": X}]),
        (lambda a: len(np.where(a > 1)[0]) * a, [X, X + 1]),
        (lambda k: np.repeat(X, k).sum() * np.repeat(X, k).size, [0 * INTEGERS, INTEGERS, 2 * INTEGERS]),
        (filled, [X, 2 * X]),
        (lambda a: numpy.array([a[0] * 2, a[1]]), [X, 2 * X]),
        (lambda a: increment(a * 1) + a * 1, [X, 2 * X]),
        (reweighted, [X, 2 * X]),
        (lambda a: a * scipy.sparse.issparse(udiff.jacobian(np.sin, sparse=True)(a)), [0 * X, X]),
        (is_definite, [numpy.eye(2), -numpy.eye(2)]),
        (lambda a: (a * MASKED).sum(), [X, -X]),
        (lambda t: t * (2 if isinstance(t, float) else 3), [0.0, 1.0]),
        (by_pattern, [0.0, 1.0]),
        (lambda t: X * ((t > 0) + (t > 1)), [0.5, 2.0]),
        (guarded_inverse, [1.0, 0.0]),
        (lambda t: t**0.5, [1.0, -1.0]),
        (lambda t: math.atan2(t, -1), [0.0, -0.0]),
        (lambda t: {f"{t}": round(t, 1), "close": np.allclose(t, 1)}, [1.0, 2.0]),
        (lambda record: X * record["a"], list(numpy.array([(1.0,), (2.0,)], [("a", float)]))),
    ],
)
def test_later_calls_that_differ_in_more_than_numbers(f, calls):
    g = udiff.jit(f)
    for argument in calls * 2:
        actual, expected = g(argument), f(argument)
        numpy.testing.assert_equal(actual, expected)
        assert type(actual) is type(expected)


def test_errors_at_a_later_point():
    inverse = udiff.jit(np.linalg.inv)
    agrees(inverse, numpy.eye(3))
    with pytest.raises(numpy.linalg.LinAlgError):
        inverse(numpy.arange(1.0, 10).reshape(3, 3))
    reciprocal = udiff.jit(lambda a: 1 / a)
    agrees(reciprocal, X)
    with numpy.errstate(all="raise"), pytest.raises(FloatingPointError):
        reciprocal(0 * X)


def test_effects_happen_once_and_with_plain_values():
    history = []

    def logged(x):
        history.append(x.sum())
        x[0] = 5
        return x

    g = udiff.jit(logged)
    for _ in range(3):
        g(X.copy())
    assert [type(total) for total in history] == [numpy.float64] * 3


def test_equal_static_arguments_share_a_trace():
    model = Model(X.copy())
    g = udiff.jit(lambda x, part, nothing, method: method(x)[part] + nothing.sum())
    for _ in range(3):
        agrees(g, X, slice(0, 2), numpy.zeros(0), model.__call__)
    assert (g.stats.traces, g.stats.eager_runs) == (1, 0)


def test_a_right_hand_side_compiles():
    for f in (filled, lambda a: numpy.array([a[0] * 2, a[1]]), reweighted):
        g = udiff.jit(f)
        agrees(g, X)
        agrees(g, 2 * X)
        assert (g.stats.traces, g.stats.eager_runs) == (1, 0)


def test_a_closure_over_a_moving_value():
    assert udiff.grad(lambda q: udiff.jit(udiff.grad(lambda a: (a * a * q).sum()))(X).sum())(2.0) == 2 * X.sum()


def test_an_array_in_a_cache():
    table = functools.lru_cache(lambda n: numpy.ones(n))
    g = udiff.jit(lambda a: a * table(3))
    for _ in range(4):
        agrees(g, X)
        table(3)[:] *= 2


@dataclasses.dataclass
class Beam:
    load: float = 2.0
    random: float = 0.5

    def bent(self, x):
        return np.sin(x) * self.load + self.random


def test_names_may_be_those_of_functions_that_read_files():
    load, beam, table = X.copy(), Beam(), {"load": 3.0}
    g = udiff.jit(lambda x: np.cos(beam.bent(x)) * load + beam.load + table["load"])
    agrees(g, X)
    load[0] = beam.load = table["load"] = 7.0
    agrees(g, X)
    assert g.stats.eager_runs == 0


def test_a_file_is_noticed_however_its_reader_is_reached(tmp_path):
    path, holder = str(tmp_path / "a.bin"), types.SimpleNamespace(np=numpy)
    for f in (
        lambda x: x * numpy.fromfile(path),
        lambda x: x * holder.np.fromfile(path),
        lambda x, xp=numpy: x * xp.fromfile(path),
        lambda x: x * (numpy if path else holder).fromfile(path),
        lambda x: x * getattr(numpy, "fromfile")(path),  # noqa: B009
    ):
        g = udiff.jit(f)
        for contents in (X, 2 * X):
            contents.tofile(path)
            agrees(g, X)
