"""All that can be checked of a call without reading an array, so on any device."""

import math

from ropekit._attention import Norm
from ropekit._call import LAYOUTS, Array, Cache, Call, Positions
from ropekit._framework import FLOAT_TYPES, ID_TYPES, INTEGER_TYPES, Framework, type_name
from ropekit._native import Error, max_axes, max_position
from ropekit._rope import Rope

# The batch, tokens, heads and width of a tensor.
Sizes = tuple[int, int, int, int]


def check_call(framework: Framework, rope: Rope, call: Call) -> None:
    """Also turns lists into arrays, and sets the positions' `axes`."""
    q = sizes_of(framework, "q", call.q, call.layout)
    check_width(rope, "q", q[3])
    # Without an id for each token, only the number of heads can show that the layout is wrong.
    if call.positions.ids is None and q[2] > rope.query_heads > 0 and q[1] == rope.query_heads:
        raise Error(
            f'in the layout "{call.layout}", q has {q[2]} heads and {q[1]} tokens, but the layer '
            f"has {q[1]} heads; give the layout that q has"
        )
    k = None
    if call.k is not None:
        k = sizes_of(framework, "k", call.k, call.layout)
        check_width(rope, "k", k[3])
        check_same_tokens("k", k, q, call.layout)
    check_positions(framework, rope, call.positions, call.q, q, "b" in call.layout)
    if call.is_step:
        check_step(framework, rope, call, q, k)
    if call.cache is not None:
        check_cache(framework, call, call.cache)
    written = call.written() if call.inplace or call.cache is not None else []
    for number, (name, x) in enumerate(written):
        framework.check_writable(name, x)
        for earlier_name, earlier in written[:number]:
            if x is earlier:
                raise Error(
                    f"{earlier_name} and {name} are one array, which would be written twice"
                )


def check_type(framework: Framework, name: str, x: Array, allowed: tuple[str, ...]) -> None:
    if not isinstance(x, framework.array_type):
        raise Error(f"{name} is a {type_name(x)}; it must be a {framework.name}, as q is")
    dtype = x.dtype  # type: ignore[attr-defined]
    if framework.name_of_type(dtype) not in allowed:
        raise Error(f"{name} has the type {dtype}; it must be one of: {', '.join(allowed)}")


def sizes_of(
    framework: Framework, name: str, x: Array, layout: str, layout_name: str = "layout"
) -> Sizes:
    check_type(framework, name, x, FLOAT_TYPES)
    if not isinstance(layout, str) or layout not in LAYOUTS:
        raise Error(f"{layout_name} is {layout!r}; it must be one of: {', '.join(LAYOUTS)}")
    shape = x.shape
    if len(shape) != len(layout):
        raise Error(
            f'{name} has the shape {list(shape)}, but the {layout_name} "{layout}" has '
            f"{len(layout)} dims"
        )
    batch, tokens, heads = LAYOUTS[layout]
    return shape[batch] if batch >= 0 else 1, shape[tokens], shape[heads], shape[-1]


def check_width(rope: Rope, name: str, width: int) -> None:
    if width != rope.head_dim and width != rope.rotary_dim and rope.rotary_dim:
        part = f", or {rope.rotary_dim} that rotate" if rope.rotary_dim != rope.head_dim else ""
        raise Error(f"{name} has heads of {width} dims; the layer's have {rope.head_dim}{part}")


def check_same_tokens(name: str, own: Sizes, q: Sizes, layout: str) -> None:
    if own[0] != q[0] or own[1] != q[1]:
        raise Error(
            f'in the layout "{layout}", q has a batch of {q[0]} with {q[1]} tokens, but {name} has '
            f"{own[0]} with {own[1]}"
        )


def integers(framework: Framework, name: str, values: object, like: Array) -> Array:
    array = framework.as_list(name, values, like)
    check_type(framework, name, array, INTEGER_TYPES)
    return array


def check_positions(
    framework: Framework, rope: Rope, at: Positions, like: Array, q: Sizes, has_batch: bool
) -> None:
    batch, tokens = q[0], q[1]
    if at.ids is not None:
        ids = at.ids = framework.as_list("positions", at.ids, like)
        check_type(framework, "positions", ids, ID_TYPES)
        at.axes = axes_of(rope, ids.shape, batch, tokens, has_batch)
        return
    if not -max_position <= at.first <= max_position:
        raise Error(f"the first of the positions is {at.first}; the limit is {max_position}")
    sequences = batch
    if at.cu_seqlens is not None:
        at.cu_seqlens = integers(framework, "cu_seqlens", at.cu_seqlens, like)
        if at.cu_seqlens.ndim != 1 or at.cu_seqlens.shape[0] < 1 or batch != 1:
            raise Error(
                f"cu_seqlens has the shape {list(at.cu_seqlens.shape)}, for a batch of {batch}; it "
                "needs [sequences + 1], and a batch of 1"
            )
        sequences = at.cu_seqlens.shape[0] - 1
    if at.offsets is not None:
        at.offsets = integers(framework, "offsets", at.offsets, like)
        if tuple(at.offsets.shape) not in ((), (sequences,)):
            raise Error(
                f"offsets has the shape {list(at.offsets.shape)}; it needs one value for each of "
                f"the {sequences} sequences"
            )


