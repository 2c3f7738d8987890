"""Finds the functions by which the modules of any engine rotate, and wraps them for a while."""

import contextlib
import functools
import inspect
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

ROPE_CLASS = re.compile("Rotary|Rope|RoPE")
ROTATION_FUNCTION = re.compile("apply_.*ro(tary|pe)")

# All threads share the functions that are wrapped.
LOCK = threading.RLock()

# An object, and the name of a function that it holds.
Hook = tuple[Any, str]


def functions_called_by(
    module_class: type, pattern: re.Pattern[str] = ROTATION_FUNCTION
) -> set[tuple[str, str]]:
    """The global functions that the class's methods name, as (Python module, name)."""
    members = (member for base in module_class.__mro__ for member in vars(base).values())
    methods = map(inspect.unwrap, filter(inspect.isfunction, members))
    return {
        (method.__globals__["__name__"], name)
        for method in filter(inspect.isfunction, methods)
        for name in method.__code__.co_names
        if pattern.search(name) and callable(method.__globals__.get(name))
    }


def global_hooks(classes: Iterable[type], pattern: re.Pattern[str]) -> set[Hook]:
    found = {function for kind in classes for function in functions_called_by(kind, pattern)}
    # Code that was run from a file's path has no module by which to reach its functions.
    return {
        (sys.modules[module], name)
        for module, name in found
        if hasattr(sys.modules.get(module), name)
    }


def rotation_hooks(classes: set[type], call: str) -> set[Hook]:
    """All that may rotate in modules of these classes, which are called by the method `call`."""
    return global_hooks(classes, ROTATION_FUNCTION) | {
        (kind, name)
        for kind in classes
        for name in dir(kind)
        if ROTATION_FUNCTION.search(name) or (name == call and ROPE_CLASS.search(kind.__name__))
        if inspect.isfunction(inspect.getattr_static(kind, name))
    }


@contextlib.contextmanager
def wrapped(hooks: Iterable[Hook], through: Callable[..., Any]) -> Iterator[None]:
    """Inside the block, a call of each function becomes through(stock, *args, **kwargs)."""

    def wrapper_of(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock, updated=())
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return through(stock, *args, **kwargs)

        return wrapper

    # A class must not get the wrapper of its base as its stock function.
    stocks = [(holder, name, getattr(holder, name)) for holder, name in hooks]
    with contextlib.ExitStack() as undo:
        for holder, name, stock in stocks:
            undo.enter_context(mock.patch.object(holder, name, wrapper_of(stock)))
        yield


@contextlib.contextmanager
def restored(tables: Iterable[dict[Any, Any]]) -> Iterator[None]:
    """After the block, each dict again holds just what it held before."""
    copies = [(table, dict(table)) for table in tables]
    try:
        yield
    finally:
        for table, before in copies:
            if list(table) != list(before):
                table.clear()
            # A module of MLX is a dict whose `update` means something else.
            for key, value in before.items():
                table[key] = value
