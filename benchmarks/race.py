"""Race udiff against the fastest peer on each workload, NumPy arrays in and out, in one process.

    python race.py eager [NAME ...]   no compiler: against Autograd, torch.func, JAX and asdex without jit
    python race.py jit [NAME ...]     udiff.jit: against jax.jit (either mode) and asdex under jax.jit

A ratio above 1 means that udiff is ahead. Its answer is checked against JAX's along a random direction
before it is timed. `--others` adds columns for CasADi and for SciPy's finite differences.
"""

import argparse
import itertools
import statistics
import time
import warnings

import jax
import numpy
import peers
from losses import LOSSES
from more_workloads import MORE_WORKLOADS
from peers import build
from workloads import WORKLOADS

SETS = {"first": WORKLOADS, "second": MORE_WORKLOADS, "losses": LOSSES}
OTHERS = ("casadi", "casadi buffer", "differences")


def check(workload, answer, x):
    f, _ = build(workload, jax.numpy)
    direction = numpy.random.default_rng(1).normal(size=x.shape)
    if workload.job == "jvp":
        direction, got = numpy.ones_like(x), answer[1]
    else:
        got = (answer if "sparse" in workload.job else answer.reshape(-1, x.size)) @ direction.ravel()
    g = jax.grad(f) if workload.job == "sparse_hessian" else f
    want = numpy.ravel(jax.jit(lambda x, v: jax.jvp(g, (x,), (v,))[1])(x, direction))
    numpy.testing.assert_allclose(numpy.ravel(got), want, rtol=1e-8, atol=1e-9 * abs(want).max())


def clock(start, points, verify=None, budget=0.3):
    """Seconds to the first answer, set-up included, and the best of the repeated calls."""
    began = time.perf_counter()
    g = start()
    g(points[0])
    first = time.perf_counter() - began
    began = time.perf_counter()
    answer = g(points[1])
    best = time.perf_counter() - began
    if verify:
        verify(answer, points[1])
    calls, end = max(1, int(0.01 / best)), time.perf_counter() + budget - best
    while time.perf_counter() < end:
        began = time.perf_counter()
        for x in itertools.islice(itertools.cycle(points), calls):
            g(x)
        best = min(best, (time.perf_counter() - began) / calls)
    return best, first


def timings(entries, points):
    times = {}
    for name, start in entries:
        try:
            times[name] = clock(start, points)
        except (NotImplementedError, AttributeError):  # it lacks a function that the workload uses
            pass
    return times


def race(workload, compiled, with_others):
    """Print one row, and return udiff's lead on repeated calls and on the first."""
    f, x = build(workload, numpy)
    points = [x, x * 1.001]
    entries = [*peers.jax_entries(workload, compiled)]
    if not compiled:
        entries += [*peers.autograd_entries(workload), *peers.torch_entries(workload)]
    name, (theirs, their_first) = min(timings(entries, points).items(), key=lambda item: item[1])
    alone = clock(lambda: f, points)[0]
    ((_, start),) = peers.udiff_entries(workload, compiled)
    ours, our_first = clock(start, points, lambda answer, x: check(workload, answer, x))
    cells = [workload.name, micro(alone), name, micro(theirs), micro(ours), f"{theirs / ours:.2f}"]
    cells += [f"{their_first * 1e3:,.0f}", f"{our_first * 1e3:,.0f}"]
    if with_others:
        others = timings([*peers.casadi_entries(workload), *peers.difference_entries(workload)], points)
        cells += [f"{micro(others[o][0])} ({others[o][0] / ours:.2f})" if o in others else "" for o in OTHERS]
    print(row(cells), flush=True)
    return theirs / ours, their_first / our_first


def micro(seconds):
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


def row(cells):
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["eager", "jit"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--set", choices=SETS, default="first", help="which workloads to race")
    parser.add_argument("--others", action="store_true", help="also time CasADi and finite differences")
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    chosen = [w for w in SETS[args.set] if not args.names or w.name in args.names]
    heads = ["Workload", "f, us", "Best peer", "us", "udiff, us", "Ratio", "Peer's first call, ms", "udiff's, ms"]
    heads += [f"{name}, us (ratio)" for name in OTHERS] if args.others else []
    print(row(heads), row(["---", "---:", "---", *["---:"] * (len(heads) - 3)]), sep="\n")
    repeated, first = zip(*(race(w, args.mode == "jit", args.others) for w in chosen), strict=True)
    worst, where = min(zip(repeated, (w.name for w in chosen), strict=True))
    mean, first = statistics.geometric_mean(repeated), statistics.geometric_mean(first)
    print(f"\n{args.mode}: mean {mean:.2f}x the best peer, worst {worst:.2f}x ({where}), first call {first:.2f}x")


if __name__ == "__main__":
    main()
