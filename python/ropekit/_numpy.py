"""NumPy's arrays, which always go to the kernels."""

import os
import sys
from typing import Any

import numpy as np

from ropekit._call import Array, Call
from ropekit._checks import check_call
from ropekit._framework import ID_TYPES
from ropekit._kernels import HostFramework
from ropekit._native import Error, Host
from ropekit._rope import Rope


def usable_threads() -> int:
    """NumPy has no number of its own, so this follows the rule of its BLAS."""
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(int(setting), cores) if setting.isdecimal() else cores


class NumPy(HostFramework):
    name = "numpy.ndarray"
    array_type = np.ndarray
    xp = np

    def __init__(self) -> None:
        self.type_names = {np.dtype(name): name for name in (*ID_TYPES, "float16")}
        self.host = Host(self._export, 0)
        self._threads = usable_threads()

    def name_of_type(self, dtype: Any) -> str | None:
        if dtype in self.type_names:
            return self.type_names[dtype]
        # This finds the bfloat16 of ml_dtypes, and takes a scalar type for its dtype.
        is_type = isinstance(dtype, (np.dtype, type))
        return np.dtype(dtype).name if is_type and np.dtype(dtype).isnative else None

    def run(self, rope: Rope, call: Call) -> tuple[Array, Array | None]:
        check_call(self, rope, call)
        return self.run_kernels(rope, call)

    def check_writable(self, name: str, x: Array) -> None:
        if not x.flags.writeable:
            raise Error(f"{name} is read-only, and this call would write to it")

    def from_host(self, values: np.ndarray[Any, Any], like: Array) -> Array:
        return values

    def _export(self, x: Array) -> object:
        return x.view(np.uint16) if self.name_of_type(x.dtype) == "bfloat16" else x

    def empty_like(self, x: Array) -> Array:
        return np.empty(x.shape, x.dtype)

    def dense_copy(self, x: Array) -> Array:
        return np.array(x, order="C")

    def threads(self) -> int:
        return self._threads


NUMPY = NumPy()
