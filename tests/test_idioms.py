"""Code that asks what an array is, and takes it apart or hands it to other libraries."""

import copy
import enum
import importlib
import io
import logging
import numbers
import operator
import pickle
import subprocess
import sys

import numpy
import pandas
import pytest
from numpy.testing import assert_array_equal

import udiff
import udiff.numpy as np
from tests.harness import assert_close, differences
from tests.test_variables import variable
from udiff import DiffArray, DiffArrayBackend, DroppedDerivativeError

X = numpy.array([0.3, 0.7, 1.1])
SERIES, FRAME = pandas.Series([1.0, 2.0, 4.0]), pandas.DataFrame(numpy.arange(1.0, 10).reshape(3, 3))
CLASSES = "ndarray generic number inexact floating complexfloating integer float64 float32 complex128 int64 ufunc"


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("part", [lambda a: a, lambda a: a[0], lambda a: a[0, ...], lambda a: a.sum()])
def test_type_tests_answer_as_for_the_value(dtype, part):
    plain, x = part(X.astype(dtype)), part(variable(X.astype(dtype)))
    for name in CLASSES.split():
        expected = isinstance(plain, getattr(numpy, name))
        assert isinstance(x, getattr(np, name)) == isinstance(plain, getattr(np, name)) == expected
    assert isinstance(x, np.ScalarType) == isinstance(plain, numpy.ScalarType)
    for backend in (DiffArrayBackend(), io.StringIO()):
        with backend:
            assert (np.isscalar(x), np.iterable(x)) == (numpy.isscalar(plain), numpy.iterable(plain))
    assert isinstance(x, numbers.Number) == isinstance(plain, numbers.Number)


@pytest.mark.parametrize("name", ["float64", "float32", "half", "complex128", "longdouble", "int32", "uint8"])
def test_scalar_types_are_still_dtypes(name):
    twin, original = getattr(np, name), getattr(numpy, name)
    dtype = numpy.zeros(1, twin).dtype
    assert dtype.type is original and dtype == twin and twin == dtype and dtype.type == twin
    assert {original: 1}[twin] == 1 and type(twin(1)) is original and pickle.loads(pickle.dumps(twin)) is original
    assert numpy.issubdtype(twin, np.number) and numpy.issubdtype(dtype, twin) and issubclass(original, twin)
    assert numpy.issubdtype(twin, np.floating) == numpy.issubdtype(original, numpy.floating)
    assert np.isdtype(dtype, twin) and SERIES.astype(twin).dtype == original
    assert (numpy.finfo if dtype.kind in "fc" else numpy.iinfo)(twin).bits


def test_twin_classes_are_bases_and_annotations():
    class Tagged(np.ndarray):
        pass

    assert Tagged.__bases__ == (numpy.ndarray,) and not isinstance(X, Tagged)
    assert isinstance(X, np.ndarray | None) and np.ndarray[int, np.dtype[np.float64]]
    assert isinstance(np.sin, np.ufunc) and isinstance(numpy.sin, np.ufunc) and not isinstance(np.sum, np.ufunc)
    assert isinstance(numpy.poly1d([1]), np.poly1d) and type(np.poly1d([1.0, 2]).c) is numpy.ndarray
    assert pickle.loads(pickle.dumps(np.polynomial.Legendre([1, 2]))) == numpy.polynomial.Legendre([1, 2])


@pytest.mark.parametrize("name", ["ma", "ma.core", "typing", "exceptions", "lib.recfunctions", "char"])
def test_other_submodules_are_numpys(name):
    assert importlib.import_module(f"udiff.numpy.{name}") is importlib.import_module(f"numpy.{name}")


def test_names_that_hold_no_floats():
    with DiffArrayBackend(), np.errstate(divide="ignore"), np.printoptions(precision=2):
        assert np.geterr()["divide"] == "ignore" and str(np.array([1 / 3])) == "[0.33]"
        assert np.diff(np.array(["2020-01-01", "2020-01-03"], np.datetime64))[0] == np.timedelta64(2, "D")
        assert np.array(["a", 1.5, None], dtype=object).tolist() == ["a", 1.5, None]
        assert np.zeros(2, [("a", np.float64)])["a"].shape == np.broadcast_shapes(2, 1)
        assert_array_equal(np.mask_indices(3, np.triu), numpy.triu_indices(3))
        assert_array_equal(np.from_dlpack(np.hanning(3)), numpy.hanning(3))


