"""Time whole solves against the same SciPy call with its default finite differences.

    python solves.py [fit | grid] [--repeat N]

Each run starts afresh, so tracing and compiling are in its time; importing modules is not. Every answer
is checked against the first row's. A ratio above 1 means faster than that row.
"""

import argparse
import functools
import time

import numpy as np
import scipy.integrate
import scipy.optimize

import udiff
import udiff.scipy.optimize


def fit():
    """Six Gaussian peaks on a decay: 20 parameters and 20,000 points."""

    def model(t, *p):
        y = p[0] * np.exp(-p[1] * t)
        for i in range(2, 20, 3):
            y = y + p[i] * np.exp(-(((t - p[i + 1]) / p[i + 2]) ** 2))
        return y

    rng, t = np.random.default_rng(0), np.linspace(0, 10, 20_000)
    peaks = np.stack([rng.uniform(2, 5, 6), np.linspace(1.5, 8.5, 6), rng.uniform(0.3, 0.6, 6)], axis=1)
    truth = np.append([3.0, 0.4], peaks)
    y, start = model(t, *truth) + 0.1 * rng.normal(size=t.size), truth + rng.uniform(-0.2, 0.2, 20)

    def residuals(p):
        return model(t, *p) - y

    ours, theirs = udiff.scipy.optimize, scipy.optimize
    yield {
        "SciPy's curve_fit": lambda: theirs.curve_fit(model, t, y, start)[0],
        "udiff.scipy's curve_fit": lambda: ours.curve_fit(model, t, y, start)[0],
    }
    yield {
        "SciPy's least_squares": lambda: theirs.least_squares(residuals, start).x,
        "  with jac=jacobian(f)": lambda: theirs.least_squares(residuals, start, udiff.jacobian(residuals)).x,
        "  with jac=jit(jacobian(f))": lambda: (
            theirs.least_squares(residuals, start, udiff.jit(udiff.jacobian(residuals))).x
        ),
        "udiff.scipy's least_squares": lambda: ours.least_squares(residuals, start).x,
    }


def grid(n=32):
    """The Brusselator on a periodic 32 x 32 grid: 2,048 stiff equations."""
    diffusion = 0.1 * n**2

    def laplace(w):
        return np.roll(w, 1, 0) + np.roll(w, -1, 0) + np.roll(w, 1, 1) + np.roll(w, -1, 1) - 4 * w

    def f(t, z):
        u, v = z.reshape(2, n, n)
        du = 1 + u * u * v - 4.4 * u + diffusion * laplace(u)
        dv = 3.4 * u - u * u * v + diffusion * laplace(v)
        return np.concatenate([du.ravel(), dv.ravel()])

    x, y = np.meshgrid(*[np.arange(n) / n] * 2)
    start = np.ravel([22 * (y * (1 - y)) ** 1.5, 27 * (x * (1 - x)) ** 1.5])
    pattern = udiff.jacobian(f, 1, sparse=True)(0.0, start + 1) != 0

    def solve(**options):
        return scipy.integrate.solve_ivp(f, (0, 5), start, "BDF", [5], rtol=1e-5, **options).y

    exact = functools.partial(udiff.jacobian, f, 1, sparse=True)
    yield {
        "SciPy's BDF": solve,
        "  with jac_sparsity": lambda: solve(jac_sparsity=pattern),
        "  with jac=jacobian(f, 1, sparse=True)": lambda: solve(jac=exact()),
        "  with jac=jit(jacobian(f, 1, sparse=True))": lambda: solve(jac=udiff.jit(exact())),
    }


def timed(solve, repeat):
    """The answer, and the best time of `repeat` runs, or of fewer if they take over two seconds."""
    times = []
    while len(times) < repeat and sum(times) < 2:
        began = time.perf_counter()
        answer = solve()
        times.append(time.perf_counter() - began)
    return answer, min(times)


def main():
    problems = {"fit": fit, "grid": grid}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problem", nargs="?", choices=problems)
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    for name in [options.problem] if options.problem else problems:
        print(f"\n{problems[name].__doc__}\n\n| Call | ms | Ratio |\n| --- | ---: | ---: |")
        for group in problems[name]():
            first = None
            for label, solve in group.items():
                answer, seconds = timed(solve, options.repeat)
                first = first or (answer, seconds)
                np.testing.assert_allclose(answer, first[0], rtol=1e-3)
                print(f"| {label} | {1e3 * seconds:,.1f} | {first[1] / seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
