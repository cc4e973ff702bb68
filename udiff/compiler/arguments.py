"""A call's arguments as leaves. Arrays and floats are inputs; anything else is static."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
import optree

from udiff.compiler.source import Source

_NAMESPACE = "udiff.jit"
# A function can see the order of a dict's keys. This stays open, and holds for our namespace alone.
_in_order = optree.dict_insertion_ordered(True, namespace=_NAMESPACE)
_in_order.__enter__()


def flattened(tree: Any) -> tuple[list[Any], Any]:
    return optree.tree_flatten(tree, none_is_leaf=True, namespace=_NAMESPACE)


def is_input(leaf: Any) -> bool:
    if type(leaf) is np.ndarray:
        return leaf.dtype.kind in "fciub" and leaf.size > 0
    return type(leaf) is float or isinstance(leaf, np.inexact)


def description(leaf: Any) -> Any:
    """One trace serves all leaves with the same description."""
    kind = type(leaf)
    if kind is np.ndarray and (is_input(leaf) or not leaf.size):
        return leaf.shape, leaf.strides, leaf.dtype
    if is_input(leaf):
        return kind
    if kind in (int, bool, str, bytes, complex, range) or isinstance(leaf, (np.integer, np.bool_, np.str_)):
        return kind, repr(leaf)
    if kind is slice:
        return kind, *map(description, (leaf.start, leaf.stop, leaf.step)), repr(leaf)
    return (id(leaf.__func__), id(leaf.__self__)) if kind is types.MethodType else id(leaf)


def fits(name: str, leaf: Any, source: Source) -> str:
    """A quick condition that the argument `name` has the description of `leaf`."""
    known = source.known
    if not is_input(leaf):
        return f"({name} is {known(leaf)} or {known(description)}({name}) == {known(description(leaf))})"
    kind = f"type({name}) is {known(type(leaf))}"
    return f"{kind} and {source.has_layout(name, leaf)}" if type(leaf) is np.ndarray else kind


def as_buffer(name: str, leaf: Any, source: Source) -> str:
    """The name of the input as an array in C order."""
    if type(leaf) is np.ndarray and leaf.flags.c_contiguous:
        return name
    return source.assign(f"{source.known(np.array)}({name}, order='C')")
