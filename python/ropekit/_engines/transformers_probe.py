"""Runs a transformers model on a few tokens, to see how each of its callers rotates."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from ropekit._engines.hooks import LOCK, restored
from ropekit._engines.transformers_hooks import Angles, Parts, angles_in, intercepted
from ropekit._layer import Layout
from ropekit._native import Error

# The tokens' dim is told from the heads' by its size, and this is no usual number of heads.
TOKENS = 11

# A function's name and its arguments, with the kind of each array in place of it.
Form = tuple[Any, ...]


@dataclass
class Rotation:
    """What one form of call does, whatever the model's frequencies are."""

    operands: list[Tensor]  # Q and K of the probe, or one of them.
    positions: Tensor
    layout: Layout
    partners: list[int]  # For each dim, the one that it rotates with, or else itself.
    order: list[int]  # For each dim of a result, the dim of the operand that it stands for.
    result_count: int | None  # None for a bare tensor, and otherwise the length of the tuple.


@dataclass
class Observed:
    """What did not run is absent."""

    table_counts: dict[type, int | None]  # For each class of embedding, as `result_count` is.
    rotations: dict[Module, dict[Form, Rotation]]  # For each caller.


def form_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Form:
    def kind(value: object) -> object:
        if isinstance(value, Angles):
            return "angles"
        return "tensor" if isinstance(value, Tensor) else value

    return name, *[kind(x) for x in args], *[(key, kind(x)) for key, x in kwargs.items()]


def observe(model: Any, parts: Parts) -> Observed:
    """Leaves the model as it was. Raises Error if it does not run with its calls taken over."""
    seen = Observed({}, {})

    def tables(embedding: Module, x: Tensor, positions: Tensor, *args: Any, **kwargs: Any) -> Any:
        result = type(embedding).forward(embedding, x, positions, *args, **kwargs)
        seen.table_counts[type(embedding)] = len(result) if isinstance(result, tuple) else None
        return result

    def note_caller(caller: Module, _: object) -> None:
        seen.rotations.setdefault(caller, {})

    def note_call(caller: Module, name: str, stock: Any, args: Any, kwargs: Any) -> Any:
        seen.rotations[caller][form_of(name, args, kwargs)] = measure(stock, args, kwargs)
        return call_with(stock, args, kwargs, None, [x.table for x in angles_in(args, kwargs)])

    # The compiler's stance and the random state belong to the process, so trials take turns.
    with LOCK, contextlib.ExitStack() as undo:
        undo.enter_context(
            intercepted(
                parts,
                {module: functools.partial(tables, module) for module in parts.embeddings},
                {module: functools.partial(note_call, module) for module in parts.callers},
            )
        )
        for caller in parts.callers:
            undo.enter_context(caller.register_forward_pre_hook(note_caller))
        undo.enter_context(leaving_no_trace(model))
        try:
            ids = torch.zeros(1, TOKENS, dtype=torch.long, device=model.device)
            model(input_ids=ids, use_cache=False)
        except Exception as error:  # A model may fail in any way on Angles.
            raise Error(
                f"live_model cannot be patched: with its rotation taken over, a trial on "
                f"{TOKENS} tokens failed with {type(error).__name__}: {error}"
            ) from error
    return seen


@contextlib.contextmanager
def leaving_no_trace(model: Module) -> Iterator[None]:
    # Recurrent layers keep their state in attributes.
    members = [vars(module) for module in model.modules()]
    tables = [value for own in members for value in own.values() if isinstance(value, dict)]

    @functools.cache
    def copy_of(buffer: Tensor | None) -> Tensor | None:
        """Dynamic NTK and LongRoPE write to their buffers. A large one is a mask or a weight."""
        return buffer if buffer is None or buffer.numel() > 2**16 else buffer.clone()

    try:
        with restored([*members, *tables]), torch.no_grad(), torch.random.fork_rng([]):
            for own in members:
                own["training"] = False
                own["_buffers"] = {name: copy_of(x) for name, x in own["_buffers"].items()}
            with torch.compiler.set_stance("force_eager"):
                yield
    finally:
        # Autocast would go on using the weights that it cast here, which have no gradient.
        torch.clear_autocast_cache()


def call_with(
    stock: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    operand: Tensor | None,
    tables: list[Any],
) -> Any:
    """Makes the call with `tables` for its Angles, and with `operand`, if any, for Q and K."""
    remaining = iter(tables)

    def replaced(value: Any) -> Any:
        if isinstance(value, Angles):
            return next(remaining)
        return operand if operand is not None and isinstance(value, Tensor) else value

    return stock(*map(replaced, args), **{key: replaced(x) for key, x in kwargs.items()})


def measure(stock: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rotation:
    """Passes unit vectors through the stock function, at no angle and at a quarter turn."""
    angles = angles_in(args, kwargs)
    operands = [x for x in args if isinstance(x, Tensor)]
    tokens = angles[0].positions.shape[-1]
    layouts: list[Layout] = [
        layout
        for layout in ("bhtd", "bthd")
        if all(x.ndim == 4 and x.shape[layout.find("t")] == tokens for x in operands)
    ]
    if len(layouts) != 1 or len(operands) > 2 or any(map(torch.is_tensor, kwargs.values())):
        raise Error(f"Q and K cannot be told among {[list(x.shape) for x in operands]}")

    width, device = operands[0].shape[-1], operands[0].device
    unit_vectors = torch.eye(width, device=device)[None, None]
    ones = [torch.ones_like(x.table[:, :1], device=device) for x in angles if x.table is not None]
    if ones[0].is_complex():
        choices = [[ones[0]], [ones[0] * 1j]]
    else:
        choices = [[ones[0], ones[1] * 0], [ones[0] * 0, ones[1]]]
    matrices = []
    for tables in choices:
        result = call_with(stock, args, kwargs, unit_vectors, tables)
        matrices.append((result[0] if isinstance(result, tuple) else result).reshape(width, width))
    # Either of cos and sin may come first, but only the quarter turn negates dims.
    matrices.sort(key=lambda matrix: bool(matrix.min() < 0))
    order, turned = (matrix.abs().argmax(0).tolist() for matrix in matrices)
    partners = [partner for _, partner in sorted(zip(order, turned, strict=True))]
    count = len(result) if isinstance(result, tuple) else None
    return Rotation(operands, angles[0].positions, layouts[0], partners, order, count)
