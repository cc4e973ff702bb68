"""The uarray backend."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import uarray as ua

from udiff.array.diffarray import call_ufunc
from udiff.array.dispatch import apply
from udiff.doors.inner import apply_with
from udiff.doors.multimethods import originals
from udiff.doors.unumpy_names import RETIRED, translated
from udiff.rules import scipy_fft


class _Entered(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Any] = []


_entered = _Entered()


class DiffArrayBackend:
    """The uarray backend under which unumpy and `udiff.numpy` compute with DiffArrays.

    Use it as `with ua.set_backend(DiffArrayBackend()):` or as `with DiffArrayBackend():`.

    Parameters
    ----------
    inner
        The namespace that makes the values: NumPy by default, or one such as `dask.array`.
    """

    __ua_domain__ = ("numpy", scipy_fft.DOMAIN)

    def __init__(self, inner: Any = None) -> None:
        name = getattr(inner, "__name__", "numpy")
        if inner is not None and name != "unumpy.numpy_backend" and not hasattr(inner, "asarray"):
            raise TypeError(f"inner must be a namespace of arrays, such as dask.array or cupy, not {inner!r}.")
        self._inner = None if name in ("numpy", "unumpy.numpy_backend") else name

    @property
    def __ua_cache__(self) -> dict[Any, Any]:
        # uarray would cache a context here that works only in the thread that made it.
        return {}

    def __ua_function__(self, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        func = originals.get(method)
        if func is None:
            if method.domain == scipy_fft.DOMAIN:
                return scipy_fft.fft_call(method, args, kwargs)
            func, args, kwargs = translated(method, args, kwargs)
            if func is None:
                return NotImplemented
            if func in RETIRED.values():
                return func(*args, **kwargs)
        if type(func) is np.ufunc:
            return call_ufunc(func, args, kwargs)
        if self._inner:
            return apply_with(self._inner, func, args, kwargs)
        return apply(func, args, kwargs)

    def __enter__(self) -> DiffArrayBackend:
        context = self.context()
        context.__enter__()
        _entered.contexts.append(context)
        return self

    def context(self) -> Any:
        """What `ua.set_backend` returns, without its deprecation warning. It serves the calling thread only."""
        return ua._SetBackendContext(self, False, False)  # type: ignore[arg-type]

    def __exit__(self, *error: Any) -> None:
        _entered.contexts.pop().__exit__(*error)

    def __repr__(self) -> str:
        return f"DiffArrayBackend({self._inner or ''})"
