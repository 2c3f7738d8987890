"""Which back end a call on PyTorch's tensors takes.

A plain call on the CPU goes straight to the kernels. One that needs gradients, is being traced or
lies on another device goes through _torch_ops.py.
"""

import dataclasses

import torch
from torch import Tensor

from ropekit import _torch_ops
from ropekit._call import LAYOUTS, Array, Call
from ropekit._checks import check_cache, check_call
from ropekit._device import mark_padding, store
from ropekit._native import Error, max_position
from ropekit._rope import Rope
from ropekit._torch_arrays import Tensors, is_watched, tensors_of

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class Torch(Tensors):
    def try_rotate(
        self, rope: Rope, q: Array, k: Array, positions: Array, layout: str
    ) -> tuple[Array, Array] | None:
        if torch.compiler.is_compiling() or type(q) is not Tensor or type(k) is not Tensor:
            return None
        if not q.is_cpu or not k.is_cpu or q.is_neg() or k.is_neg() or is_watched():
            return None
        if (q.requires_grad or k.requires_grad) and torch.is_grad_enabled():
            return None
        if type(positions) is Tensor and positions.is_cpu:
            ids, first = positions, 0
        elif type(positions) is int and 0 <= positions <= max_position:
            ids, first = None, positions
        else:
            return None
        if type(layout) is not str or layout not in LAYOUTS:
            return None
        q_out, k_out, threads = torch.empty_like(q), torch.empty_like(k), torch.get_num_threads()
        if rope.native.try_rotate(self.host, q, q_out, k, k_out, layout, ids, first, threads):
            return q_out, k_out
        return None

    def run(self, rope: Rope, call: Call) -> tuple[Array, Array | None]:
        if torch.compiler.is_compiling():
            if call.cache is not None:
                check_cache(self, call, call.cache)
            mark_padding(self, call)
            return store(self, call, *_torch_ops.traced_results(rope, with_inputs_kept(call)))
        check_call(self, rope, call)
        if is_plain(call):
            plain_results = self.run_kernels(rope, call)
            if call.inplace or call.cache is not None:
                torch.autograd.graph.increment_version([x for _, x in call.written()])
            return plain_results
        self.check_devices(call)
        mark_padding(self, call)
        return store(self, call, *_torch_ops.results(rope, with_inputs_kept(call)))

    def check_writable(self, name: str, x: Array) -> None:
        if (
            any(stride == 0 and size > 1 for size, stride in zip(x.shape, x.stride(), strict=True))
            and x.numel()
        ):
            raise Error(f"{name} is expanded, so it cannot be written to")
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise Error(f"{name} was made in inference mode, and can be written to only there")
        if x.requires_grad and torch.is_grad_enabled() and not autograd_lets_write(x):
            raise Error(
                f"{name} is a leaf that requires grad, a view of one, or one of several views from "
                "a function such as split, so autograd lets nothing write to it"
            )


def autograd_lets_write(x: Tensor) -> bool:
    if x._base is None:
        return not x.is_leaf
    autograd = torch._C._autograd
    return not x._base.is_leaf and autograd._get_creation_meta(x) == autograd.CreationMeta.DEFAULT


def is_plain(call: Call) -> bool:
    """Whether the kernels may take the call's memory without PyTorch knowing."""
    records_grad = torch.is_grad_enabled()
    for x in (*tensors_of(call).values(), call.positions.ids):
        if x is not None and (
            type(x) not in PLAIN_TYPES
            or not x.is_cpu
            or x.is_neg()
            or (records_grad and x.requires_grad)
        ):
            return False
    return not is_watched()


def with_inputs_kept(call: Call) -> Call:
    """A norm's gradient needs its input, which a call in place would overwrite."""
    if not (call.inplace and call.is_step and torch.is_grad_enabled()):
        return call
    return dataclasses.replace(call, q=call.q.clone(), k=None if call.k is None else call.k.clone())


TORCH = Torch()
