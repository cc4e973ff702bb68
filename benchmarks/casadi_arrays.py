"""Just enough of NumPy on CasADi's symbols to run the workloads from the same source."""

import math
import operator
import types

import casadi
import numpy
import scipy.sparse


def lifted(a):
    if isinstance(a, list):
        rows = [lifted(row) for row in a]
        return Symbols(casadi.vertcat(*(row.column for row in rows)), (len(rows), *rows[0].shape))
    return a if isinstance(a, Symbols) else Symbols(casadi.DM(numpy.ravel(a)), numpy.shape(a))


def _binary(op):
    def apply(a, b):
        a, b = lifted(a), lifted(b)
        shape = numpy.broadcast_shapes(a.shape, b.shape)
        a, b = (x if x.shape in (shape, ()) else x.move(numpy.broadcast_to, shape) for x in (a, b))
        return Symbols(op(a.column, b.column), shape)

    return apply, lambda a, b: apply(b, a)


def _matmul(a, b):
    a, b = lifted(a), lifted(b)
    return Symbols(casadi.vec(b.transposed(column=True) @ a.transposed()), a.shape[:-1] + b.shape[1:])


class Symbols:
    """A column of symbols that stands for an array in C order."""

    __array_ufunc__ = None

    def __init__(self, column, shape):
        self.column, self.shape = column, tuple(shape)

    def move(self, rearrange, *args):
        labels = numpy.asarray(rearrange(numpy.arange(math.prod(self.shape)).reshape(self.shape), *args))
        return Symbols(self.column[labels.ravel().tolist()], labels.shape)

    def transposed(self, column=False):
        """The transpose as a CasADi matrix, which is stored by columns; a vector is a row unless `column`."""
        shape = self.shape if len(self.shape) == 2 else (*self.shape, 1) if column else (1, *self.shape)
        return casadi.reshape(self.column, *shape[::-1])

    def reshape(self, *shape):
        return Symbols(self.column, numpy.empty(self.shape, []).reshape(*shape).shape)

    def __getitem__(self, key):
        return self.move(operator.getitem, key)

    def __neg__(self):
        return Symbols(-self.column, self.shape)

    T = property(lambda self: self.move(numpy.transpose))
    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __pow__, __rpow__ = _binary(operator.pow)
    __matmul__, __rmatmul__ = _matmul, lambda a, b: _matmul(b, a)


def _sum(a, axis=None, keepdims=False):
    if axis is None:
        return Symbols(casadi.sum1(a.column), ())
    kept = numpy.zeros(a.shape).sum(axis, keepdims=True).shape
    rows = numpy.broadcast_to(numpy.arange(math.prod(kept)).reshape(kept), a.shape).ravel()
    adder = scipy.sparse.csc_matrix((numpy.ones(rows.size), (rows, numpy.arange(rows.size))))
    return Symbols(casadi.DM(adder) @ a.column, kept if keepdims else numpy.empty(kept).squeeze(axis).shape)


def _cross(a, b):
    ahead, behind = (..., [1, 2, 0]), (..., [2, 0, 1])
    return a[ahead] * b[behind] - a[behind] * b[ahead]


def _unary(name):
    return lambda a: Symbols(getattr(casadi, name)(a.column), a.shape)


np = types.SimpleNamespace(
    __name__="casadi",
    array=lifted,
    stack=lifted,
    concatenate=lambda parts: Symbols(column := casadi.vertcat(*(part.column for part in parts)), (column.numel(),)),
    roll=lambda a, *how: a.move(numpy.roll, *how),
    sum=_sum,
    cross=_cross,
    **{name: _unary(name) for name in "exp sin cos tanh sqrt log log1p".split()},
)


def derivative(f, shape, job):
    """The CasADi function for a job, expanded to scalar operations where it is small, which is faster."""
    x = casadi.MX.sym("x", math.prod(shape))
    y = f(Symbols(x, shape)).column
    if x.numel() * y.numel() <= 1000 and x.numel() <= 50:
        function, x = casadi.Function("f", [x], [y]).expand(), casadi.SX.sym("x", x.numel())
        y = function(x)
    if job == "jvp":
        results = [y, casadi.jtimes(y, x, casadi.DM.ones(x.numel()))]
    else:
        results = [casadi.hessian(y, x)[0] if job == "sparse_hessian" else casadi.jacobian(y, x)]
    return casadi.Function("derivative", [x], results)
