"""Twins of classes. Each derives from its original, so it still serves as a dtype or a base."""

from __future__ import annotations

import abc
import copyreg
import functools
import inspect
import operator
import types
from typing import Any

import numpy as np

from udiff.array.reuse import rehosted
from udiff.array.state import Carrier
from udiff.boxes import Function, find_box, innermost
from udiff.doors.multimethods import is_under_backend, originals, twin_classes


class Twin(abc.ABCMeta):
    """`isinstance` and `issubclass` answer for the original, and of a DiffArray as of its value."""

    def __instancecheck__(cls, item: Any) -> bool:
        original = vars(cls).get("_original")
        if original is None:  # a user's subclass
            return super().__instancecheck__(item)
        if isinstance(item, Carrier):
            item = innermost(item) if type(item) is Carrier.scalar_type else _AN_ARRAY
        elif original is np.ufunc and callable(item):
            item = originals.get(getattr(item, "__hash__", None) and item, item)
        return original in type(item).__mro__

    def __subclasscheck__(cls, kind: type) -> bool:
        original = vars(cls).get("_original")
        return super().__subclasscheck__(kind) if original is None else type.__subclasscheck__(original, kind)


_AN_ARRAY = np.empty(0)


class Shell(Twin):
    """A twin with no instances of its own. It equals the original, whose place it takes in name only."""

    _original: Any
    _construct: Function

    def __new__(cls, name: str, bases: tuple[Any, ...], namespace: dict[str, Any], **options: Any) -> Any:
        if "_original" in namespace:
            return super().__new__(cls, name, bases, namespace)
        bases = tuple(base._original if type(base) is Shell else base for base in bases)
        return types.new_class(name, bases, options, lambda body: body.update(namespace))

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls._construct(*args, **kwargs)

    def __eq__(cls, other: object) -> Any:
        usual = np.ndarray if other is Carrier.array_type else np.float64 if other is Carrier.scalar_type else other
        return usual is cls._original or other is cls or NotImplemented

    def __hash__(cls) -> int:
        return hash(cls._original)

    def __repr__(cls) -> str:
        return repr(cls._original)


copyreg.pickle(Shell, lambda twin: (operator.getitem, ([twin._original], 0)))


def _derived(kind: type, original: Any, namespace: dict[str, Any]) -> Any:
    bases = (original,) if original.__flags__ & _TAKES_SUBCLASSES else ()
    facts = {"_original": original, "__module__": original.__module__, "__doc__": original.__doc__}
    twin_classes[original] = kind(original.__name__, bases, facts | namespace)
    return twin_classes[original]


_TAKES_SUBCLASSES = 1 << 10  # Py_TPFLAGS_BASETYPE


def shell(original: type, construct: Function | None = None, **attributes: Any) -> Any:
    """The twin of a class whose calls go to `construct`."""
    return _derived(Shell, original, {"_construct": staticmethod(construct or original), "__slots__": (), **attributes})


def extended(original: type, module: str, **attributes: Any) -> Any:
    """The twin of a class that is a true subclass, served by `module`."""
    return _derived(Twin, original, {"__module__": f"udiff.{module}", **attributes})


def reusing(original: type, module: str, **attributes: Any) -> Any:
    """The twin of one of NumPy's Python classes, whose own source runs with DiffArrays for arrays."""
    members = {name: inspect.getattr_static(original, name) for name in dir(original)}
    methods = {name: method for name, member in members.items() if (method := _reused_member(member, original))}
    return extended(original, module, **methods | attributes)


def _reused_member(member: Any, owner: type) -> Any:
    if isinstance(member, (staticmethod, classmethod)):
        method = _reused_member(member.__func__, owner)
        return method and type(member)(method)
    if not isinstance(member, types.FunctionType) or not member.__module__.startswith("numpy"):
        return None

    @functools.wraps(member)
    def either(*args: Any, **kwargs: Any) -> Any:
        held = (
            vars(args[0]).values() if args and owner in type(args[0]).__mro__ and hasattr(args[0], "__dict__") else ()
        )
        if find_box((*args, *kwargs.values(), *held)) is None and not is_under_backend():
            return member(*args, **kwargs)
        source = rehosted(member)
        source.__globals__[owner.__name__] = twin_classes[owner]
        return source(*args, **kwargs)

    return either