def test_arrays_made_under_the_backend_take_derivatives():
    x = variable(X)
    with DiffArrayBackend():
        made = [np.float64([1, 1, 1]), np.r_[1.0, 1, 1], np.broadcast_arrays(X, 1.0)[1].copy(), np.ones(3).view()]
    for array in made:
        array *= x
        assert_array_equal(np.ndarray.flatten(array).diffs[x], numpy.eye(3))


def test_assertions_compare_values():
    np.testing.assert_allclose(variable(X), [variable(0.3), 0.7, 1.1])
    with pytest.raises(AssertionError):
        np.testing.assert_array_equal(variable(X), 2 * X)


def test_text(caplog):
    x = variable(X)
    assert f"{x[0]:.2f} {x}" == "%.2f %s" % (x[0], x) == f"0.30 {X}"  # noqa: UP031
    logging.getLogger(__name__).warning("%.1e", x[1])
    assert caplog.messages == ["7.0e-01"]


def test_flags_by_name():
    x = variable(X)
    x.flags["WRITEABLE"] = False
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 1


def test_every_attribute_of_an_ndarray_is_there():
    assert [name for name in dir(numpy.ndarray) if name[0] != "_" and not hasattr(DiffArray, name)] == []


@pytest.mark.parametrize(
    "read", [lambda a: a.tobytes(), lambda a: bytes(a.data), lambda a: a.view("i8"), lambda a: a.byteswap()]
)
def test_raw_memory(read):
    assert_array_equal(read(DiffArray(X)), read(X))
    with pytest.raises(DroppedDerivativeError, match=r"x\.value"):
        read(variable(X))


@pytest.mark.parametrize("index", [(), (4,), (-1,), (1, 2), ((0, 1),), (6,), (2, 0)])
def test_item(index):
    plain = numpy.arange(6, dtype="f4").reshape(2, 3)
    try:
        expected = plain.item(*index)
    except (IndexError, ValueError) as error:
        with pytest.raises(type(error)):
            variable(plain).item(*index)
    else:
        assert type(DiffArray(plain).item(*index)) is float
        item = variable(plain).item(*index)
        assert (item.value, item.dtype) == (expected, float)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_copies_keep_the_derivative(duplicate, any_storage):
    def f(x):
        y = duplicate(np.sin(x) * x[::-1] + x.sum())
        y[0] *= duplicate(x[1] * x[2])
        return y * duplicate([x])[0]

    assert_close(udiff.jacobian(f)(X), differences(f)(X), 1e-8)
    assert_close(udiff.hessian(f)(X), differences(udiff.jacobian(f))(X), 1e-8)
    x = variable(X)
    assert_array_equal(duplicate(x**2).diffs[x], numpy.diag(2 * X))


def test_a_pickle_in_another_process():
    code = """if True:
        import pickle, sys, numpy, udiff
        moving, constant = pickle.load(sys.stdin.buffer)
        assert (moving.value == constant * 1).all()
        for use in (lambda: 2 * moving, lambda: numpy.sin(moving), lambda: moving.sum(), lambda: constant + moving):
            try:
                use()
            except udiff.DroppedDerivativeError:
                continue
            sys.exit(1)
        pickle.dump(moving, sys.stdout.buffer)"""
    x = variable(X)
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps((x, DiffArray(X))), stdout=-1, check=True)
    assert_array_equal(pickle.loads(done.stdout).diffs[x], numpy.eye(3))


@pytest.mark.parametrize(
    "f",
    [
        lambda np, x: numpy.array([x[0], x[1] * x[2], 2.0]),
        lambda np, x: numpy.sin(numpy.array(list(x))) @ numpy.ones((3, 2)),
        lambda np, x: np.linalg.norm(numpy.array(list(x))) * np.cumsum(numpy.array(list(x))),
        lambda np, x: np.asarray(x.astype(object), float) * x.astype(object),
        lambda np, x: np.stack(list(np.array([x, x[:2] ** 2, "text"], dtype=object)[1])),
        lambda np, x: np.exp(FRAME.values.dot(x / 9).dot(X) - X.dot(x) * x),
        lambda np, x: numpy.polynomial.Chebyshev([1, 2, 3], domain=[0, 2])(x),
        lambda np, x: np.nan_to_num(np.array([[x[0], None], ["1.5", x[1]]], float)),
        lambda np, x: np.mean(pandas.Series(list(x))) * np.exp(pandas.Series(list(x))),
    ],
)
def test_object_arrays_are_unpacked(f):
    assert_close(udiff.jacobian(lambda x: f(np, x))(X), differences(lambda x: numpy.array(f(numpy, x), float))(X), 1e-8)


