"""Pickles. Levels and columns mean something only in the process that numbered them."""

from __future__ import annotations

import os
import pickle
from typing import Any, NoReturn

import numpy as np

from udiff.array.state import Carrier, wrap
from udiff.errors import DroppedDerivativeError

_SECRET = os.urandom(16)


def _this_process() -> tuple[int, bytes]:
    return os.getpid(), _SECRET  # a fork has the same secret


def reduced(array: Carrier) -> tuple[Any, ...]:
    if not array._has_derivative():
        return Carrier.array_type, (array._value(),)
    born = array._memory.born if array._memory else array._born
    return _loaded, (_this_process(), array._value(), pickle.dumps((array._own_state(), born)))


def _loaded(process: tuple[int, bytes], value: Any, contents: bytes) -> Any:
    if process != _this_process():
        return Stranded(process, value, contents)
    state, born = pickle.loads(contents)
    array = wrap(*state)
    array._born = born
    return array


class Stranded:
    """A DiffArray in another process than its variables. Only its `value` can be used.

    To raise while it is loaded would leave a pool of workers waiting for ever.
    """

    __array_priority__ = 2000.0

    def __init__(self, *pickled: Any) -> None:
        self._pickled, self.value = pickled, pickled[1]

    def __reduce__(self) -> Any:
        return _loaded, self._pickled

    def __repr__(self) -> str:
        return f"<DiffArray of shape {np.shape(self.value)} from another process>"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise DroppedDerivativeError(
            "This DiffArray was pickled with a derivative in another process, where its variables are. "
            "Use threads, or differentiate inside each process; x.value is the value alone."
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


for _name in "add sub mul truediv floordiv mod pow matmul".split():
    setattr(Stranded, f"__{_name}__", Stranded._refuse)
    setattr(Stranded, f"__r{_name}__", Stranded._refuse)
for _name in """abs array array_function array_ufunc bool complex eq float ge getitem gt int iter le len lt ne neg
pos setitem""".split():
    setattr(Stranded, f"__{_name}__", Stranded._refuse)
