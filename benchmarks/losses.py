"""Gradients in thousands of inputs through steps whose Jacobians are dense: reverse mode's home ground."""

import numpy
from workloads import Workload, workload

LOSSES: list[Workload] = []


@workload("grad", LOSSES)
def path(np, rng):
    """The miss of a path of 5,000 steps, from its turning angles."""
    target = rng.normal(size=5000)

    def f(turns):
        heading = np.cumsum(turns, 0)
        return np.sum((np.cumsum(np.sin(heading), 0) - target) ** 2)

    return f, rng.normal(size=5000) / 50


@workload("grad", LOSSES)
def phase_retrieval(np, rng):
    """The misfit of a 64 x 64 image's Fourier magnitudes."""
    measured = rng.uniform(1, 50, (64, 64))
    return (lambda image: np.sum((np.abs(np.fft.fft2(image)) - measured) ** 2)), rng.normal(size=(64, 64))


@workload("grad", LOSSES)
def diffusion(np, rng):
    """The initial state of 2,000 cells, from where 50 steps of a reaction and diffusion end."""
    seen = rng.normal(size=2000)

    def f(u):
        for _ in range(50):
            u = u + 0.2 * (np.roll(u, 1, 0) - 2 * u + np.roll(u, -1, 0)) - 0.01 * u**3
        return np.sum((u - seen) ** 2)

    return f, rng.normal(size=2000)


@workload("grad", LOSSES)
def sinkhorn(np, rng):
    """The cost of transport after 20 rounds of balancing, in a 50 x 50 matrix of costs."""

    def f(cost):
        plan = np.exp(-cost)
        for _ in range(20):
            plan = plan / np.sum(plan, 1)[:, None]
            plan = plan / np.sum(plan, 0)
        return np.sum(plan * cost)

    return f, rng.uniform(0, 3, (50, 50))


@workload("grad", LOSSES)
def recurrent(np, rng):
    """A recurrent network's loss over 30 steps, in its 50 x 50 weights."""
    inputs = rng.normal(size=(30, 50))

    def f(weights):
        state, total = inputs[0], 0.0
        for t in range(1, 30):
            state = np.tanh(weights @ state + inputs[t])
            total = total + np.sum(state**2)
        return total

    return f, rng.normal(size=(50, 50)) / 10


@workload("grad", LOSSES)
def stiffness(np, rng):
    """A structure's misfit in the 300 springs that add to its matrix."""
    root, load, eye = rng.normal(size=(300, 300)), rng.normal(size=300), numpy.eye(300)
    matrix = root @ root.T / 300
    return (lambda k: np.sum((np.linalg.solve(matrix + eye * np.exp(k), load) - 1) ** 2)), rng.normal(size=300)


@workload("grad", LOSSES)
def covariance(np, rng):
    """A likelihood in the 40 x 40 root of its covariance, through a Cholesky factor."""
    samples, eye = rng.normal(size=(40, 100)), numpy.eye(40)

    def f(root):
        factor = np.linalg.cholesky(root @ root.T + eye)
        return np.sum(np.linalg.solve(factor, samples) ** 2) / 100 + 2 * np.sum(np.log(np.diag(factor)))

    return f, rng.normal(size=(40, 40))
