"""What the package needs of an array framework, and how an array's own is found."""

import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ropekit._call import Array, Call
from ropekit._native import Error
from ropekit._rope import Rope

FLOAT_TYPES = ("float32", "float16", "bfloat16")
INTEGER_TYPES = ("int64", "int32", "int16", "uint64", "uint32", "uint16", "uint8")
ID_TYPES = (*INTEGER_TYPES, "float32", "float64")


class Framework(ABC):
    name: str
    array_type: type
    xp: Any  # The module whose functions have NumPy's names.
    type_names: dict[Any, str]  # These are the types that may be allowed, by dtype.

    def run(self, rope: Rope, call: Call) -> tuple[Array, Array | None]:
        """Checks a call and does it. Returns Q and K; K is None if it is absent or cached."""
        raise NotImplementedError

    def try_rotate(
        self, rope: Rope, q: Array, k: Array, positions: Array, layout: str
    ) -> tuple[Array, Array] | None:
        """A short cut for the usual `rotate`. If it is unsure of a call, it returns None."""
        return None

    @abstractmethod
    def from_host(self, values: np.ndarray[Any, Any], like: Array) -> Array:
        """An array on the device of `like`."""

    def name_of_type(self, dtype: Any) -> str | None:
        return self.type_names.get(dtype)

    def check_writable(self, name: str, x: Array) -> None:  # noqa: B027, as MLX has no such arrays
        """Raises Error for an array that a write would fail on."""

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype)

    def permute(self, x: Array, dims: tuple[int, ...]) -> Array:
        return x.transpose(dims)

    def as_list(self, name: str, values: object, like: Array) -> Array:
        """Positions, lengths or slots as an array, on the device of `like`."""
        if isinstance(values, self.array_type):
            return values
        if not isinstance(values, (np.ndarray, list, tuple, range)):
            raise Error(
                f"{name} is a {type_name(values)}; it must be a {self.name} or a list of numbers"
            )
        try:
            host = np.asarray(values)
        except ValueError as error:
            raise Error(f"{name} is not a regular list: {error}") from None
        if host.dtype.name not in ID_TYPES or not host.dtype.isnative:
            raise Error(
                f"{name} has the type {host.dtype}; it must be one of: {', '.join(ID_TYPES)}"
            )
        return self.from_host(host if host.size else host.astype(np.int64), like)


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")


def framework_of(name: str, x: object) -> Framework:
    """A framework that has not been imported cannot have made `x`, so none is imported here."""
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        import ropekit._torch as for_torch

        return for_torch.TORCH
    if isinstance(x, np.ndarray):
        import ropekit._numpy as for_numpy

        return for_numpy.NUMPY
    if "mlx.core" in sys.modules and isinstance(x, sys.modules["mlx.core"].array):
        import ropekit._mlx as for_mlx

        return for_mlx.MLX
    raise Error(f"{name} is a {type_name(x)}; it must be an array of NumPy, PyTorch or MLX")
