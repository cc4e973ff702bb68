"""`udiff.numpy.random`: NumPy's numbers for the same seed, and the derivative with the noise held fixed."""

import copy

import numpy
import pytest

import udiff
import udiff.numpy as np
from tests.harness import assert_close, differences

X = numpy.array([0.4, 1.3, 2.1])


def _shuffled(random, x):
    rows = x[:, None] * x
    random.shuffle(rows)
    return rows


def _added_to(random, x):
    noise = random.standard_normal(3)
    noise += x
    return noise**2


DRAWS = {
    **{
        name: lambda random, x, name=name: getattr(random, name)(x[0], x[1:], (4, 2)) * getattr(random, name)(x[0], 2)
        for name in ("normal", "laplace", "logistic", "gumbel", "lognormal", "uniform")
    },
    "keywords": lambda random, x: random.normal(scale=[x[0], 2.0]) + random.normal(loc=x[1], size=2),
    "exponential": lambda random, x: random.exponential(x),
    "rayleigh": lambda random, x: random.rayleigh(x, size=(2, 3)),
    "gamma": lambda random, x: random.gamma([0.5, 2, 3], x),
    "triangular": lambda random, x: random.triangular(*x, 8),
    "multivariate_normal": lambda random, x: random.multivariate_normal(x, numpy.eye(3) + 0.5, 2),
    "choice": lambda random, x: random.choice(x, 5, p=[0.2, 0.3, 0.5]) * random.choice(x),
    "permutation": lambda random, x: random.permutation(x),
    "shuffle": _shuffled,
    "writing": _added_to,
}
GENERATOR_DRAWS = {
    "cholesky": lambda random, x: random.multivariate_normal(x, numpy.diag(x) + 0.1, 2, method="cholesky"),
    "permuted": lambda random, x: random.permuted(x[:, None] * x, axis=1),
    "axis": lambda random, x: random.choice(x[:, None] * x, 2, axis=1),
    "out": lambda random, x: random.random(out=numpy.zeros_like(x)) * x,
    "copied": lambda random, x: copy.deepcopy(random).normal(x) + random.spawn(1)[0].normal(x),
}
SOURCES = {
    "module": lambda np: np.random.seed(5) or np.random,
    "RandomState": lambda np: copy.deepcopy(np.random.RandomState(5)),
    "Generator": lambda np: np.random.default_rng(5),
}


@pytest.mark.parametrize(
    ("source", "name"), [(s, name) for s in SOURCES for name in DRAWS] + [("Generator", n) for n in GENERATOR_DRAWS]
)
def test_draws(source, name):
    def sample(np, x):
        random = SOURCES[source](np)
        return (DRAWS | GENERATOR_DRAWS)[name](random, x) + random.random()  # the stream has moved as far

    value, jacobian = udiff.value_and_jacobian(lambda x: sample(np, x))(X)
    assert_close(value, sample(numpy, X), 1e-14)
    assert_close(jacobian, differences(lambda x: sample(numpy, x))(X), 1e-8)
    assert type(sample(np, X)) is numpy.ndarray and (sample(np, X) == sample(numpy, X)).all()


def test_generators_of_both_kinds_are_alike():
    theirs = numpy.random.default_rng(0)
    assert isinstance(theirs, np.random.Generator) and isinstance(np.random.default_rng(), numpy.random.Generator)
    assert np.random.default_rng(theirs).bit_generator is theirs.bit_generator


def test_bad_parameters():
    with pytest.raises(ValueError, match="scale < 0"):
        udiff.grad(lambda s: np.random.normal(0, s))(-1.0)
    with pytest.raises(ValueError, match="size"):
        udiff.jacobian(lambda x: np.random.normal(x, size=1))(X)
    for draw in (np.random.gamma, np.random.poisson, lambda a: np.random.beta(a, 2)):
        with pytest.raises(udiff.NoRuleError, match="stop_gradient"):
            udiff.grad(draw)(1.5)
