"""The Python state that a function can reach, and a test of whether any of it has changed."""

from __future__ import annotations

import collections
import datetime
import decimal
import dis
import enum
import fractions
import functools
import gc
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
from udiff.compiler.observing import is_impure, is_trusted
from udiff.compiler.source import Source

Word = tuple[str, str]
"""An opcode and the name that it takes."""

MAX_ITEMS = 20_000
_ABSENT: Any = object()
_NUMBERS = frozenset(
    {
        bool,
        int,
        float,
        complex,
        str,
        bytes,
        np.str_,
        *(np.dtype(code).type for code in "?efdgFDG" + np.typecodes["AllInteger"]),
    }
)
_UNCHANGING = (
    *(type(None), type(...), range, slice, np.dtype, np.ufunc, np.finfo, np.iinfo, np.datetime64, np.timedelta64),
    *(decimal.Decimal, fractions.Fraction, datetime.date, datetime.timedelta, pathlib.PurePath, re.Pattern),
    *(logging.Logger, operator.itemgetter, types.CodeType, types.GenericAlias, types.UnionType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType, types.GetSetDescriptorType),
)
_HEAP_TYPE = 1 << 9
_OF_VARIABLES = ("_GLOBAL", "_DEREF", "_CLOSURE", "_CELL")  # opcodes whose word is no attribute
_ANY_NAME = frozenset({"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace", "__getattribute__"})


