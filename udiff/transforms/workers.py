"""Running shares of a job on an executor, whose workers may be other processes."""

from __future__ import annotations

import functools
import io
import os
import pickle
import pkgutil
import types
import weakref
from collections.abc import Generator, Iterable
from typing import Any

from udiff.boxes import Function, quiet
from udiff.doors.custom import Custom
from udiff.rules.kinds import rules


def worker_count(executor: Any) -> int:
    """How many tasks it runs at once. `Executor` has no way to ask, so this knows Python's pools and Dask's."""
    if hasattr(executor, "_client"):
        return sum(executor._client.nthreads().values()) or os.cpu_count() or 1
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1


def spread(executor: Any, work: Function, shares: Iterable[Any]) -> Generator[Any, None, None]:
    """The items of `work(share)` for all shares, as they are finished. Closing this cancels the rest."""
    from concurrent.futures import as_completed

    parcel, futures = Parcel(work), set()
    try:
        for share in shares:
            futures.add(executor.submit(_do, parcel, share))
        for future in as_completed(futures):
            futures.remove(future)
            yield from future.result().contents
    finally:
        for future in futures:
            future.cancel()


def _do(parcel: Parcel, share: Any) -> Parcel:
    return Parcel(list(parcel.contents(share)), with_rules=False)


class Parcel:
    """Pickles what `pickle` alone cannot, such as a lambda, along with the user's rules. Threads never do."""

    def __init__(self, contents: Any, with_rules: bool = True) -> None:
        self.contents, self.with_rules = contents, with_rules

    def __reduce__(self) -> Any:
        return _unpacked, (self.packed, self.with_rules)

    def __dask_tokenize__(self) -> str:
        """Dask is not to answer from an earlier call, whose function may have read other state."""
        return os.urandom(16).hex()

    @functools.cached_property
    def packed(self) -> bytes:
        import cloudpickle
        import optree

        # A rule for one of NumPy's functions may be needed anywhere; a primitive's only if that goes too.
        custom = {func: rule for func, rule in rules.items() if type(rule) is Custom and self.with_rules}
        needed = [(func, custom.pop(func), False) for func in list(custom) if not hasattr(func, "is_opaque")]

        class Packer(cloudpickle.Pickler):
            def reducer_override(self, item: Any) -> Any:
                if item is quiet:  # the functions that transforms return are sent by value, and use it
                    return pkgutil.resolve_name, ("udiff.boxes:quiet",)
                if type(item) is types.MethodType and type(item.__self__) is optree.PyTreeSpec:
                    return getattr, (item.__self__, item.__name__)
                reduced = super().reducer_override(item)
                if type(item) is types.FunctionType and item in custom:
                    needed.append((item, custom.pop(item), reduced is not NotImplemented))
                return reduced

        stream = io.BytesIO()
        packer = Packer(stream)
        packer.dump(self.contents)
        for entry in needed:  # it grows as rules bring in further primitives
            packer.dump(entry)
        packer.dump(None)
        return stream.getvalue()


def _unpacked(packed: bytes, with_rules: bool) -> Parcel:
    unpacker = pickle.Unpickler(io.BytesIO(packed))
    parcel = Parcel(unpacker.load(), with_rules)
    for func, rule, is_copy in iter(unpacker.load, None):
        rules[func] = rule
        if is_copy:  # no later task can call it
            weakref.finalize(parcel, rules.pop, func, None)
    return parcel
