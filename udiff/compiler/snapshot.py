"""The Python state that a function can reach, and a test of whether any of it has changed."""

from __future__ import annotations

import collections
import contextlib
import datetime
import decimal
import dis
import enum
import fractions
import functools
import logging
import operator
import pathlib
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from udiff.array.state import Carrier
from udiff.boxes import value_of
from udiff.compiler.source import Source

Lines = dict[types.CodeType, set[int]]

MAX_ITEMS = 20_000
_ABSENT: Any = object()
_NUMBERS = (int, float, complex, str, bytes, np.number, np.bool_)
_UNCHANGING = (
    *(type(None), type(...), range, slice, np.dtype, np.ufunc, np.finfo, np.iinfo, np.datetime64, np.timedelta64),
    *(enum.Enum, decimal.Decimal, fractions.Fraction, datetime.date, datetime.timedelta, pathlib.PurePath, re.Pattern),
    *(logging.Logger, operator.itemgetter, operator.attrgetter, types.CodeType, types.GenericAlias, types.UnionType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType, types.GetSetDescriptorType),
)
# Their code and the standard library's is taken to depend on its arguments alone, but for the parts named below.
_TRUSTED = frozenset({"numpy", "scipy", "udiff", "uarray", "unumpy", "optree"})
_IMPURE_MODULES = frozenset(
    "random secrets time os posix nt sys io _io uuid socket subprocess importlib contextvars threading pickle".split()
)
_IMPURE_NAMES = frozenset(
    """open input print eval exec globals __import__ load loadtxt genfromtxt fromfile memmap loadmat now today
    utcnow read_text read_bytes rvs""".split()
)
_HEAP_TYPE = 1 << 9
_TYPE_TESTS = frozenset("isinstance issubclass type hasattr callable __class__ isscalar dispatch".split())
_ANY_NAME = frozenset({"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace", "__getattribute__"})


