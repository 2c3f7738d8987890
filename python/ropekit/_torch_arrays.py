"""PyTorch's tensors, as both back ends need them."""

import ctypes
import functools
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ropekit._call import Array, Call
from ropekit._device_angles import DeviceFramework, PlanArrays
from ropekit._framework import ID_TYPES
from ropekit._kernels import HostFramework
from ropekit._native import Error, Host


def is_transformed() -> bool:
    """Whether something is at work that can see only through PyTorch's own operators."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()
    )


def is_watched() -> bool:
    return torch._C._len_torch_dispatch_stack() != 0 or is_transformed()


def thread_pool() -> int:
    """The address of the function by which PyTorch lends its threads; 0 before its version 2.10."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for", None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


def tensors_of(call: Call) -> dict[str, Any]:
    """The arguments that must lie where q does."""
    named = {"q": call.q, "k": call.k, "q_weight": call.q_weight, "k_weight": call.k_weight}
    if call.cache is not None:
        named |= {"v": call.cache.v, "k_cache": call.cache.k_cache, "v_cache": call.cache.v_cache}
    return named


class Tensors(HostFramework, DeviceFramework):
    name = "torch.Tensor"
    array_type = torch.Tensor
    xp = torch
    host = Host(torch._C._to_dlpack, thread_pool())
    type_names = {getattr(torch, name): name for name in (*ID_TYPES, "float16", "bfloat16")}

    def check_devices(self, call: Call) -> None:
        for name, x in tensors_of(call).items():
            if x is not None and x.device != call.q.device:
                raise Error(f"{name} is on {x.device}, but q is on {call.q.device}")

    def as_list(self, name: str, values: object, like: Array) -> Array:
        if not isinstance(values, torch.Tensor):
            if torch.compiler.is_compiling():  # It cannot trace the checks of a NumPy array.
                return torch.as_tensor(np.asarray(values), device=like.device)
            return super().as_list(name, values, like)
        if values.is_cpu:
            return values if like.is_cpu else values.to(like.device)
        if values.device != like.device:
            raise Error(f"{name} is on {values.device}, but q is on {like.device}")
        return values

    def from_host(self, values: np.ndarray[Any, Any], like: Array) -> Array:
        return torch.tensor(values.copy(), device=like.device)

    def may_read(self, x: Array) -> bool:
        return x.is_cpu and not torch.compiler.is_compiling() and not is_watched()

    def plan_on_device(self, plan: PlanArrays, like: Array) -> PlanArrays:
        # A tracer's tensors must not outlive it, and it takes no others.
        if is_watched():
            return super().plan_on_device(plan, like)
        return kept_plan(plan, like.device)

    def detached(self, x: Array) -> Array:
        return x.detach()

    def astype(self, x: Array, dtype: Any) -> Array:
        return x.to(dtype)

    def permute(self, x: Array, dims: tuple[int, ...]) -> Array:
        return x.permute(dims)

    def arange(self, count: int, like: Array) -> Array:
        return torch.arange(count, device=like.device)

    def dense_copy(self, x: Array) -> Array:
        return x.clone(memory_format=torch.contiguous_format)

    def empty_like(self, x: Array) -> Array:
        return torch.empty_like(x)

    def threads(self) -> int:
        return torch.get_num_threads()


@functools.lru_cache(maxsize=64)
def kept_plan(plan: PlanArrays, device: torch.device) -> PlanArrays:
    """A copy from the host would make each call wait, and no CUDA graph could hold it."""
    with torch.inference_mode(False):
        return PlanArrays(*(torch.tensor(values, device=device) for values in plan.fields()))
