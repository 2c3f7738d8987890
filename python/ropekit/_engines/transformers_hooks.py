"""Finds the parts of a transformers model that rotate, and takes over their calls.

A rotary embedding makes tables of cos and sin from positions. A caller, which is an attention
module or an indexer, passes them with Q and K to an apply_rotary* function of its Python module.
All models of a class share that function. So one model's embeddings hand out Angles in place of
tables, each caller marks them with its handler, and the function obeys the mark.
"""

import collections
import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import Module

from ropekit._engines.hooks import LOCK, ROPE_CLASS, functions_called_by
from ropekit._native import Error

# It takes the function's name, the stock function, and the call's arguments and keywords.
Handler = Callable[[str, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

STOCK_FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {}
USERS: collections.Counter[tuple[str, str]] = collections.Counter()


@dataclass
class Parts:
    """Modules with their paths, and functions as (Python module, name)."""

    embeddings: dict[Module, str]
    callers: dict[Module, str]
    functions: set[tuple[str, str]]


def parts_of(model: Module) -> Parts:
    """Raises Error if the model has no rotation that can be taken over."""
    parts = Parts({}, {}, set())
    functions_by_class = {kind: functions_called_by(kind) for kind in {*map(type, model.modules())}}
    for path, module in model.named_modules():
        if functions := functions_by_class[type(module)]:
            parts.callers[module] = path
            parts.functions |= functions
        elif ROPE_CLASS.search(type(module).__name__):
            parts.embeddings[module] = path
    if not parts.embeddings or not parts.callers:
        raise Error(
            f"live_model, a {type(model).__name__}, has no RoPE that ropekit can take over: that "
            "needs a rotary embedding, and layers that call an apply_rotary* function"
        )
    return parts


class Angles:
    """Stands for one table. It is no tensor, so a rotation that was not taken over cannot run."""

    def __init__(self, positions: Tensor, table: Tensor | None, handler: Handler | None) -> None:
        self.positions = positions
        self.table = table
        self.handler = handler

    def to(self, *_: object, **__: object) -> "Angles":
        return self

    def __getitem__(self, index: Any) -> "Angles":
        """Allows table[:, tokens, :], and a slice of the dims that leaves none out."""
        table = None if self.table is None else self.table[index]
        if self.table is None or table is None or table.shape[-1] == self.table.shape[-1]:
            if len(index) == 2 and index[0] is ...:
                return self
            if len(index) == 3 and index[0] == index[2] == slice(None):
                return Angles(self.positions[..., index[1]], table, self.handler)
        raise Error("the model takes a part of cos and sin, so its rotation cannot be patched")

    def __getattr__(self, name: str) -> Any:
        advice = ". Call backward inside the block, and copy the model outside it"
        raise AttributeError(
            f"under ropekit.patch, cos and sin are no tensors, and have no .{name}"
            + (advice if vars(self).get("table") is None else "")
        )


@contextlib.contextmanager
def intercepted(
    parts: Parts, tables: Mapping[Module, Callable[..., Any]], handlers: Mapping[Module, Handler]
) -> Iterator[None]:
    """Inside the block, each caller's rotations go to its handler.

    `tables` has what runs in place of each embedding. Its results end up in `Angles.table`.
    """
    with contextlib.ExitStack() as undo:
        with LOCK:
            if any(hasattr(module.forward, "gives_angles") for module in parts.embeddings):
                raise Error("live_model is patched already")
            for function in parts.functions:
                undo.enter_context(function_wrapped(*function))
            for embedding in parts.embeddings:
                # An embedding inside a caller is used after that caller's hook has run.
                owners = [caller for caller in parts.callers if embedding in caller.children()]
                handler = handlers[owners[0]] if len(owners) == 1 else None
                forward = giving_angles(tables[embedding], handler)
                undo.enter_context(forward_replaced(embedding, forward))
            for caller in parts.callers:
                hook = marking_angles(handlers[caller])
                undo.enter_context(caller.register_forward_pre_hook(hook, with_kwargs=True))
        yield


def giving_angles(tables_of: Callable[..., Any], handler: Handler | None) -> Callable[..., Any]:
    def forward(x: Tensor, position_ids: Tensor, *args: Any, **kwargs: Any) -> Any:
        tables = tables_of(x, position_ids, *args, **kwargs)
        if isinstance(tables, tuple):
            return tuple(Angles(position_ids, table, handler) for table in tables)
        return Angles(position_ids, tables, handler)

    forward.gives_angles = True  # type: ignore[attr-defined]
    return forward


def marking_angles(handler: Handler) -> Callable[..., Any]:
    def marked(value: Any) -> Any:
        if isinstance(value, Angles):
            return Angles(value.positions, value.table, handler)
        return tuple(marked(item) for item in value) if type(value) is tuple else value

    def hook(_: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return marked(args), {key: marked(value) for key, value in kwargs.items()}

    return hook


def angles_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Angles]:
    return [value for value in (*args, *kwargs.values()) if isinstance(value, Angles)]


def obeying_angles(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        angles = angles_in(args, kwargs)
        if not angles:
            return stock(*args, **kwargs)
        if angles[0].handler is None:
            raise Error(f"{name} is called for a layer that ropekit.patch cannot tell")
        return angles[0].handler(name, stock, args, kwargs)

    return function


@contextlib.contextmanager
def function_wrapped(module_name: str, name: str) -> Iterator[None]:
    """Blocks share one wrapper, so that they may end in any order."""
    key, module = (module_name, name), sys.modules[module_name]
    with LOCK:
        if USERS[key] == 0:
            STOCK_FUNCTIONS[key] = getattr(module, name)
            setattr(module, name, obeying_angles(name, STOCK_FUNCTIONS[key]))
        USERS[key] += 1
    try:
        yield
    finally:
        with LOCK:
            USERS[key] -= 1
            if USERS[key] == 0:
                setattr(module, name, STOCK_FUNCTIONS.pop(key))


@contextlib.contextmanager
def forward_replaced(module: Module, forward: Callable[..., Any]) -> Iterator[None]:
    # accelerate, too, gives a module a forward of its own.
    own = vars(module).get("forward")
    module.forward = forward
    try:
        yield
    finally:
        if own is None:
            del module.forward
        else:
            module.forward = own
