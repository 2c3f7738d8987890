"""The operators by which autograd and torch.compile see ropekit.

ropekit::kernel is the compiled kernel, for one tensor on the CPU. ropekit::call is a whole call. It
decomposes into the first on the CPU, and into PyTorch's own operations anywhere else.
"""

from typing import Any

import torch
from torch import Tensor

from ropekit import _device
from ropekit._attention import Norm
from ropekit._call import KEY, QUERY, ROTATED, Call, Positions
from ropekit._checks import check_call
from ropekit._device_angles import query_factors, token_ids
from ropekit._kernels import Operand
from ropekit._rope import Rope, rope_of
from ropekit._torch_arrays import Tensors, is_transformed

TENSORS = Tensors()
POSITIONS = "Tensor? ids, SymInt first, Tensor? offsets, Tensor? cu_seqlens, SymInt length"
torch.library.define(
    "ropekit::kernel",
    f"(Tensor x, Tensor? weight, str layer, int role, {POSITIONS}, int axes) -> Tensor",
    tags=torch.Tag.pt2_compliant_tag,
)
torch.library.define(
    "ropekit::call",
    "(Tensor q, Tensor? k, Tensor? q_weight, Tensor? k_weight, str layer, str layout, "
    f"bool is_step, {POSITIONS}) -> Tensor[]",
    tags=torch.Tag.pt2_compliant_tag,
)


def kernel(x: Tensor, weight: Tensor | None, rope: Rope, role: int, at: Positions) -> Tensor:
    """`x` is [batch, tokens, heads, head_dim], and the call has been checked."""
    lists = (at.ids, at.first, at.offsets, at.cu_seqlens, at.length, at.axes)
    result: Tensor = torch.ops.ropekit.kernel(x, weight, rope.text, role, *lists)
    return result


def run_kernel(x: Tensor, weight: Tensor | None, layer: str, role: int, *at: Any) -> Tensor:
    out = torch.empty_like(x)
    TENSORS.apply(rope_of(layer), [Operand(role, x, out, weight)], "bthd", Positions(*at))
    return out


def save_for_gradients(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, layer, ctx.role, ids, ctx.first, offsets, cu_seqlens, ctx.length, ctx.axes = inputs
    ctx.rope = rope_of(layer)
    needs_input = _device.norm_of(ctx.rope, ctx.role) is not None
    # These are copies, since callers step their positions in place before the backward pass.
    lists = (None if given is None else given.clone() for given in (ids, offsets, cu_seqlens))
    ctx.save_for_backward(x if needs_input else None, weight, *lists)


def norm_gradients(
    norm: Norm, x: Tensor, weight: Tensor | None, grad: Tensor
) -> tuple[Tensor, Tensor | None]:
    factor = torch.rsqrt(_device.mean_over(norm, x * x) + norm.epsilon)
    unit = x * factor
    weight_grad = None
    if weight is not None:
        dims = (0, 1, 2) if norm.weights == "shared" else (0, 1)
        weight_grad = (grad * unit).sum(dims).reshape(weight.shape).to(weight.dtype)
        grad = grad * _device.norm_weights(TENSORS, norm, weight, x.shape[-1])
    return factor * (grad - unit * _device.mean_over(norm, grad * unit)), weight_grad


def gradients(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, ids, offsets, cu_seqlens = ctx.saved_tensors
    at = Positions(ids, ctx.first, offsets, cu_seqlens, ctx.length, ctx.axes)
    rope: Rope = ctx.rope
    norm = _device.norm_of(rope, ctx.role)
    grad, weight_grad = output_grad.float() if norm else output_grad, None
    if _device.has_query_scale(rope, ctx.role):
        whole, _ = token_ids(TENSORS, at, grad.shape[1], grad)
        grad = grad * query_factors(TENSORS, rope.attention.query_scale, whole)
    if norm and norm.after_rotation:
        rotated = kernel(x.float(), None, rope, ROTATED, at)
        grad, weight_grad = norm_gradients(norm, rotated, weight, grad)
    grad = kernel(grad, None, rope.transposed, ROTATED, at)
    if norm and not norm.after_rotation:
        grad, weight_grad = norm_gradients(norm, x.float(), weight, grad)
    return grad.to(output_grad.dtype), weight_grad, *[None] * 8


def has_kernels(call: Call) -> bool:
    ids = call.positions.ids
    return call.q.is_cpu and not is_transformed() and (ids is None or not ids.requires_grad)


def results(rope: Rope, call: Call) -> tuple[Tensor, Tensor | None]:
    """The new Q and K of a call that has been checked. Nothing is written."""
    if not has_kernels(call):
        return _device.results_of(TENSORS, rope, call)

    def result(x: Tensor, role: int, weight: Tensor | None) -> Tensor:
        x = _device.to_bthd(TENSORS, x, call.layout)
        x = kernel(x, weight, rope, role if call.is_step else ROTATED, call.positions)
        return _device.from_bthd(TENSORS, x, call.layout)  # type: ignore[no-any-return]

    q = result(call.q, QUERY, call.q_weight)
    return q, None if call.k is None else result(call.k, KEY, call.k_weight)


def run_call(
    q: Tensor,
    k: Tensor | None,
    q_weight: Tensor | None,
    k_weight: Tensor | None,
    layer: str,
    layout: str,
    is_step: bool,
    *at: Any,
) -> list[Tensor]:
    rope = rope_of(layer)
    call = Call(q, k, layout, Positions(*at), False, is_step, q_weight, k_weight)
    check_call(TENSORS, rope, call)
    TENSORS.check_devices(call)
    return [x for x in results(rope, call) if x is not None]


def traced_results(rope: Rope, call: Call) -> tuple[Tensor, Tensor | None]:
    """As `results`, with the checks. torch.compile cannot trace into the extension module."""
    at = call.positions
    ids, offsets, cu_seqlens = (
        x if x is None else TENSORS.as_list("positions", x, call.q)
        for x in (at.ids, at.offsets, at.cu_seqlens)
    )
    q, *k = torch.ops.ropekit.call(
        *(call.q, call.k, call.q_weight, call.k_weight, rope.text, call.layout, call.is_step),
        *(ids, at.first, offsets, cu_seqlens, at.length),
    )
    return q, k[0] if k else None


torch.library.impl("ropekit::kernel", "cpu", run_kernel)
torch.library.impl("ropekit::call", "CompositeImplicitAutograd", run_call)
torch.library.register_fake("ropekit::kernel", lambda x, *_: torch.empty_like(x))
torch.library.register_autograd("ropekit::kernel", gradients, setup_context=save_for_gradients)
