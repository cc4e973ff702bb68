"""How a module of twins stands in for one of SciPy's."""

import functools
import importlib
import inspect
import sys
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from typing import Any

from udiff.array.dispatch import detached, mapped
from udiff.boxes import Function, find_box


def _original_name(name: str) -> str:
    return name.removeprefix("udiff.")


def mirror(name: str) -> Function:
    """The `__getattr__` by which the module `name` takes from SciPy all that it does not define."""
    module, original = sys.modules[name], importlib.import_module(_original_name(name))

    def __getattr__(attribute: str) -> Any:
        if attribute.startswith("__") and attribute != "__version__":
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        item = getattr(original, attribute)
        is_submodule = isinstance(item, types.ModuleType) and item.__name__ == f"{original.__name__}.{attribute}"
        return importlib.import_module(f"{name}.{attribute}") if is_submodule else item

    vars(module).update(__all__=list(original.__all__), __dir__=lambda: dir(original))
    vars(module).setdefault("__path__", [])  # so that SciPy's submodules can be imported through it
    return __getattr__


class Aliases:
    """Lets `from udiff.scipy.stats import norm` import SciPy's own module where there is no twin."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("udiff.scipy."):
            return None
        is_ours = sys.modules[name.rpartition(".")[0]].__name__.startswith("udiff.")
        if (is_ours and PathFinder.find_spec(name, path)) or not find_spec(_original_name(name)):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_original_name(module.__name__))


def like(original: Function) -> Callable[[Function], Function]:
    """Give a twin the signature of SciPy's function, and its manual after the twin's own remarks."""

    def decorate(body: Function) -> Function:
        body.__doc__ = "\n\n".join(filter(None, (body.__doc__, original.__doc__)))
        vars(body)["__wrapped__"] = original
        return body

    return decorate


def twin(original: Function) -> Callable[[Function], Function]:
    """The decorated body serves calls with a DiffArray among the arguments, and SciPy all others."""

    def decorate(body: Function) -> Function:
        @like(original)
        @functools.wraps(body)
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            if find_box((*args, *kwargs.values())) is None:
                return original(*args, **kwargs)
            return mapped(detached, body(*args, **kwargs))

        return dispatch

    return decorate


def named_options(original: Function, skipped: int, more: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """By name, the arguments of a call of `original` that come after its first `skipped`."""
    arguments = _signature(original).bind(*[None] * skipped, *more, **named).arguments
    options = dict(list(arguments.items())[skipped:])
    is_open_ended = any(p.kind is p.VAR_KEYWORD for p in _signature(original).parameters.values())
    return {**options.pop("kwargs", {}), **options} if is_open_ended else options


_signature = functools.cache(inspect.signature)