@pytest.mark.parametrize("table", [SERIES, FRAME], ids=lambda table: type(table).__name__)
@pytest.mark.parametrize("combine", [operator.sub, operator.truediv, operator.pow, np.hypot, numpy.multiply, np.dot])
def test_pandas_operands(table, combine):
    def f(x, table):
        return np.stack([combine(x, table), combine(table, x)]) + combine(table, x[0]).sum()

    assert_close(udiff.jacobian(f)(X, table), differences(lambda x: f(x, table.to_numpy()))(X), 1e-7)


def test_a_container_that_converts_itself_with_the_twin():
    class Spectrum:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return np.array(self.values, dtype)

    def f(x):
        return np.asarray(Spectrum(x)) * Spectrum(X) + np.sum([Spectrum(x**2)]) * np.cos(Spectrum(x))

    assert_close(udiff.jacobian(f)(X), differences(f)(X), 1e-8)


def test_pandas_products_and_inputs():
    assert_close(udiff.jacobian(lambda x: FRAME @ x + x @ FRAME + SERIES @ x)(X), (FRAME + FRAME.T + SERIES).values, 0)
    assert_close(udiff.grad(lambda x: np.mean((FRAME @ x) ** 2))(X), 2 / 3 * FRAME.T @ FRAME @ X, 1e-13)
    assert_close(udiff.grad(lambda x: np.sum(x**2))(FRAME), 2 * FRAME.values, 0)


def test_constants_in_other_libraries():
    from matplotlib.figure import Figure
    from scipy import integrate, interpolate, ndimage, signal, stats

    def uses(np):
        t = np.linspace(0, 1, 9)
        y, axes = np.sin(t), Figure().subplots()
        table = pandas.DataFrame({"t": t, "y": y}, index=np.arange(9)).assign(z=y * y[1], top=y.max())
        axes.scatter(t, y, c=y, s=y + 1), axes.contourf(t, t, np.outer(t, y)), axes.set_xlim(t[0], t[-1])
        axes.errorbar(t, y, y / 2), axes.bar(t, y, t[1]), axes.fill_between(t, y), axes.imshow(np.outer(t, y))
        return [
            *(axes.plot(t, y)[0].get_xydata(), axes.hist(y)[0], table.values, table.z.dtype),
            *(pandas.Series(y).rolling(2).mean(), (table.y * t).index, table[table.y > y[3]].values),
            *(interpolate.CubicSpline(t, y)(t / 2), ndimage.gaussian_filter(y, t[-1]), stats.norm.cdf(y, t[1])),
            *(signal.savgol_filter(y, 5, 2), integrate.solve_ivp(lambda _, u: -np.array(u), t[:2], y).y),
        ]

    with DiffArrayBackend():
        results = uses(np)
    for result, expected in zip(results, uses(numpy), strict=True):
        assert_array_equal(result, expected)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda a: numpy.ma.masked_greater(a, 3), numpy.matrix])
@pytest.mark.parametrize("combine", [operator.mul, operator.add, operator.truediv, numpy.multiply, np.dot])
def test_matrices_and_masked_arrays(make, combine):
    plain = numpy.array([[1.0, 2.0], [3.0, 5.0]])
    other = make(plain.T)
    for order in (1, -1):
        refused = [variable(plain), variable(2.0)]
        if isinstance(other, numpy.matrix) and combine in (operator.mul, numpy.multiply):
            refused.append(DiffArray(plain))
        else:
            result, expected = combine(*(DiffArray(plain), other)[::order]), combine(*(plain, other)[::order])
            assert type(result) is type(expected) and result.tolist() == expected.tolist()
        for array in refused:
            with pytest.raises(TypeError, match=type(other).__name__):
                combine(*(array, other)[::order])


def test_subclasses_of_numbers_as_operands():
    class Metres(float):
        pass

    count = enum.IntEnum("Count", "ONE TWO").TWO
    assert udiff.grad(lambda x: Metres(3) * x**count + np.hypot(x, Metres(0)))(2.0) == 13
