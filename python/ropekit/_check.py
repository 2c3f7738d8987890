"""`check`: the verdict on an engine's arrays."""

from typing import Any

import numpy as np
import numpy.typing as npt

from ropekit._call import LAYOUTS, Array
from ropekit._checks import check_positions, check_type, check_width, sizes_of
from ropekit._diagnose import Dump, diagnose, layer_of
from ropekit._framework import FLOAT_TYPES, ID_TYPES, framework_of
from ropekit._layer import Layer, Layout, is_int, length_of, positions_of
from ropekit._load import Source, model_of
from ropekit._model import Model
from ropekit._native import Error
from ropekit._numpy import NUMPY
from ropekit._report import Report

VALUE_TYPES = ("float64", *FLOAT_TYPES)
# An array as [batch, tokens, heads, dims].
Heads = npt.NDArray[np.float32]


def check(
    source: Model | Source,
    q: Array | None,
    q_rotated: Array | None,
    k: Array | None = None,
    k_rotated: Array | None = None,
    positions: Array | int | None = None,
    *,
    layer: int | str | None = None,
    layout: Layout = "bhtd",
    length: int | None = None,
) -> Report:
    """Names the mistakes in an engine's rotation, as `ropekit check` does for a file.

    Arrays that could not have shown a fault give a report that is not `ok`, and whose `unobserved`
    says what they lack. Bad input raises Error.

    Args:
        source: A Model, or what `load` takes.
        q, q_rotated, k, k_rotated: Arrays of NumPy, PyTorch or MLX, from just before and just after
            the rotation. Either pair may be None. If Q has fewer tokens than K, they are the last
            of each sequence, and `positions` is for K.
        positions: As for `Layer.rotate`. By default each sequence counts from 0.
        layer: A number, or "vision", "indexer" or "mtp.N". The default is the first that rotates.
        layout, length: As for `Layer.rotate`.
    """
    model = model_of(source)
    layer = first_that_rotates(model) if layer is None else layer
    own = layer_of(model, layer)
    pairs = {
        name: pair_of(own, name, before, after, layout)
        for name, before, after in (("q", q, q_rotated), ("k", k, k_rotated))
        if before is not None or after is not None
    }
    if not pairs:
        raise Error("there is no tensor to check; give q and q_rotated, k and k_rotated, or both")
    is_counted = positions is None or is_int(positions) or getattr(positions, "ndim", 1) == 0
    if is_counted:
        check_heads(own, {name: before for name, (before, _) in pairs.items()}, layout)
    if positions is not None and not isinstance(positions, (int, np.generic, list, tuple, range)):
        positions = on_host("positions", positions, ID_TYPES)
    if len(pairs) == 2:
        check_tokens(pairs["q"][0], pairs["k"][0], positions, is_counted, layout)
    longest = pairs["k" if "k" in pairs else "q"][0]
    ids = ids_of(own, 0 if positions is None else positions, longest, layout)
    check_reach(own, ids, length)
    dumps = []
    for name, (before, after) in pairs.items():
        is_shorter = before.shape[1] < longest.shape[1]
        dumps.append(
            Dump(name, before, after, ids[:0, :, : before.shape[1]] if is_shorter else ids)
        )
    found = diagnose(model, layer, dumps, length)
    subject = f"{model.model_type}, layer {layer}, {ids[0].size} tokens"
    return Report(subject, found.faults, found.blind_spots, found.notes, (found.chart,))


def first_that_rotates(model: Model) -> int:
    return next((number for number, layer in enumerate(model.layers) if layer.rotary_dim), 0)


def on_host(name: str, x: Array, allowed: tuple[str, ...]) -> npt.NDArray[Any]:
    """The same values in NumPy, where bfloat16 becomes float32."""
    framework = framework_of(name, x)
    check_type(framework, name, x, allowed)
    if framework.name_of_type(x.dtype) == "bfloat16":
        x = framework.astype(x, framework.xp.float32)
    if not hasattr(x, "is_meta"):
        return np.asarray(x)
    if x.is_meta:
        raise Error(f"{name} is on the meta device, so it has no values")
    return np.asarray(x.numpy(force=True))


