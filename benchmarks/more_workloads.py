"""A second set of jobs, of the kinds in `workloads.py`, to catch tuning that serves only those."""

import numpy
from workloads import Workload, workload

MORE_WORKLOADS: list[Workload] = []


@workload("jacobian", MORE_WORKLOADS)
def pendulum(np, rng):
    """A double pendulum's equations, 4 x 4."""

    def f(y):
        a, b, u, v = y[0], y[1], y[2], y[3]
        s, c = np.sin(a - b), np.cos(a - b)
        mass = 1 + s**2
        first = (9.8 * (np.sin(b) * c - 2 * np.sin(a)) - s * (u**2 * c + v**2)) / mass
        return np.array([u, v, first, (2 * (u**2 * s + 9.8 * (np.sin(a) * c - np.sin(b))) + v**2 * s * c) / mass])

    return f, rng.uniform(-1, 1, 4)


@workload("grad", MORE_WORKLOADS)
def kalman_filter(np, rng):
    """The likelihood of 40 observations under a 4-state filter, in 6 parameters."""
    transition, sensor = numpy.eye(4) + 0.1 * numpy.eye(4, k=2), numpy.eye(2, 4)
    seen = rng.normal(size=(40, 2))

    def f(p):
        mean, spread, total = numpy.zeros(4), numpy.eye(4), 0.0
        for z in seen:
            mean, spread = transition @ mean, transition @ spread @ transition.T + numpy.eye(4) * np.exp(p[:4])
            miss, variance = z - sensor @ mean, sensor @ spread @ sensor.T + numpy.eye(2) * np.exp(p[4:])
            gain = np.linalg.solve(variance, sensor @ spread).T
            total = total + miss @ np.linalg.solve(variance, miss) + np.linalg.slogdet(variance)[1]
            mean, spread = mean + gain @ miss, spread - gain @ sensor @ spread
        return total

    return f, rng.uniform(-1, 0, 6)


@workload("jacobian", MORE_WORKLOADS)
def lorenz_96(np, rng):
    """50 Euler steps of 20 coupled variables, 20 x 20."""

    def f(x):
        for _ in range(50):
            x = x + 0.01 * ((np.roll(x, -1, 0) - np.roll(x, 2, 0)) * np.roll(x, 1, 0) - x + 8)
        return x

    return f, rng.normal(size=20)


@workload("jacobian", MORE_WORKLOADS)
def damped_waves(np, rng):
    """Five damped oscillations by broadcasting, 10,000 x 20."""
    t = numpy.linspace(0, 5, 10_000)[:, None]

    def f(p):
        q = p.reshape(4, 5)
        return np.sum(q[0] * np.exp(-q[1] * t) * np.cos(q[2] * t + q[3]), axis=1)

    return f, rng.uniform(0.5, 2, 20)


@workload("sparse_jacobian", MORE_WORKLOADS)
def bratu(np, rng):
    """A nonlinear Poisson problem by slices on a 200 x 200 grid."""

    def f(z):
        u = z.reshape(200, 200)
        centre = u[1:-1, 1:-1]
        return (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * centre + np.exp(centre)).reshape(-1)

    return f, rng.uniform(0, 1, 40_000)


@workload("sparse_jacobian", MORE_WORKLOADS)
def springs(np, rng):
    """The lengths of 30,000 springs between 8,000 points."""
    first = rng.integers(8_000, size=30_000)
    second = (first + rng.integers(1, 8_000, size=first.size)) % 8_000

    def f(z):
        d = z.reshape(-1, 3)[first] - z.reshape(-1, 3)[second]
        return np.sqrt(np.sum(d**2, axis=1)) - 1

    return f, rng.normal(size=24_000)


@workload("grad", MORE_WORKLOADS)
def total_variation(np, rng):
    """Denoising a 300 x 300 image."""
    noisy = rng.normal(size=(300, 300))

    def f(u):
        across, down = u[1:, 1:] - u[1:, :-1], u[1:, 1:] - u[:-1, 1:]
        return np.sum((u - noisy) ** 2) + np.sum(np.sqrt(across**2 + down**2 + 0.01))

    return f, rng.normal(size=(300, 300))


@workload("sparse_hessian", MORE_WORKLOADS)
def chain_energy(np, rng):
    """A five-diagonal Hessian of 10,000 rows."""

    def f(x):
        return np.sum((x[2:] - 2 * x[1:-1] + x[:-2]) ** 4) + np.sum(np.cos(x))

    return f, rng.normal(size=10_000)


@workload("grad", MORE_WORKLOADS)
def gravity(np, rng):
    """The energy of 500 bodies in a plane."""
    masses = rng.uniform(1, 2, 500)
    pairs = masses[:, None] * masses

    def f(r):
        return np.sum(pairs / np.sqrt(np.sum((r[:, None, :] - r[None, :, :]) ** 2, axis=-1) + 0.01))

    return f, rng.normal(size=(500, 2))


@workload("grad", MORE_WORKLOADS)
def logistic_regression(np, rng):
    """10,000 samples of 100 features."""
    features, labels = rng.normal(size=(10_000, 100)), rng.choice([-1.0, 1.0], 10_000)
    return lambda w: np.sum(np.log1p(np.exp(-labels * (features @ w)))), rng.normal(size=100) / 10


@workload("grad", MORE_WORKLOADS)
def small_network(np, rng):
    """The loss of a batch of 200 in the 1,056 weights of two layers."""
    inputs, targets = rng.normal(size=(200, 32)), rng.normal(size=200)

    def f(w):
        return np.sum((np.tanh(inputs @ w[:1024].reshape(32, 32)) @ w[1024:] - targets) ** 2)

    return f, rng.normal(size=1056) / 5


@workload("jvp", MORE_WORKLOADS)
def black_body(np, rng):
    """One direction through Planck's law on 500,000 points."""
    return lambda x: np.log(x**3 / (np.exp(x) - 1)) * np.tanh(x), rng.uniform(0.1, 10, 500_000)
