"""A layer as the arguments of MLX's own fused op."""

from dataclasses import dataclass

from ropekit._call import Array
from ropekit._native import Error, max_position
from ropekit._rope import Rope


@dataclass(frozen=True, eq=False)
class MlxRope:
    """The arguments of `mx.fast.rope` under MLX's names, and the gain, which that op lacks."""

    dims: int  #: The first dims of a head rotate. If 0, leave the op out.
    traditional: bool
    base: float | None  #: Set if it and `scale` give the layer's frequencies.
    scale: float
    freqs: Array | None  #: Without a base, 1 / inv_freq as a float32 array of MLX.
    gain: float  #: Multiply the first `dims` dims of Q and of K by it, and no others.


def mlx_rope_of(rope: Rope, length: int, text_only: bool, window_only: bool) -> MlxRope:
    import mlx.core as mx

    plan = rope.native.plan(length)
    # Unlike ropekit's kernels, the op would take positions that the plan does not serve.
    if not length and not rope.length and plan.max_length <= max_position:
        raise Error(
            f"this layer's plan serves only {plan.max_length} tokens; give length, which is the "
            "largest position plus one"
        )
    dims, traditional, base, scale, freqs, gain = plan.mlx_rope(bool(text_only), bool(window_only))
    return MlxRope(dims, traditional, base, scale, mx.array(freqs) if freqs else None, gain)
