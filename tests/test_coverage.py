"""All that NumPy lets an array override has a rule, or a true declaration that it needs none."""

import importlib
import io
import warnings

import numpy
import pytest
from numpy.testing import assert_equal, overrides

import udiff
import udiff.numpy
from tests.cases.point import C, X
from udiff.errors import NoRuleError
from udiff.rules.equivalents import values_of
from udiff.rules.kinds import Constant, Refused, find, name_of

MODULES = "numpy numpy.linalg numpy.fft numpy.lib.scimath numpy.lib.stride_tricks numpy.lib.recfunctions".split()
MODULES += ["numpy.char", "numpy.polynomial.polynomial", "numpy.strings"]


def overridable():
    """Its functions and public ufuncs. Those that take `like=` are listed under a stand-in of the same name."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        modules = [importlib.import_module(name) for name in MODULES]
        public = {id(item) for module in modules for name, item in vars(module).items() if name[0] != "_"}
    functions = {
        vars(numpy).get(func.__name__, func) if func.__module__ == "numpy" else func
        for func in overrides.get_overridable_numpy_array_functions()
    }
    return functions | {ufunc for ufunc in overrides.get_overridable_numpy_ufuncs() if id(ufunc) in public}


OVERRIDABLE = sorted(overridable(), key=name_of)


def declared(kind, but=()):
    funcs = [func for func in OVERRIDABLE if isinstance(find(func), kind) and func.__name__ not in but]
    return pytest.mark.parametrize("func", funcs, ids=name_of)


def test_everything_has_a_rule_or_a_declaration():
    assert len(OVERRIDABLE) > 400
    assert not [name_of(func) for func in OVERRIDABLE if find(func) is None]


def test_every_method_of_an_ndarray_that_computes():
    about_memory = "base byteswap ctypes data dump dumps getfield resize setfield to_device tobytes tofile".split()
    present = [name for name in dir(numpy.ones(1)) if hasattr(numpy.ones((1, 1)), name) and not name.startswith("_")]
    assert not set(present) - set(dir(udiff.DiffArray)) - {*about_memory, "tostring"}


def counted(x):
    """Integers that follow from `x`, for the functions that take nothing else."""
    return (x * 4).astype(int)


ARGUMENTS = {
    "argpartition": lambda x: (x, 1),
    "can_cast": lambda x: (x, complex),
    "diag_indices_from": lambda x: (x[:, :3],),
    "digitize": lambda x: (x, x[0, :1] / 2),
    "einsum_path": lambda x: ("ij,ij", x, x),
    "eye": lambda x: (counted(x)[0, 0],),
    "identity": lambda x: (counted(x)[0, 0],),
    "ix_": lambda x: (counted(x)[0],),
    "packbits": lambda x: (counted(x),),
    "ravel_multi_index": lambda x: (tuple(counted(x)), (4, 4, 4)),
    "searchsorted": lambda x: (x[0, :1] / 2, x),
    "tri": lambda x: (counted(x)[0, 0],),
    "unpackbits": lambda x: (counted(x).astype(numpy.uint8),),
    "unravel_index": lambda x: (counted(x), (2, 2)),
    **dict.fromkeys(["ones", "zeros"], lambda x: (counted(x)[0],)),
    **dict.fromkeys("allclose array_equal array_equiv in1d isclose isin".split(), lambda x: (x, C * x)),
    **dict.fromkeys(["array2string", "array_repr", "array_str"], lambda x: (x, 80, 2)),
}
TAKE_NO_FLOATS = "frombuffer fromfile fromstring genfromtxt loadtxt isnat".split()
UNINITIALISED = ["empty", "empty_like"]


@declared(Constant, but=TAKE_NO_FLOATS + UNINITIALISED)
def test_a_constant_function_is_level(func):
    def call(x):
        if isinstance(func, numpy.ufunc):
            operand = x * 3 if any(loop.startswith("d") for loop in func.types) else counted(x)
            return func(*[operand, operand[::-1] + 1][: func.nin])
        return func(*ARGUMENTS.get(func.__name__, lambda x: (x,))(x))

    def moving(x):
        found.append(call(x))
        return x

    found = []
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        expected = call(X)
        assert_equal(call(X + 1e-7 * C), expected)
        udiff.jacobian(moving)(X)
    assert_equal(values_of(found[0]), expected)


@declared(Refused)
def test_a_refused_function_says_so(func):
    def f(x):
        args = (io.BytesIO(), x) if func.__name__.startswith("save") else (x,) * getattr(func, "nin", 1)
        return x.__array_function__(func, (type(x),), args, {})

    with pytest.raises(NoRuleError, match=func.__name__):
        udiff.jacobian(f)(X)
