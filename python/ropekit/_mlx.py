"""MLX's arrays. They are lazy, so they always take MLX's own operations."""

import contextlib
from typing import Any

import mlx.core as mx
import numpy as np

from ropekit._call import Array, Call
from ropekit._checks import check_call
from ropekit._device import mark_padding, results_of, store
from ropekit._device_angles import DeviceFramework
from ropekit._framework import ID_TYPES
from ropekit._rope import Rope


class Mlx(DeviceFramework):
    name = "mlx.core.array"
    array_type = mx.array
    xp = mx
    type_names = {getattr(mx, name): name for name in (*ID_TYPES, "float16", "bfloat16")}

    def run(self, rope: Rope, call: Call) -> tuple[Array, Array | None]:
        check_call(self, rope, call)
        mark_padding(self, call)
        return store(self, call, *results_of(self, rope, call))

    def from_host(self, values: np.ndarray[Any, Any], like: Array) -> Array:
        # Without the type, MLX would round float64 to float32.
        return mx.array(values, dtype=getattr(mx, values.dtype.name))

    def split(self, ids: Array) -> tuple[Array, Array]:
        # MLX has float64 on the CPU alone.
        with mx.stream(mx.cpu) if ids.dtype == mx.float64 else contextlib.nullcontext():
            return super().split(ids)

    def detached(self, x: Array) -> Array:
        return mx.stop_gradient(x)

    def arange(self, count: int, like: Array) -> Array:
        return mx.arange(count, dtype=mx.int64)


MLX = Mlx()
