"""The point at which every case is differentiated, and constants to go with it."""

import numpy

# The point: shape (3, 4), entries well apart from each other, inside (0.1, 0.9).
_rng = numpy.random.default_rng(0)
X = _rng.permutation(numpy.linspace(0.13, 0.87, 12)).reshape(3, 4)
X += _rng.uniform(-0.01, 0.01, X.shape)

# Constants that are not differentiated.
C = _rng.uniform(0.5, 1.5, (3, 4))
MASK = numpy.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], dtype=bool)
HOLES = numpy.where(MASK, 0.0, numpy.nan)
INDEX = numpy.array([2, 0, 2, 1])
PICK = numpy.array([[3, 0], [1, 2], [2, 0]])
GRID = numpy.array([0.0, 1.0, 2.5, 4.5])
DIAGONAL = numpy.diag([2.0, 4.0, 7.0])


def square(x):
    """A well-conditioned 3 x 3 matrix with distinct real eigenvalues."""
    return x[:, :3] + DIAGONAL


def spd(x):
    """A symmetric positive definite 3 x 3 matrix."""
    return x @ x.T + DIAGONAL


def cube(x):
    return x.reshape(2, 3, 2)


def cplx(x):
    return x + 1j * x[::-1] ** 2


def mutated(x, change):
    """Apply an in-place operation to a fresh array and return that array."""
    y = x * 1.0
    change(y)
    return y
