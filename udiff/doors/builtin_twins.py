"""The builtins that would drop a derivative, or fail to know a DiffArray for what it stands for."""

import types
from typing import Any

import numpy as np

from udiff.array.reuse import looks_like
from udiff.array.state import Carrier
from udiff.boxes import find_box, innermost
from udiff.doors.classes import shell
from udiff.doors.scalars import as_number


def _complex(*args: Any, **kwargs: Any) -> Any:
    if find_box((*args, *kwargs.values())) is None:
        return complex(*args, **kwargs)
    return _from_parts(*args, **kwargs)


def _from_parts(real: Any = 0.0, imag: Any = None) -> Any:
    return as_number(real if imag is None else real + 1j * imag, complex)


def _type(item: Any, *args: Any, **kwargs: Any) -> Any:
    return type(innermost(item) if isinstance(item, Carrier) else item, *args, **kwargs)


def _hasattr(item: Any, name: str, /) -> bool:
    """A scalar DiffArray can refuse iteration only by having an `__iter__` that is None."""
    return hasattr(item, name) and not (type(item) is Carrier.scalar_type and name == "__iter__")


BUILTINS: dict[str, Any] = {
    "complex": shell(complex, _complex, dtype=np.dtype(complex)),
    "float": shell(float, lambda x=0.0, /: as_number(x, float), dtype=np.dtype(float)),
    "hasattr": _hasattr,
    "isinstance": looks_like,
    "type": shell(type, _type, __class_getitem__=lambda _, item: types.GenericAlias(type, item)),
}
