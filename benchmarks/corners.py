"""Time every rule and feature through each interface, against NumPy's own call, and print the worst first.

    python benchmarks/corners.py small [WORD ...]   10 elements or 4 rows: microseconds above NumPy's call
    python benchmarks/corners.py large [WORD ...]   1,000,000 elements or 500 rows: multiples of NumPy's call

The aims are 8 microseconds and 4 times. Each figure includes working out the tangent, which udiff
would otherwise put off. The columns have one direction, except `sparse`, which has every direction
and is blank where that tangent is dense. `numpy` also stands for operators and methods. `autograd`
is its forward mode, to be compared with `jvp`; a star marks the calls in which it is ahead.
"""

import argparse
import contextlib
import functools
import importlib.util
import math
import re
import time
import warnings

import numpy
import unumpy
from calls import Inputs, all_calls, function_of

import udiff
import udiff.numpy
from udiff.tangents import policy

SIZES = {"small": (10, 4), "large": (1_000_000, 500)}
AIMS = {"small": 8, "large": 4}
NAMESPACES = {"numpy": numpy, "udiff.numpy": udiff.numpy, "unumpy": unumpy}
ONE_DIRECTION = [*NAMESPACES, "jvp", "jit"]
COLUMNS = [*ONE_DIRECTION, "sparse", "autograd"]


def seconds(call, patience, clock):
    """The least time of a call, over as many tries as fit in `patience` seconds."""
    best, count, deadline = math.inf, 1, clock() + patience
    for tries in range(1000):
        start = clock()
        for _ in range(count):
            call()
        now = clock()
        best = min(best, max(now - start, 1e-9) / count)
        if now > deadline and (tries > 1 or (tries and best > 0.05)):
            break
        count = max(1, min(20, int(1e-4 / best)))
    return best


def settle(result):
    if isinstance(result, (tuple, list)):
        for part in result:
            settle(part)
    elif isinstance(result, udiff.DiffArray) and (tangent := result._read()[1] if result._memory else result._state[1]):
        for piece in getattr(tangent, "pieces", None) or (tangent,):
            if hasattr(piece, "depth"):
                piece.resolved()


@contextlib.contextmanager
def on_variables(f, np, arrays, directions):
    """`f` on variables with these directions, or with all."""
    variables = []
    if directions is None:
        variables = [udiff.DiffArray(array) for array in arrays]
        for variable in variables:
            variable.var = udiff.Variable()
        policy.current.budget = (0, policy.WORKING, False, None)
    else:
        t = udiff.DiffArray(0.0)
        t.var = udiff.Variable()
        for array, direction in zip(arrays, directions, strict=True):
            variables.append(udiff.DiffArray(array))
            variables[-1].diffs[t] = direction
    try:
        with udiff.DiffArrayBackend():
            yield lambda: settle(f(np, *variables))
    finally:
        policy.current.budget = None


def autograd_call(f, arrays):
    import autograd.numpy

    is_single, directions = len(arrays) == 1, tuple(map(numpy.cos, arrays))
    push = autograd.make_jvp(lambda *moving: f(autograd.numpy, *moving), 0 if is_single else tuple(range(len(arrays))))
    return lambda: push(*arrays)(directions[0] if is_single else directions)


def ways(source, f, arrays, columns):
    """For each column, a context that gives the call to time."""
    directions = [numpy.cos(array) for array in arrays]

    def jvp(*arrays):
        return udiff.jvp(lambda *moving: f(udiff.numpy, *moving), arrays, directions)

    @contextlib.contextmanager
    def jit():
        compiled = udiff.jit(jvp)
        compiled(*arrays)
        yield lambda: compiled(*arrays)

    @contextlib.contextmanager
    def peer():
        with warnings.catch_warnings(action="error"):  # it only warns when it loses the derivative
            autograd_call(*function_of(source, Inputs(*SIZES["small"])))()
        yield autograd_call(f, arrays)

    found = {
        **{name: on_variables(f, np, arrays, directions) for name, np in NAMESPACES.items()},
        "jvp": contextlib.nullcontext(lambda: jvp(*arrays)),
        "jit": jit(),
        "sparse": on_variables(f, udiff.numpy, arrays, None),
        "autograd": peer(),
    }
    skipped = () if "np." in source else ("udiff.numpy", "unumpy")
    if any(array.ndim == 2 and array.size > 10_000 for array in arrays) and re.search(r"\b[ab]\b", source):
        skipped += ("sparse",)  # a matrix function's tangent in all its entries is dense
    return {name: found[name] for name in columns if name not in skipped}


def measure(source, inputs, columns, timed):
    f, arrays = function_of(source, inputs)
    times = {"plain": timed(lambda: f(numpy, *arrays))}
    for name, way in ways(source, f, arrays, columns).items():
        try:
            with way as call:
                times[name] = timed(call)
        except (policy.Overflow, MemoryError, udiff.DroppedDerivativeError):  # too dense, or NumPy's own asarray
            pass
        except Exception as error:
            if name not in ("autograd", "unumpy"):  # these two lack many functions and keywords
                print(f"{source} failed through {name}: {error!r:.150}", flush=True)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("words", nargs="*", help="time only the calls that contain one of these")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--elements", type=int, help="another number of elements")
    parser.add_argument("--cpu", action="store_true", help="count processor time, which a busy machine disturbs less")
    options = parser.parse_intermixed_args()
    is_small, (elements, matrix_rows) = options.size == "small", SIZES[options.size]
    inputs = Inputs(options.elements or elements, matrix_rows)
    clock = time.process_time if options.cpu else time.perf_counter
    timed = functools.partial(seconds, patience=0.002 if is_small else 0.01, clock=clock)
    columns = [c for c in options.columns if c != "autograd" or importlib.util.find_spec("autograd")]
    warnings.simplefilter("ignore")
    sources, missing = all_calls()
    rows = []
    for source in sources:
        if not options.words or any(word in source for word in options.words):
            times = measure(source, inputs, columns, timed)
            plain = times.pop("plain")
            costs = {name: (t - plain) * 1e6 if is_small else t / plain for name, t in times.items()}
            # A view of a large array takes NumPy no time, so the aim for small calls holds for it too.
            judged = [costs[c] for c in NAMESPACES if c in times and (is_small or times[c] - plain > 1e-4)]
            rows.append((max(judged, default=0), source, plain, costs))
    print(f"{'call':46}{'NumPy, us':>11}", *(f"{name:>11}" for name in columns))
    behind = 0
    for _, source, plain, costs in sorted(rows, key=lambda row: -row[0]):
        behind += (is_behind := costs.get("autograd", math.inf) < costs.get("jvp", 0))
        cells = [f"{costs[name]:11.1f}" if name in costs else " " * 11 for name in columns]
        print(f"{source:46.46}{plain * 1e6:11.1f}", *cells, "*" * is_behind)
    within, peers = sum(row[0] <= AIMS[options.size] for row in rows), sum("autograd" in row[3] for row in rows)
    print(f"{within} of {len(rows)} calls meet the aim. Autograd has {peers} of them and is ahead in {behind}.")
    print("Not timed:", ", ".join(missing))


if __name__ == "__main__":
    main()
