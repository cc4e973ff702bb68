"""`adopt`: run code that cannot be edited on udiff's twins of NumPy, SciPy and `math`."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import inspect
import pathlib
import re
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

import udiff
import udiff.numpy
from udiff.doors.builtin_twins import BUILTINS
from udiff.doors.multimethods import twin_classes
from udiff.numpy._submodules import TWINNED

_LIBRARIES = ("numpy", "scipy", "math", "cmath")
_MISSING = object()
_PROSE = re.compile(r"""(?s:\"{3}.*?\"{3}|'{3}.*?'{3})|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*""")
_COMPARED = re.compile(r"(?:\b([\w.]++)|[)\]])\s+is\s+(?:not\s+)?+(?!None\b)([\w.]*+(?!\())?")
_TYPE_TEST = re.compile(r"\btype\(.*\)\s*(?:is|in|not in|==|!=)\s")


@contextlib.contextmanager
def adopt(*packages: Any) -> Iterator[None]:
    """Let other people's code take DiffArrays, for the length of a `with` block.

    The packages' own names for `numpy`, `math`, `cmath` and SciPy, and for what they imported from
    these, are bound to udiff's twins, as are `float`, `complex`, `isinstance`, `hasattr` and `type`. This holds
    in all threads, but the twins pass plain values through. Blocks may nest and overlap.

    Parameters
    ----------
    packages
        Packages or modules, or their names. A package includes its submodules.

    Examples
    --------
    `with udiff.adopt(pvlib): slope = udiff.grad(pvlib.atmosphere.alt2pres)(100.0)`
    """
    roots = [_module(package) for package in packages]
    try:
        with _lock:
            _roots.extend(roots)
            _settle()
        yield
    finally:
        with _lock:
            for root in roots:
                _roots.remove(root)
            _settle()


def _module(package: Any) -> types.ModuleType:
    module = _behind(importlib.import_module(package) if isinstance(package, str) else package)
    if not isinstance(module, types.ModuleType):
        raise TypeError(f"adopt takes packages and modules, not {package!r}. Pass the module that defines it.")
    if module.__name__.partition(".")[0] in (*_LIBRARIES, "udiff", "unumpy", "uarray", "builtins"):
        raise ValueError(
            f"{module.__name__} is never patched. Adopt the code that calls it, or import its twin "
            "from udiff.numpy, udiff.scipy or udiff.math."
        )
    return module


def _behind(entry: Any) -> Any:
    """The module that a proxy in `sys.modules` stands for."""
    if isinstance(entry, types.ModuleType):
        return entry
    held = [item for item in getattr(entry, "__dict__", {}).values() if isinstance(item, types.ModuleType)]
    return next((module for module in held if sys.modules.get(module.__name__) is entry), entry)


# Which modules are adopted

_lock = threading.RLock()
_roots: list[types.ModuleType] = []
_adopted: dict[int, _Adoption] = {}
"""By the id of the module's namespace."""
_import: list[Any] = []
"""The `__import__` whose place `_twin_import` has taken."""


def _settle() -> None:
    """Make the adopted modules those that the open blocks ask for."""
    prefixes = tuple(f"{root.__name__}." for root in _roots)
    loaded = [_behind(module) for name, module in sys.modules.copy().items() if name.startswith(prefixes)]
    wanted = {
        id(vars(module)): module
        for module in (*_roots, *loaded)
        if isinstance(module, types.ModuleType) and (module in _roots or _is_own(module, prefixes))
    }
    for key in _adopted.keys() - wanted.keys():
        _adopted.pop(key).restore()
    if added := wanted.keys() - _adopted.keys():
        places = _places()
        for key in added:
            _adopted[key] = _Adoption(wanted[key])
            _adopted[key].rebind(places)
    if _roots and not _import:
        _import.append(builtins.__import__)
        builtins.__import__ = functools.partial(_twin_import, builtins.__import__)
    elif not _roots and getattr(builtins.__import__, "func", None) is _twin_import:
        builtins.__import__ = _import.pop()


def _is_own(module: types.ModuleType, prefixes: tuple[str, ...]) -> bool:
    """False for another library that a package lists under its own name, and for a module half loaded."""
    namespace = vars(module)
    is_loading = getattr(namespace.get("__spec__"), "_initializing", False)
    return namespace.get("__name__", "").startswith(prefixes) and not is_loading


