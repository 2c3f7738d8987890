"""The example of docs/mlx.md."""

import mlx.core as mx

import ropekit


def rotate(x: mx.array, rope: ropekit.MlxRope, offset: int | mx.array) -> mx.array:
    if rope.dims == 0:
        return x
    if rope.gain != 1:
        gains = mx.where(mx.arange(x.shape[-1]) < rope.dims, rope.gain, 1)  # float32
        x = (x * gains).astype(x.dtype)
    return mx.fast.rope(
        x,
        rope.dims,
        traditional=rope.traditional,
        base=rope.base,
        scale=rope.scale,
        offset=offset,
        freqs=rope.freqs,
    )