class Snapshot:
    """`conditions` all hold, in `source`, while nothing that `roots` can reach has changed.

    Of a module, a class or an instance, only the attributes that reachable code names count; given
    the `lines` that ran, only those lines do. If `refusal` is set, the conditions are not enough.
    """

    def __init__(self, roots: list[Any], source: Source, lines: dict[types.CodeType, set[int]] | None = None) -> None:
        self.source, self.lines = source, lines
        # Such a function returns its derivatives as plain numbers, so those that it reads are constants.
        self._may_read_derivatives = hasattr(roots[0], "packs_derivatives")
        self.conditions: dict[str, str] = {}  # by the expression that they test
        self.refusal: str | None = None
        self.seen: dict[int, Any] = {}
        self._codes: set[types.CodeType] = set()
        self._names: set[str] = set()
        self._names_in_modules: set[str] = set()  # `beam.load` and `table["load"]` are not NumPy's load
        self._holders: list[tuple[Any, set[str]]] = []  # with the attributes watched so far
        self._queue = collections.deque((root, "the function") for root in roots)
        while self._queue and self._has_room():
            while self._queue and self._has_room():
                self._visit(*self._queue.popleft())
            for holder, watched in self._holders:
                self._watch_attributes(holder, watched)
        for code in (lines or {}).keys() - self._codes:
            self._refuse(f"it runs {code.co_qualname} by a route that cannot be followed")

    def _has_room(self) -> bool:
        count = len(self.conditions) + len(self.seen)
        if count > MAX_ITEMS:
            self._refuse(f"it reaches more than {MAX_ITEMS:,} objects")
        return not self.refusal or count < MAX_ITEMS // 20

    def _refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    def _require_pure(self, module: str, name: str, label: str) -> None:
        if is_impure(module, name):
            self._refuse(
                f"it reaches {'.'.join(filter(None, [module, name]))} through {label}, which cannot be replayed"
            )

    def _watch(self, place: str, value: Any, label: str) -> None:
        """Require that the expression `place` still gives `value`."""
        known = self.source.known
        if type(value) is np.ndarray and not value.dtype.hasobject:
            self._watch_array(place, value)
        elif type(value) in _NUMBERS:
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
        if type(item) in _NUMBERS or isinstance(item, _UNCHANGING) or item is _ABSENT or id(item) in self.seen:
            return
        self.seen[id(item)] = item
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
            self._holders += [(kind, set()) for kind in (*item.__mro__, *type(item).__mro__) if not _is_librarys(kind)]
        elif (parts := _wrapped_by(item)) is not None:
            self._require_pure(getattr(item, "__module__", None) or "", getattr(item, "__name__", ""), label)
            self._queue += [(part, label) for part in parts]
        elif isinstance(item, operator.attrgetter):
            self._names.add("getattr")
        elif isinstance(item, enum.Enum):
            self._queue += [(item.value, label), (type(item), label)]
        elif isinstance(item, (int, float, str)) or _is_transparent(type(item)):
            self._visit_instance(item, label)
        elif type(item) is not object:
            self._refuse(f"it reaches a {type(item).__name__} through {label}, which cannot be compared")

    def _watch_items(self, place: str, items: list[Any], label: str) -> None:
        known = self.source.known
        self.conditions[place] = (
            f"len({place}) == {len(items)} and all(map({known(operator.is_)}, {place}, {known(items)}))"
        )
        self._queue += [(x, label) for x in items if type(x) not in _NUMBERS]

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
        if is_trusted(home):
            self._queue += [(_contents(cell), variable) for variable, cell in cells.items()]
            return
        for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
            self._watch(f"{name}.{attribute}", getattr(function, attribute), f"a default of {label}")
        self._holders.append((function, set()))
        for code in _code_objects(function.__code__):
            self._codes.add(code)
            for line, opcode, word, owner in _words(code):
                if self.lines is not None and line not in self.lines.get(code, ()):
                    continue
                if word in _ANY_NAME or not opcode.endswith(_OF_VARIABLES):
                    self._names.add(word)
                    if "CONST" not in opcode and _may_be_module(owner, function, cells):
                        self._names_in_modules.add(word)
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
        if is_module and is_trusted(holder.__name__):
            for name in (self._names if self._names & _ANY_NAME else self._names_in_modules) - watched:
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
            methods = (types.FunctionType, staticmethod, classmethod)
            wanted |= {name for name in own if name.startswith("__") and isinstance(vars(holder).get(name), methods)}
        if is_instance or isinstance(holder, type):  # an attribute can come to hide its class's
            wanted |= {
                name
                for name in self._names
                if hasattr(type(holder) if is_instance else holder, name) and not name.startswith("__")
            }
        if (
            "__dict__" not in watched
            and hasattr(holder, "__dict__")
            and (not isinstance(holder, types.FunctionType) or self._names & _ANY_NAME)
        ):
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
    _abc_impl __orig_bases__ __parameters__ __slotnames__""".split()
)


def _is_same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _may_be_module(owner: Word | None, function: types.FunctionType, cells: dict[str, types.CellType]) -> bool:
    """Whether the variable that an attribute is read from, if that is known, could hold a module."""
    opcode, name = owner or ("", "")
    if opcode == "LOAD_GLOBAL":
        return isinstance(function.__globals__.get(name, sys), types.ModuleType)
    if opcode == "LOAD_DEREF" and name in cells:
        return isinstance(_contents(cells[name]), types.ModuleType)
    return name != "self"


def _is_librarys(kind: type) -> bool:
    # A class made by exec claims to be built in.
    return is_trusted(kind.__module__) and not (kind.__module__ == "builtins" and kind.__flags__ & _HEAP_TYPE)


def _wrapped_by(item: Any) -> list[Any] | None:
    """What a callable that has no state of its own stands for."""
    if isinstance(item, types.MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, (types.BuiltinFunctionType, types.MethodWrapperType)):
        return [] if isinstance(item.__self__, types.ModuleType) else [item.__self__]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, (staticmethod, classmethod)):
        return [item.__func__]
    if isinstance(item, property):
        return [item.fget, item.fset]
    if isinstance(item, functools.cached_property):
        return [item.func]
    if callable(item) and is_trusted(type(item).__module__) and hasattr(item, "__wrapped__"):
        held = gc.get_referents(item) if hasattr(item, "cache_info") else []  # what lru_cache will return
        held += [x for cache in held if type(cache) is dict for x in cache.values()]
        return [item.__wrapped__, *(x for x in held if type(x) in (np.ndarray, list, tuple))]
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
def _words(code: types.CodeType) -> list[tuple[int | None, str, str, Word | None]]:
    """The names and strings in `code` other than its local variables: line, opcode, word and an attribute's owner."""
    words: dict[tuple[int | None, str, str, Word | None], None] = {}
    before = None
    for step in dis.get_instructions(code):
        texts = [x for x in (step.argval if type(step.argval) is tuple else [step.argval]) if isinstance(x, str)]
        if "CONST" in step.opname:  # such as "{0.rate}"
            texts = [word for text in texts for word in re.findall(r"\w+", text)]
        owner = before if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not step.is_jump_target else None
        for word in texts if "FAST" not in step.opname else ():
            words[step.positions and step.positions.lineno, step.opname, word, owner] = None
        is_variable = step.opname.startswith(("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF"))
        before = (step.opname, texts[-1]) if is_variable else None
    return list(words)