def _twin_import(
    load: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """Serves the imports that adopted code makes inside its functions."""
    count = len(sys.modules)
    module = load(name, globals, locals, fromlist, level)
    adoption = _adopted.get(id(globals))
    if adoption is None:
        return module
    if len(sys.modules) != count:
        with _lock:
            _settle()
    return adoption.twin_of_module(module)


class _Adoption:
    """One module, and the names that it had before."""

    def __init__(self, module: types.ModuleType) -> None:
        self.namespace, self.before = vars(module), dict(vars(module))
        self.kept, self.tests_types = _identity_tests(module)
        self.originals: dict[int, tuple[Any, Any]] = {}

    def rebind(self, places: dict[int, tuple[str, str]]) -> None:
        for name, item in self.before.items():
            if type(item) is types.ModuleType:
                self.bind(name, item, self.twin_of_module(item))
            elif id(item) in places and name not in self.kept:
                module, attribute = places[id(item)]
                self.bind(name, item, getattr(importlib.import_module(module), attribute))
            elif type(item) in (np.vectorize, np.poly1d):
                twin = object.__new__(twin_classes[type(item)])
                twin.__dict__ = item.__dict__
                self.bind(name, item, twin)
            elif type(item) is np.random.Generator:
                self.bind(name, item, udiff.numpy.random.default_rng(item))
        for name, twin in BUILTINS.items():
            if name not in self.before and name not in self.kept and (name != "type" or self.tests_types):
                self.bind(name, _MISSING, twin)

    def bind(self, name: str, item: Any, twin: Any) -> None:
        if twin is not item:
            self.originals[id(twin)] = (twin, item)
            self.namespace[name] = twin

    def twin_of_module(self, module: Any) -> Any:
        twin = _twin_module(module.__name__) if type(module) is types.ModuleType else None
        if twin is None:
            return module
        dotted = [name.rpartition(".") for name in self.kept]
        if kept := {
            name: vars(module)[name]
            for owner, _, name in dotted
            if self.before.get(owner) is module and name in vars(module)
        }:
            twin = _Overlay(twin, kept)
        self.originals[id(twin)] = (twin, module)
        return twin

    def restore(self) -> None:
        for name, item in list(self.namespace.items()):
            if id(item) in self.originals and item is not self.before.get(name):
                original = self.originals[id(item)][1]
                if original is not _MISSING:
                    self.namespace[name] = original
                elif BUILTINS.get(name) is item:
                    del self.namespace[name]


class _Overlay(types.ModuleType):
    """A twin module, except for some names."""

    def __init__(self, twin: types.ModuleType, kept: dict[str, Any]) -> None:
        super().__init__(twin.__name__)
        vars(self).update(kept, __getattr__=functools.partial(getattr, twin))


@functools.lru_cache(4096)
def _identity_tests(module: types.ModuleType) -> tuple[set[str], bool]:
    """The names that a module compares with `is`, and whether it tests `type(x)`.

    No twin can pass `dtype is float`, so those names keep their meaning there.
    """
    try:
        code = _PROSE.sub("", inspect.getsource(module))
    except (OSError, TypeError):
        return set(), False
    names = {side for sides in _COMPARED.findall(code) for side in sides}
    return names, _TYPE_TEST.search(code) is not None


# Which twin stands for what


@functools.cache
def _twin_module(name: str) -> types.ModuleType | None:
    return importlib.import_module(f"udiff.{name}") if name in _twinned_modules() else None


@functools.cache
def _twinned_modules() -> list[str]:
    folder = pathlib.Path(udiff.__file__).parent
    files = [path.relative_to(folder) for library in ("numpy", "scipy") for path in (folder / library).rglob("*.py")]
    names = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in files]
    return ["math", "cmath", *sorted(name for name in names if "._" not in name), *TWINNED]


def _places() -> dict[int, tuple[str, str]]:
    """Where the twin of each object of the loaded libraries is, by the object's id."""
    return {
        id(item): (f"udiff.{name}", attribute)
        for name in reversed(_twinned_modules())
        if name in sys.modules
        for attribute, item in vars(sys.modules[name]).copy().items()
        if not attribute.startswith("_") and (callable(item) or attribute in ("r_", "c_", "mgrid", "ogrid"))
    }
