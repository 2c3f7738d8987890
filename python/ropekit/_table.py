"""Tables of cos and sin, for an engine that keeps its own kernel."""

from typing import Any, Literal, get_args

import numpy as np

from ropekit._call import Array, Call, Positions
from ropekit._framework import FLOAT_TYPES, framework_of
from ropekit._native import Error
from ropekit._rope import Rope

TableLayout = Literal["halves_twice", "values_twice", "separate", "cos_then_sin"]


def table_of(rope: Rope, ids: Array, layout: str, dtype: Any, length: int) -> tuple[Array, ...]:
    if layout not in get_args(TableLayout):
        raise Error(f"layout is {layout!r}; it must be one of: {', '.join(get_args(TableLayout))}")
    if rope.rotary_dim == 0:
        raise Error("this layer rotates nothing, so it has no table")
    framework = framework_of("positions", ids)
    xp = framework.xp
    if not 1 <= ids.ndim <= 3:
        raise Error(
            f"positions has {ids.ndim} dims; it needs [tokens], with a batch and axes before"
        )
    if ids.ndim == 2 and ids.shape[0] == rope.axis_count > 1:
        axes, tokens = ids.shape
        raise Error(
            f"positions has the shape {[axes, tokens]}, whose rows may be axes or sequences; give "
            f"{[axes, 1, tokens]} for axes, or {[1, axes, tokens]} for sequences"
        )
    dtype = xp.float32 if dtype is None else dtype
    if framework.name_of_type(dtype) not in FLOAT_TYPES:
        allowed = " or ".join(FLOAT_TYPES)
        raise Error(f"dtype is {dtype!r}; it must be {xp.__name__}'s type for {allowed}")

    # The pair (1, 0) rotates to (cos, sin), so the table comes from the same code as every call.
    pairs = rope.rotary_dim // 2
    is_half = rope.pairing == "half"
    unit = np.repeat([1, 0], pairs) if is_half else np.tile([1, 0], pairs)
    shape = tuple(ids.shape[-2:])
    heads = xp.broadcast_to(
        framework.astype(framework.from_host(unit, ids), dtype), (*shape, 1, 2 * pairs)
    )
    at = Positions(ids, 0, None, None, length)
    rows = framework.run(rope, Call(heads, None, "bthd"[-heads.ndim :], at, False))[0][..., 0, :]
    both = (rows[..., :pairs], rows[..., pairs:]) if is_half else (rows[..., ::2], rows[..., 1::2])
    if layout == "cos_then_sin":
        return (xp.concatenate(both, axis=-1),)
    if layout == "halves_twice":
        return tuple(xp.concatenate([x, x], axis=-1) for x in both)
    copies = 2 if layout == "values_twice" else 1
    return tuple(xp.stack([x] * copies, axis=-1).reshape(*shape, copies * pairs) for x in both)