def axes_of(rope: Rope, shape: tuple[int, ...], batch: int, tokens: int, has_batch: bool) -> int:
    """The number of rows in ids of this shape."""
    # Sizes are compared one by one, since a tracer keeps each comparison as a condition.
    has_tokens = 1 <= len(shape) <= 3 and shape[-1] == tokens
    has_sequences = has_tokens and (len(shape) == 1 or shape[-2] == batch or shape[-2] == 1)
    if has_sequences and len(shape) < 3:
        return 1
    if has_sequences or (has_tokens and len(shape) == 2 and batch == 1):
        # A layer that rotates nothing takes the positions of any other.
        is_idle = rope.rotary_dim == 0 and 1 <= shape[0] <= max_axes
        if is_idle or shape[0] in (1, rope.axis_count):
            return shape[0]
    one_row = [batch, tokens] if has_batch else [tokens]
    forms = [[tokens], [batch, tokens]] if has_batch else [one_row]
    forms += [[rope.axis_count, *one_row]] if rope.axis_count > 1 else []
    advice = ". Give one value for each sequence as offsets" if shape == (batch,) else ""
    raise Error(
        f"positions has the shape {list(shape)}; it needs {' or '.join(map(str, forms))}{advice}"
    )


def check_step(framework: Framework, rope: Rope, call: Call, q: Sizes, k: Sizes | None) -> None:
    layer = rope.attention
    if layer.kind == "none":
        raise Error("this layer has no attention, so it has no step")
    if layer.clip:
        raise Error("the layer clamps Q and K (clip_qkv), which step does not; use rotate")
    has_scale = layer.query_scale.beta != 0
    check_norm(framework, rope, "q", q, call.q_weight, layer.query_norm, layer.query_heads)
    if has_scale and not rope.is_exact:
        raise Error('Q\'s scale by position needs numerics="exact"')
    if has_scale and q[3] != layer.head_dim:
        raise Error(f"q has heads of {q[3]} dims, but Q's scale is for all {layer.head_dim}")
    if k is None:
        if call.k_weight is not None:
            raise Error("k_weight is given, but k is None")
        return
    if layer.key_layers_back:
        raise Error(
            f"k must be None: the layer takes the keys of the layer {layer.key_layers_back} before"
        )
    # A latent layer's keys may have been expanded to one for each head of Q.
    heads = max(layer.key_heads, layer.query_heads) if layer.kind == "latent" else layer.key_heads
    check_norm(framework, rope, "k", k, call.k_weight, layer.key_norm, heads)


def check_norm(
    framework: Framework,
    rope: Rope,
    name: str,
    sizes: Sizes,
    weight: Array | None,
    norm: Norm,
    layer_heads: int,
) -> None:
    heads, width = sizes[2:]
    if heads > layer_heads or (norm.whole_projection and heads != layer_heads):
        reason = ", and its norm takes one mean over all" if heads < layer_heads else ""
        raise Error(f"{name} has {heads} heads; the layer has {layer_heads}{reason}")
    if norm.kind == "layer":
        raise Error(f"the norm of {name} is a LayerNorm, which step does not do; use rotate")
    if norm.kind == "rms" and not rope.is_exact:
        raise Error(f'the norm of {name} needs numerics="exact"')
    if norm.kind == "rms" and width != rope.attention.head_dim:
        raise Error(f"{name} has heads of {width} dims; its norm needs {rope.attention.head_dim}")
    if norm.weights == "none":
        if weight is not None:
            raise Error(f"{name}_weight is given, but this layer has no such weights")
        return
    shapes = [[width]] if norm.weights == "shared" else [[heads * width], [heads, width]]
    if weight is None:
        raise Error(f"{name}_weight is missing; this layer's norm has weights of {shapes[0]}")
    check_type(framework, f"{name}_weight", weight, FLOAT_TYPES)
    if list(weight.shape) not in shapes:
        raise Error(f"{name}_weight has the shape {list(weight.shape)}; it needs {shapes[0]}")


def check_cache(framework: Framework, call: Call, cache: Cache) -> None:
    k = sizes_of(framework, "k", call.k, call.layout)
    if (cache.v is None) != (cache.v_cache is None):
        raise Error("give both v and v_cache, or None for both")
    pages = check_pages(framework, "k", k, cache.k_cache, cache.layout)
    if cache.v is not None:
        v = sizes_of(framework, "v", cache.v, call.layout)
        check_same_tokens("v", v, k, call.layout)
        if check_pages(framework, "v", v, cache.v_cache, cache.layout) != pages:
            raise Error(f"v_cache must have {pages[0]} pages of {pages[1]} tokens, as k_cache has")
    cache.slots = integers(framework, "slots", cache.slots, call.q)
    if not slots_fit(tuple(cache.slots.shape), *k[:2]):
        raise Error(
            f"slots has the shape {list(cache.slots.shape)}; it needs {list(k[:2])}, or as many in "
            "one dim. It may end early only for a batch of one, or for one token in each sequence"
        )


def slots_fit(shape: tuple[int, ...], batch: int, tokens: int) -> bool:
    if shape in ((batch, tokens), (batch * tokens,)):
        return True
    if batch != 1 and tokens != 1:
        return False
    count = math.prod(shape)
    return count < batch * tokens and shape in ((count,), (1, count) if batch == 1 else (count, 1))


def check_pages(
    framework: Framework, name: str, sizes: Sizes, pages: Array, layout: str
) -> tuple[int, int]:
    own = sizes_of(framework, f"{name}_cache", pages, layout, "cache_layout")
    if own[2:] != sizes[2:] or own[0] * own[1] == 0:
        raise Error(
            f'in the cache_layout "{layout}", {name}_cache has {own[0] * own[1]} slots of {own[2]} '
            f"heads with {own[3]} dims, but {name} has {sizes[2]} heads with {sizes[3]}"
        )
    return own[:2]
