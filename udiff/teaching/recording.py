"""Turn the operations of one pass into the rows of an evaluation trace."""

from __future__ import annotations

import collections
import operator
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from udiff.array.dispatch import top_level
from udiff.array.state import Carrier
from udiff.boxes import as_array, find_box, frozen, is_complex, value_of
from udiff.doors.custom import Custom
from udiff.rules import kinds
from udiff.rules.equivalents import with_value
from udiff.teaching import formulas
from udiff.teaching.pictures import number
from udiff.teaching.watching import Operation, Place, leaves

_ITEMS = 6  # of a list that is written out


@dataclass(eq=False)
class Entry:
    """One named array of the trace, as it was when it was made."""

    name: str
    operation: str = ""
    rule: str = ""
    parents: list[str] = field(default_factory=list)
    place: Place | None = None
    array: Any = None
    position: int = 0


class Recorder:
    """Names each array that is made at `level`, and keeps the first and the last entries."""

    def __init__(self, taken: list[str], max_rows: int | None) -> None:
        self.level, self.taken = 0, set(taken)
        self.room = None if max_rows is None else max_rows - max_rows // 3
        self.head: list[Entry] = []
        self.tail: collections.deque[Entry] = collections.deque(maxlen=(max_rows or 0) // 3)
        self.count = 0
        self._numbers = collections.Counter[str]()
        # By an array's id: a weak reference to it, its entry's name and position, and a plain array's contents.
        self._names: dict[int, tuple[Any, str, int, Any]] = {}
        self._writes: dict[int, tuple[Any, str, int]] = {}  # by the id of shared memory: it, and its latest entry
        self._nesting = 0

    def add(self, array: Any, entry: Entry) -> str:
        entry.array, entry.position = frozen(array), self.count
        self.count += 1
        (self.head if self.room is None or len(self.head) < self.room else self.tail).append(entry)
        if not isinstance(array, np.generic):
            key, names = id(array), self._names
            contents = None if isinstance(array, Carrier) else entry.array
            names[key] = weakref.ref(array, lambda _: names.pop(key, None)), entry.name, entry.position, contents
        return entry.name

    def _new_name(self, letter: str) -> str:
        self._numbers[letter] += 1
        name = f"{letter}{self._numbers[letter]}"
        return self._new_name(letter) if name in self.taken else name

    def moves(self, array: Any) -> bool:
        return isinstance(array, Carrier) and top_level((array,)) == self.level

    def name_of(self, array: Any) -> str:
        """The entry that holds what is in `array` now; a new one if there is none."""
        if id(array) in self._names:
            _, name, position, contents = self._names[id(array)]
            _, writer, written_at = self._writes.get(id(getattr(array, "_memory", None)), (None, "", -1))
            if written_at > position:
                what = f"{name} after the write {writer}"
                rule = "shares memory with what was written"
                return self.add(array, Entry(self._new_name("v"), what, rule, [name, writer]))
            if contents is None or contents.tobytes() == array.tobytes():
                return name
        if not self.moves(array):
            return self.add(array, Entry(self._new_name("c"), "constant"))
        value, tangent, _ = array._own_state()
        for entry in (*reversed(self.tail), *reversed(self.head)):  # a copy, which is no operation to the engine
            if self.moves(entry.array) and entry.array._state[0] is value and entry.array._state[1] is tangent:
                return entry.name
        return self.add(array, Entry(self._new_name("v"), "part of an earlier array", "moved with its value"))

    def handle(self, operation: Operation) -> Any:
        level = top_level((*operation.args, *operation.kwargs.values()))
        if level > self.level:  # a transform inside the function: its rules are operations of this pass
            self._nesting += 1
            try:
                return operation.run(watched=True)
            finally:
                self._nesting -= 1
        if self._nesting and level < self.level:
            return operation.run()
        call = _Call(self, operation)
        result = operation.run()
        func, args = call.func, operation.args
        writes = result is None or operation.kwargs.get("out") is not None
        made = [args[0]] if result is None else leaves(result)
        for i, array in enumerate(made):
            is_array = isinstance(array, (Carrier, np.generic)) or _is_numeric(array)
            if not is_array or (not writes and any(array is arg for arg in args)):
                continue
            name = self._new_name("v")
            text = formulas.call_text(func, call.args, call.keywords) + (f"[{i}]" if len(made) > 1 else "")
            self.add(array, Entry(name, text, call.rule(name, array), call.parents, operation.place))
            if writes and (memory := getattr(array, "_memory", None)):
                self._writes[id(memory)] = memory, name, self.count - 1
        return result


def _is_numeric(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind in "fciub"


class _Call:
    """The arguments of an operation as text, taken before it can write into them."""

    def __init__(self, recorder: Recorder, operation: Operation) -> None:
        self.recorder, self.func, self.given = (
            recorder,
            formulas.ALIASES.get(operation.func, operation.func),
            operation.args,
        )
        self.parents: list[str] = []
        self.is_indexing = self.func in (operator.getitem, operator.setitem)
        self.args = [self.key(x) if self.is_indexing and i == 1 else self.text(x) for i, x in enumerate(self.given)]
        self.keywords = {name: self.text(x) for name, x in operation.kwargs.items() if name != "out"}
        self.tangents = [
            self.text(x, is_tangent=True) if top_level((x,)) == recorder.level else None for x in self.given
        ]
        self.is_plain = not top_level(x for name, x in operation.kwargs.items() if name != "out")

    def text(self, item: Any, is_tangent: bool = False) -> str:
        if type(item) is np.ndarray and find_box((item,)) is not None:
            item = item.tolist()
        if isinstance(item, (list, tuple)):
            texts = [self.text(x, is_tangent) for x in item]
            inner = ", ".join(texts if len(texts) <= _ITEMS else [*texts[:2], "...", texts[-1]])
            return f"[{inner}]" if isinstance(item, list) else f"({inner}{',' * (len(item) == 1)})"
        if is_tangent and not self.recorder.moves(item):
            return f"zeros({np.shape(item)})" if np.ndim(item) else "0"
        if isinstance(item, Carrier) or (_is_numeric(item) and item.ndim):
            name = self.recorder.name_of(item)
            self.parents.append(name)
            return f"d{name}" if is_tangent else name
        if isinstance(item, (int, float, complex, np.number, np.bool_)) or _is_numeric(item):
            return number(np.asarray(item)[()] if hasattr(item, "dtype") else item, 6)
        if isinstance(item, slice):
            bounds = [self.text(x) if x is not None else "" for x in (item.start, item.stop, item.step)]
            return ":".join(bounds).removesuffix(":") if item.step is None else ":".join(bounds)
        if item is None or isinstance(item, (str, np.dtype)):
            return repr(item) if isinstance(item, str) else str(item)
        return "..." if item is ... else getattr(item, "__name__", type(item).__name__)

    def key(self, key: Any) -> str:
        return ", ".join(map(self.text, key)) if type(key) is tuple and key else self.text(key)

    def rule(self, name: str, result: Any) -> str:
        """The formula of the tangent where there is one for this call, and else the kind of rule that ran."""
        rule, func = kinds.find(self.func), self.func
        if not self.recorder.moves(result):
            return f"d{name} = 0" if result.dtype.kind in "fc" else ""
        if isinstance(rule, Custom):
            return f"custom rule of {formulas.short_name(func)}"
        # This is how a twin of SciPy or math takes over the library's own digits.
        if func is with_value and np.shape(self.given[0]) == result.shape and not is_complex(self.given[0]):
            return f"d{name} = {self.tangents[0]}"
        if formula := self._linear() or self._by_terms(name):
            return f"d{name} = {formula}"
        if isinstance(rule, (kinds.Composite, kinds.Reused)):
            return f"chain rule through the steps of {formulas.short_name(func)}"
        return f"built-in rule of {formulas.short_name(func)}"

    def _linear(self) -> str | None:
        positions = formulas.LINEAR.get(self.func, ())
        others_move = any(tangent for i, tangent in enumerate(self.tangents) if i not in positions)
        if not positions or others_move or not self.is_plain:
            return None
        if not max(positions) < len(self.args) <= 3 or self.keywords.keys() - formulas.LINEAR_KEYWORDS:
            return None  # such as sum's initial, which the tangent does not take
        args = [
            self.text(self.given[i], is_tangent=True) if i in positions else text for i, text in enumerate(self.args)
        ]
        return formulas.call_text(self.func, args, self.keywords)

    def _by_terms(self, name: str) -> str | None:
        terms = formulas.TERMS.get(self.func) or formulas.MATRIX_TERMS.get(self.func, ())
        if len(terms) != len(self.args) or self.keywords or any(isinstance(x, (list, tuple)) for x in self.given):
            return None
        arrays = [value_of(as_array(x)) for x in self.given]
        if any(map(is_complex, arrays)) or (self.func in formulas.MATRIX_TERMS and max(a.ndim for a in arrays) > 2):
            return None
        return formulas.summed(terms, name, self.args, self.tangents)
