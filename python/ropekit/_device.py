"""The back end for lazy arrays and other devices: the framework's own operations."""

import math

from ropekit._attention import Norm
from ropekit._call import KEY, LAYOUTS, QUERY, ROTATED, Array, Cache, Call
from ropekit._device_angles import (
    DeviceFramework,
    choose_plan,
    cos_and_sin,
    query_factors,
    token_ids,
)
from ropekit._framework import Framework
from ropekit._native import Error
from ropekit._rope import Rope


def to_bthd(framework: Framework, x: Array, layout: str) -> Array:
    if "b" not in layout:
        x, layout = x[None], "b" + layout
    return framework.permute(x, tuple(layout.index(dim) for dim in "bthd"))


def from_bthd(framework: Framework, x: Array, layout: str) -> Array:
    if "b" not in layout:
        return from_bthd(framework, x, "b" + layout)[0]
    return framework.permute(x, tuple("bthd".index(dim) for dim in layout))


def norm_of(rope: Rope, role: int) -> Norm | None:
    if role == ROTATED:
        return None
    norm = rope.attention.query_norm if role == QUERY else rope.attention.key_norm
    return None if norm.kind == "none" else norm


def has_query_scale(rope: Rope, role: int) -> bool:
    return role == QUERY and rope.attention.query_scale.beta != 0


def mean_over(norm: Norm, x: Array) -> Array:
    return x.mean(axis=(2, 3) if norm.whole_projection else 3, keepdims=True)


def norm_weights(framework: Framework, norm: Norm, weight: Array, width: int) -> Array:
    """What multiplies the normed heads, as float32 [heads or 1, width]."""
    weight = framework.astype(weight, framework.xp.float32).reshape(-1, width)
    return weight + 1 if norm.plus_one else weight


def normed(framework: Framework, norm: Norm, x: Array, weight: Array | None) -> Array:
    x = x * framework.xp.rsqrt(mean_over(norm, x * x) + norm.epsilon)
    return x if weight is None else x * norm_weights(framework, norm, weight, x.shape[-1])


def rotated(framework: Framework, rope: Rope, x: Array, cos: Array, sin: Array) -> Array:
    xp = framework.xp
    begin = rope.rotary_offset if x.shape[-1] == rope.head_dim else 0
    end = begin + rope.rotary_dim
    if rope.pairing == "half":
        a, b = x[..., begin : (begin + end) // 2], x[..., (begin + end) // 2 : end]
    else:
        a, b = x[..., begin:end:2], x[..., begin + 1 : end : 2]
    cos, sin = framework.astype(cos, x.dtype), framework.astype(sin, x.dtype)
    parts = [a * cos - b * sin, b * cos + a * sin]
    if rope.pairing == "adjacent":
        parts = [xp.stack(parts, axis=-1).reshape(*x.shape[:-1], rope.rotary_dim)]
    if rope.rotary_dim != x.shape[-1]:
        parts = [x[..., :begin], *parts, x[..., end:]]
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=-1)


def results_of(framework: DeviceFramework, rope: Rope, call: Call) -> tuple[Array, Array | None]:
    """The new Q and K of a call that has been checked. Nothing is written."""
    tokens = call.q.shape[LAYOUTS[call.layout][1]]
    ids, fractions = token_ids(framework, call.positions, tokens, call.q)
    angles = None
    if rope.rotary_dim:
        plan = choose_plan(framework, rope, call.positions, ids, call.q)
        angles = cos_and_sin(framework, rope, plan, ids, fractions)

    def result(given: Array, role: int, weight: Array | None) -> Array:
        x = to_bthd(framework, given, call.layout)
        # transformers rounds each product to the storage type.
        x = framework.astype(x, framework.xp.float32) if rope.is_exact else x
        norm = norm_of(rope, role)
        if norm and not norm.after_rotation:
            x = normed(framework, norm, x, weight)
        # The product keeps the result from being the caller's own array.
        x = rotated(framework, rope, x, *angles) if angles else x * 1
        if norm and norm.after_rotation:
            x = normed(framework, norm, x, weight)
        if has_query_scale(rope, role):
            x = x * query_factors(framework, rope.attention.query_scale, ids)
        return from_bthd(framework, framework.astype(x, given.dtype), call.layout)

    q = result(call.q, QUERY if call.is_step else ROTATED, call.q_weight)
    if call.k is None:
        return q, None
    return q, result(call.k, KEY if call.is_step else ROTATED, call.k_weight)