def pair_of(
    layer: Layer, name: str, before: Array, after: Array, layout: str
) -> tuple[Heads, Heads]:
    if before is None or after is None:
        raise Error(f"give both {name} and {name}_rotated, or None for both")
    first = heads_of(layer, name, before, layout)
    second = heads_of(layer, f"{name}_rotated", after, layout)
    if first.shape != second.shape:
        raise Error(
            f"{name} has the shape {list(before.shape)}, but {name}_rotated has {list(after.shape)}"
        )
    return first, second


def heads_of(layer: Layer, name: str, x: Array, layout: str) -> Heads:
    values = on_host(name, x, VALUE_TYPES).astype(np.float32, copy=False)
    check_width(layer._rope, name, sizes_of(NUMPY, name, values, layout)[3])
    in_order = values.transpose([*(dim for dim in LAYOUTS[layout] if dim >= 0), -1])
    return in_order if "b" in layout else in_order[None]


def check_heads(layer: Layer, arrays: dict[str, Heads], layout: str) -> None:
    """Without an id for each token, a wrong layout would look like a wrong engine."""
    attention = layer._rope.known_attention
    if attention is None:
        return
    counts = {"q": attention.query_heads, "k": attention.key_heads}
    if all(x.shape[1] == counts[name] != x.shape[2] for name, x in arrays.items()):
        name, x = next(iter(arrays.items()))
        raise Error(
            f'in the layout "{layout}", {name} has {x.shape[2]} heads and {x.shape[1]} tokens, but '
            f"the layer has {x.shape[1]} heads; give its own layout, or each token's position"
        )


def check_tokens(q: Heads, k: Heads, positions: Any, is_counted: bool, layout: str) -> None:
    if q.shape[0] != k.shape[0] or q.shape[1] > k.shape[1]:
        raise Error(
            f'in the layout "{layout}", q has a batch of {q.shape[0]} with {q.shape[1]} tokens, '
            f"but k has {k.shape[0]} with {k.shape[1]}; k needs the same batch, and no fewer tokens"
        )
    if q.shape[1] == k.shape[1] or positions is None:
        return
    if positions != 0 if is_counted else ids_in(positions).shape[-1] == q.shape[1]:
        raise Error(
            f"q has {q.shape[1]} tokens and k has {k.shape[1]}, and positions does not say where "
            "those of k lie; give one for each token of k, or check q and k in a call each"
        )


def ids_in(positions: Any) -> npt.NDArray[Any]:
    return np.asarray(NUMPY.as_list("positions", positions, None))


def ids_of(layer: Layer, positions: Any, x: Heads, layout: str) -> npt.NDArray[np.float64]:
    """The positions of the tokens of `x`, as [axes, batch, tokens]."""
    batch, tokens, heads, dims = x.shape
    at = positions_of(positions, None, None, None)
    check_positions(NUMPY, layer._rope, at, x, (batch, tokens, heads, dims), "b" in layout)
    if at.ids is None:
        ids = np.arange(tokens) + float(at.first if at.offsets is None else at.offsets)
    else:
        ids = at.ids[:, None] if at.axes > 1 and at.ids.ndim == 2 else at.ids
    return np.broadcast_to(ids.astype(np.float64), (at.axes, batch, tokens))


def check_reach(layer: Layer, ids: npt.NDArray[np.float64], length: int | None) -> None:
    fixed = length_of(length) or layer._rope.length
    if fixed and ids.size and ids.max() >= layer.max_length(fixed):
        raise Error(
            f"the positions reach {ids.max():.12g}, but the plan for the length {fixed} serves "
            f"only {layer.max_length(fixed)} tokens; leave the length out, or raise it"
        )
