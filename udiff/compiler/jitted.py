"""`jit`, and its cache of compiled traces."""

from __future__ import annotations

import collections
import functools
import threading
import types
from dataclasses import dataclass, field
from typing import Any

from udiff.array.dispatch import watchers
from udiff.boxes import Box, Function
from udiff.compiler.arguments import description, flattened
from udiff.compiler.compiling import Rehearsal
from udiff.compiler.observing import observations
from udiff.compiler.source import MISS
from udiff.compiler.tracer import UntraceableError

MAX_SIGNATURES = 32
MAX_PATHS = 8
"""Traces kept for one signature, each with its own guards."""
CALLS_PER_TRACE = 64
"""Once the first `MAX_PATHS` traces are spent, the wait for another, which doubles each time."""
_UNSETTLED = (
    "its guards or the state that it reads keep changing; math's functions and plain NumPy's asarray and zeros "
    "guard every number that they get, and their twins in udiff do not"
)


@dataclass
class Stats:
    """What a jitted function has done. `reasons` counts the eager runs by their cause."""

    traces: int = 0
    compiled_calls: int = 0
    eager_runs: int = 0
    reasons: collections.Counter[str] = field(default_factory=collections.Counter)


@dataclass
class _Signature:
    """The traces for arguments of one shape and type."""

    paths: list[Function] = field(default_factory=list)
    refusal: str | None = None
    traces: int = 0
    calls_since_trace: int = 0
    misses_in_a_row: int = 0

    @property
    def may_trace(self) -> bool:
        # A refusal gets a second try at once, since a first call often fills a cache.
        return _is_due(self.traces - (2 if self.refusal else MAX_PATHS), self.calls_since_trace)


def _is_due(excess: int, calls: int) -> bool:
    return excess < 0 or calls >= CALLS_PER_TRACE << excess


def _never(*args: Any) -> Any:
    return MISS


class Jitted:
    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function, updated=())
        self.stats = Stats()
        self._function = function
        self._latest: Function = _never
        self._arity = -1
        self._signatures: collections.OrderedDict[Any, _Signature] = collections.OrderedDict()
        self._evictions = self._calls_since_eviction = 0
        self._lock = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tried = None
        if len(args) == self._arity and not (kwargs or watchers or observations):
            tried = self._latest
            try:
                result = tried(*args)
            except Exception:  # the eager run below raises it, if it is the function's own
                result = MISS
            if result is not MISS:
                self.stats.compiled_calls += 1
                return result
        return self._look_further(args, kwargs, tried)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return Jitted, (self._function,)

    def _eagerly(self, reason: str, args: Any, kwargs: Any) -> Any:
        self._count_eager(reason)
        return self._function(*args, **kwargs)

    def _count_eager(self, reason: str) -> None:
        self.stats.eager_runs += 1
        if reason in self.stats.reasons or len(self.stats.reasons) < MAX_SIGNATURES:
            self.stats.reasons[reason] += 1

    def _look_further(self, args: Any, kwargs: Any, tried: Any) -> Any:
        leaves, structure = flattened((args, kwargs))
        if watchers or threading.get_ident() in observations or any(isinstance(leaf, Box) for leaf in leaves):
            return self._eagerly("it is being differentiated, traced or watched", args, kwargs)
        signature = self._signature_for((structure, repr(structure), *map(description, leaves)))
        if signature is None:
            return self._eagerly("its arguments keep changing in shape or static value", args, kwargs)
        signature.calls_since_trace += 1
        is_direct = not kwargs and len(leaves) == len(args) and all(a is b for a, b in zip(args, leaves, strict=True))
        # Where guards keep failing, trying them all would cost more than they save.
        if signature.misses_in_a_row < 2 * MAX_PATHS or signature.calls_since_trace % 16 == 0:
            for path in tuple(signature.paths):
                if path is not tried and (result := self._attempt(path, leaves, is_direct)) is not MISS:
                    signature.misses_in_a_row = 0
                    return result
        else:
            self._arity = -1
        signature.misses_in_a_row += 1
        if not signature.may_trace:
            return self._eagerly(signature.refusal or _UNSETTLED, args, kwargs)
        signature.traces += 1
        signature.calls_since_trace = 0
        rehearsal = Rehearsal(self._function, args, kwargs)
        try:
            path = rehearsal.compiled()
            self.stats.traces += 1
            if (result := self._attempt(path, leaves, is_direct)) is MISS:
                raise UntraceableError("it stands where rounding decides a branch, or at a singular matrix")
        except UntraceableError as error:
            signature.refusal = str(error)
            self._count_eager(str(error))
            return rehearsal.result
        signature.refusal, signature.paths = None, [path, *signature.paths[: MAX_PATHS - 1]]
        return result

    def _signature_for(self, key: Any) -> _Signature | None:
        with self._lock:
            self._calls_since_eviction += 1
            if key not in self._signatures:
                if len(self._signatures) == MAX_SIGNATURES:
                    if not _is_due(self._evictions // MAX_SIGNATURES, self._calls_since_eviction):
                        return None
                    self._signatures.popitem(last=False)
                    self._evictions, self._calls_since_eviction = self._evictions + 1, 0
                self._signatures[key] = _Signature()
            self._signatures.move_to_end(key)
            return self._signatures[key]

    def _attempt(self, path: Function, leaves: list[Any], is_direct: bool) -> Any:
        try:
            result = path(*leaves)
        except Exception:
            return MISS
        if result is not MISS:
            self.stats.compiled_calls += 1
            if is_direct:
                self._latest, self._arity = path, len(leaves)
        return result


def jit(function: Function) -> Jitted:
    """The same function, compiled to machine code on its first call: `jit(jacobian(f))`.

    It gives what `function` gives. A change of shapes, of the branch taken or of captured state
    is noticed and traced anew, and what cannot be compiled runs as it is. The attribute `stats`
    counts `traces`, `compiled_calls` and `eager_runs`, with the `reasons` for the last.
    """
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}. Write jit(f)(x).")
    return Jitted(function)