def mark_padding(framework: DeviceFramework, call: Call) -> None:
    """Gives a cache, which has been checked, an int64 slot for each token, negative for padding."""
    cache, xp = call.cache, framework.xp
    if cache is None or call.k is None:
        return
    batch, tokens = to_bthd(framework, call.k, call.layout).shape[:2]
    slots = framework.astype(cache.slots, xp.int64).reshape(-1)
    if slots.shape[0] != batch * tokens:
        missing = framework.arange(batch * tokens - slots.shape[0], call.q)
        slots = xp.concatenate([slots, -1 - missing])
    if cache.reserved_slot >= 0:
        slots = xp.where(slots == cache.reserved_slot, -1, slots)
    if call.positions.cu_seqlens is not None:
        ends = framework.as_list("cu_seqlens", call.positions.cu_seqlens, call.q)
        is_live = framework.arange(batch * tokens, call.q) < framework.astype(ends, xp.int64)[-1]
        slots = xp.where(is_live, slots, -1)
    cache.slots = slots
    if call.k_weight is not None:
        # The weights' gradient sums over all tokens, so a NaN in the padding would spoil it.
        is_cached = from_bthd(framework, (slots >= 0).reshape(batch, tokens, 1, 1), call.layout)
        call.k = xp.where(is_cached, call.k, 0)


def store(
    framework: DeviceFramework, call: Call, q: Array, k: Array | None
) -> tuple[Array, Array | None]:
    """Puts a call's results where it wants them, and returns what it returns."""
    if call.cache is not None:
        q, k = write_cache(framework, call, call.cache, q, k), None
    if not call.inplace:
        return q, k
    call.q[...] = q
    if k is None or call.k is None:
        return call.q, None
    call.k[...] = k
    return call.q, call.k


def write_cache(framework: DeviceFramework, call: Call, cache: Cache, q: Array, k: Array) -> Array:
    """Follows mark_padding, and returns Q. If a slot is bad, nothing is written, and Q is NaN."""
    xp, slots = framework.xp, cache.slots
    if slots.shape[0] == 0:
        return q
    pages, page_size = to_bthd(framework, cache.k_cache, cache.layout).shape[:2]
    rising = slots[xp.argsort(slots)]
    is_repeated = (rising[1:] == rising[:-1]) & (rising[1:] >= 0)
    is_valid = (rising[-1] < pages * page_size) & ~xp.any(is_repeated)
    if framework.may_read(q) and not is_valid:
        raise Error(
            f"slots has a value twice, or one past the cache's {pages * page_size} slots; if it "
            "marks padding, give it as reserved_slot"
        )
    is_written = is_valid & (slots >= 0)
    # To leave tokens out, the host would have to count them. So a skipped token writes again what
    # another one writes, or if all are skipped, what slot 0 holds.
    a_written_one = framework.astype(xp.argmax(framework.astype(is_written, xp.int32)), xp.int64)
    tokens = framework.arange(slots.shape[0], q)
    source = xp.where(is_written, tokens, a_written_one)
    has_any = xp.any(is_written)
    slots = xp.where(has_any, slots[source], 0)
    place = {"b": slots // page_size, "t": slots % page_size, "h": slice(None)}
    index = tuple(place[dim] for dim in cache.layout[:-1].removesuffix("h"))
    for x, target in ((k, cache.k_cache), (cache.v, cache.v_cache)):
        if x is None or target is None:
            continue
        x = to_bthd(framework, x, call.layout)
        rows = framework.astype(x.reshape(-1, *x.shape[2:])[source], target.dtype)
        rows = xp.where(has_any, rows, to_bthd(framework, target, cache.layout)[0, 0])
        # A row that is written twice must get its gradient once.
        rows = xp.where((source == tokens)[:, None, None], rows, framework.detached(rows))
        target[index] = framework.permute(rows, (1, 0, 2)) if cache.layout == "htd" else rows
    return xp.where(is_valid, q, math.nan)
