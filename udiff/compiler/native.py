"""The machine: LLVM for this CPU, the system's maths libraries, and compiled code as Python functions."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from udiff.boxes import Function

_METH_FASTCALL = 0x80
_compiling = threading.Lock()
_unused: collections.deque[Any] = collections.deque()


class Target(NamedTuple):
    cpu: str
    features: str
    lanes: int  # doubles in a vector
    vector_abi: str  # the letter for this instruction set in the names of libmvec's functions


@functools.cache
def target() -> Target:
    """This CPU, or the one that UDIFF_CPU names, such as `x86-64-v3` or `generic`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    is_x86 = llvm.get_process_triple().startswith("x86")
    if cpu := os.environ.get("UDIFF_CPU"):
        has, features = {"avx512f": cpu == "x86-64-v4", "avx2": cpu == "x86-64-v3"}, ""
    else:
        cpu, has = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
        features = has.flatten()  # type: ignore[attr-defined]
    if has.get("avx512f"):
        return Target(cpu, features, 8, "e")
    return Target(cpu, features, 4, "d") if has.get("avx2") else Target(cpu, features, 2, "b" if is_x86 else "n")


@functools.cache
def _vector_maths() -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):  # glibc's; elsewhere each element takes a call of its own
        return ctypes.CDLL("libmvec.so.1")
    return None


@functools.cache
def has_vector_function(name: str) -> bool:
    function = getattr(_vector_maths(), name, None)
    if function is not None:
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return function is not None


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def python_function(name: str) -> int:
    """The address of a function of Python's C API."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def compiled(source: str, names: Sequence[str], needs: Any, is_long: bool = False) -> list[Function]:
    """Built-in functions for these entry points, ten times cheaper to call than through ctypes.

    Each keeps the code and `needs`, the arrays whose addresses are in it, alive. A long module is
    compiled six times faster, to code that is about half as fast.
    """
    with _compiling:
        _free_unused()
        cpu = target()
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu.cpu, cpu.features, opt=0 if is_long else 1, jit=True
        )
        context = llvm.create_context()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source, context), machine)
        engine.finalize_object()
        addresses = [engine.get_function_address(name) for name in names]
    definitions = [_MethodDef(b"compiled", address, _METH_FASTCALL, None) for address in addresses]
    owner = _Owner()
    weakref.finalize(owner, _unused.append, (engine, context, definitions, needs)).atexit = False
    return [_new_function(ctypes.addressof(definition), owner, None) for definition in definitions]


class _Owner:
    """Lives as long as the functions of one module do."""


def _free_unused() -> None:
    """The collector would free these in any order. Python reads a definition while it frees its function."""
    while len(_unused) > 1:
        engine, context, *_ = _unused.popleft()
        engine.close()
        context.close()