class Snapshot:
    """`conditions` all hold, in `source`, while nothing that `roots` can reach has changed.

    Of a module, a class or an instance, only the attributes that reachable code names count; given
    the `lines` that ran, only those lines do. If `refusal` is set, the conditions are not enough.
    """

    def __init__(self, roots: list[Any], source: Source, lines: Lines | None = None) -> None:
        self.source, self.lines = source, lines
        # Such a function returns its derivatives as plain numbers, so those that it reads are constants.
        self._may_read_derivatives = hasattr(roots[0], "packs_derivatives")
        self.conditions: dict[str, str] = {}  # by the expression that they test
        self.refusal: str | None = None
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        self._holders: list[tuple[Any, set[str]]] = []  # with the attributes watched so far
        self._queue = collections.deque((root, "the function") for root in roots)
        while self._queue and self._has_room():
            while self._queue and self._has_room():
                self._visit(*self._queue.popleft())
            for holder, watched in self._holders:
                self._watch_attributes(holder, watched)

    @property
    def tests_types(self) -> bool:
        return bool(self._names & _TYPE_TESTS)

    def _has_room(self) -> bool:
        count = len(self.conditions) + len(self._seen)
        if count > MAX_ITEMS:
            self._refuse(f"it reaches more than {MAX_ITEMS:,} objects")
        return not self.refusal or count < MAX_ITEMS // 20

    def _refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    def _require_pure(self, module: str, name: str, label: str) -> None:
        is_impure = (
            module.partition(".")[0] in _IMPURE_MODULES
            or "random" in (*module.split("."), name)
            or name in _IMPURE_NAMES
        )
        if _is_trusted(module) and is_impure:
            self._refuse(
                f"it reaches {'.'.join(filter(None, [module, name]))} through {label}, which cannot be replayed"
            )

    def _watch(self, place: str, value: Any, label: str) -> None:
        """Require that the expression `place` still gives `value`."""
        known = self.source.known
        if type(value) is np.ndarray and not value.dtype.hasobject:
            self._watch_array(place, value)
        elif isinstance(value, _NUMBERS):
            self.conditions[place] = (
                f"((x := {place}) is {known(value)} or {known(_is_same_number)}(x, {known(value)}))"
            )
        else:
            self.conditions[place] = f"{place} is {known(value)}"
            self._queue.append((value, label))

    def _watch_array(self, place: str, array: Any) -> None:
        known = self.source.known
        layout = self.source.has_layout("x", array)
        if array.flags.forc and array.dtype.kind in "fciub":  # startswith compares in place
            same = f"{known(array.tobytes('A'))}.startswith(x{'' if array.flags.c_contiguous else '.T'})"
        else:
            same = f"x.tobytes() == {known(array.tobytes())}"
        self.conditions[place] = f"(type(x := {place}) is {known(np.ndarray)} and {layout} and {same})"

    def _visit(self, item: Any, label: str) -> None:
        if isinstance(item, _NUMBERS + _UNCHANGING) or item is _ABSENT or id(item) in self._seen:
            return
        self._seen[id(item)] = item
        name = self.source.known(item)
        if isinstance(item, Carrier):
            self._visit_diffarray(item, label)
        elif isinstance(item, np.ndarray):
            if item.dtype.hasobject:
                self._watch_items(f"{name}.flat", list(item.flat), label)
            else:
                self._watch_array(f"{name}.view({self.source.known(np.ndarray)})", item.view(np.ndarray))
            self._visit_instance(item, label)
        elif isinstance(item, (dict, types.MappingProxyType)):
            self._watch_items(name, list(item), label)
            self._watch_items(f"{name}.values()", list(item.values()), label)
            self._visit_instance(item, label)
        elif isinstance(item, (list, tuple, set, frozenset, collections.deque)):
            if isinstance(item, (tuple, frozenset)):
                self._queue += [(x, label) for x in item]
            else:
                self._watch_items(name, list(item), label)
            self._visit_instance(item, label)
        elif isinstance(item, types.ModuleType):
            self._require_pure(item.__name__, "", label)
            self._holders.append((item, set()))
        elif isinstance(item, types.FunctionType):
            self._visit_function(item)
        elif isinstance(item, type):
            self._require_pure(item.__module__, item.__name__, label)
            self._holders += [(kind, set()) for kind in item.__mro__ if not _is_librarys(kind)]
        elif (parts := _wrapped_by(item)) is not None:
            self._require_pure(getattr(item, "__module__", None) or "", getattr(item, "__name__", ""), label)
            self._queue += [(part, label) for part in parts]
        elif _is_transparent(type(item)):
            self._visit_instance(item, label)
        elif type(item) is not object:
            self._refuse(f"it reaches a {type(item).__name__} through {label}, which cannot be compared")

    def _watch_items(self, place: str, items: list[Any], label: str) -> None:
        known = self.source.known
        self.conditions[place] = (
            f"len({place}) == {len(items)} and all(map({known(operator.is_)}, {place}, {known(items)}))"
        )
        self._queue += [(x, label) for x in items if not isinstance(x, _NUMBERS)]

    def _visit_diffarray(self, array: Carrier, label: str) -> None:
        value, _, level = state = array._state or array._read()
        if (level and not self._may_read_derivatives) or not isinstance(value_of(value), (np.ndarray, np.generic)):
            self._refuse(f"it reaches a DiffArray with derivatives through {label}")
        name = self.source.known(array)
        self.conditions[name] = f"({name}._state or {name}._read()) is {self.source.known(state)}"
        if array._is_callers:
            self._queue.append((value, label))

    def _visit_function(self, function: types.FunctionType) -> None:
        module, label, name = function.__module__ or "", function.__qualname__, self.source.known(function)
        home = function.__globals__.get("__name__", module)
        self._require_pure(home, function.__name__, label)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if _is_trusted(home):
            self._queue += [(_contents(cell), variable) for variable, cell in cells.items()]
            return
        for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
            self._watch(f"{name}.{attribute}", getattr(function, attribute), f"a default of {label}")
        self._holders.append((function, set()))
        for code in _code_objects(function.__code__):
            for line, opcode, word in _words(code):
                if self.lines is not None and line not in self.lines.get(code, ()):
                    continue
                self._names.add(word)
                if opcode == "IMPORT_NAME":
                    self._require_pure(word, "", label)
                    self._queue += [(sys.modules.get(m), repr(m)) for m in (word, word.partition(".")[0])]
                elif opcode in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
                    if word not in function.__globals__:
                        self._require_pure("builtins", word, label)
                    self._watch_key(function.__globals__, word, repr(word))
                elif word in cells and opcode.endswith(("DEREF", "CLOSURE")):
                    cell = self.source.known(cells[word])
                    place = (
                        f"{cell}.cell_contents"
                        if _contents(cells[word]) is not _ABSENT
                        else f"{self.source.known(_contents)}({cell})"
                    )
                    if place not in self.conditions:
                        self._watch(place, _contents(cells[word]), repr(word))

    def _watch_key(self, mapping: Any, key: str, label: str) -> None:
        known = self.source.known
        if (place := f"{known(mapping)}.get({known(key)}, {known(_ABSENT)})") not in self.conditions:
            self._watch(place, mapping.get(key, _ABSENT), label)

    def _visit_instance(self, item: Any, label: str) -> None:
        kind = type(item)
        if kind.__flags__ & _HEAP_TYPE or kind.__module__ not in ("builtins", "numpy"):
            self._watch(f"type({self.source.known(item)})", kind, label)
            self._holders.append((item, set()))

    def _watch_attributes(self, holder: Any, watched: set[str]) -> None:
        known, is_module = self.source.known, isinstance(holder, types.ModuleType)
        if is_module and _is_trusted(holder.__name__):
            for name in self._names - watched:
                watched.add(name)
                if name in vars(holder) or name in getattr(holder, "__all__", ()):
                    self._require_pure(holder.__name__, name, f"{holder.__name__}.{name}")
                    if isinstance(child := vars(holder).get(name), types.ModuleType) or name in getattr(
                        holder, "submodules", ()
                    ):
                        self._queue.append((child, name))
            return
        own = {*getattr(holder, "__dict__", ()), *_slots(type(holder))}
        is_instance = not isinstance(holder, (type, types.ModuleType, types.FunctionType))
        # A library's own methods read attributes that no code here names.
        has_library_code = is_instance and any(map(_is_librarys, type(holder).__mro__[:-1]))
        wanted = own if has_library_code or self._names & _ANY_NAME else own & self._names
        if isinstance(holder, type):
            wanted |= {
                name for name in own if name.startswith("__") and isinstance(vars(holder).get(name), types.FunctionType)
            }
        if is_instance or isinstance(holder, type):  # an attribute can come to hide its class's
            wanted |= {
                name
                for name in self._names
                if hasattr(type(holder) if is_instance else holder, name) and not name.startswith("__")
            }
        if is_instance and not watched and hasattr(holder, "__dict__"):
            self.conditions[f"len({known(holder)})"] = f"len({known(holder)}.__dict__) == {len(vars(holder))}"
            watched.add("__dict__")
        for name in sorted(wanted - watched - _BOOKKEEPING):
            watched.add(name)
            label = f"the attribute {name!r}"
            if name in _slots(type(holder)):
                self._watch(
                    f"getattr({known(holder)}, {known(name)}, {known(_ABSENT)})", getattr(holder, name, _ABSENT), label
                )
            elif hasattr(holder, "__dict__"):
                place = f"{known(holder)}.__dict__.get({known(name)}, {known(_ABSENT)})"
                self._watch(place, vars(holder).get(name, _ABSENT), label)


_BOOKKEEPING = frozenset(
    """__dict__ __weakref__ __builtins__ __spec__ __loader__ __annotations__ __dataclass_fields__ __dataclass_params__
    __init__ __new__ __repr__ _abc_impl __orig_bases__ __parameters__ __slotnames__""".split()
)


def _is_same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


@functools.cache
def _is_trusted(module: str) -> bool:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless it is a user's module of the same name
        return (getattr(sys.modules.get(package), "__file__", None) or sys.base_prefix).startswith(sys.base_prefix)
    return package in _TRUSTED


def _is_librarys(kind: type) -> bool:
    # A class made by exec claims to be built in.
    return _is_trusted(kind.__module__) and not (kind.__module__ == "builtins" and kind.__flags__ & _HEAP_TYPE)


def _wrapped_by(item: Any) -> list[Any] | None:
    """What a callable that has no state of its own stands for."""
    if isinstance(item, types.MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, (types.BuiltinFunctionType, types.MethodWrapperType)):
        return [] if isinstance(item.__self__, types.ModuleType) else [item.__self__]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, functools.cached_property):
        return [item.func]
    if callable(item) and _is_trusted(type(item).__module__) and hasattr(item, "__wrapped__"):
        return [item.__wrapped__]
    return [] if type(item).__name__ in ("_Function", "_tuplegetter") else None


def _is_transparent(kind: type) -> bool:
    """Whether all of an instance's state is in its attributes, and none inside an extension type."""
    if kind is types.SimpleNamespace:
        return True
    fields = len(_slots(kind)) + 2  # with __dict__ and __weakref__
    # Only a class written in Python has no __new__ of its own, or one that is a static method.
    is_python = all(isinstance(vars(k).get("__new__", staticmethod(k)), staticmethod) for k in kind.__mro__[:-1])
    return is_python and bool(kind.__flags__ & _HEAP_TYPE) and kind.__basicsize__ <= object.__basicsize__ + 8 * fields


def _slots(kind: type) -> frozenset[str]:
    members = (vars(k).items() for k in kind.__mro__ if "__slots__" in vars(k))
    return frozenset(name for items in members for name, x in items if isinstance(x, types.MemberDescriptorType))


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)


@functools.lru_cache(maxsize=1024)
def _words(code: types.CodeType) -> list[tuple[int | None, str, str]]:
    """The names and strings in `code` other than its local variables, with their lines and opcodes."""
    steps = (i for i in dis.get_instructions(code) if isinstance(i.argval, str) and "FAST" not in i.opname)
    return list(dict.fromkeys((i.positions and i.positions.lineno, i.opname, i.argval) for i in steps))


@contextlib.contextmanager
def recording(lines: Lines) -> Iterator[None]:
    """Note the lines of users' code that run."""

    def on_call(frame: types.FrameType, event: str, arg: Any) -> Any:
        if _is_trusted(frame.f_globals.get("__name__") or ""):
            return None
        lines.setdefault(frame.f_code, set())
        return on_line

    def on_line(frame: types.FrameType, event: str, arg: Any) -> Any:
        lines[frame.f_code].add(frame.f_lineno)
        return on_line

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)
