"""The examples of docs/python.md and docs/audit.md."""

from collections.abc import Callable
from typing import Any

import mlx_lm
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM

import ropekit


def attend(
    layer: ropekit.Layer,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    positions: torch.Tensor,
    mask: torch.Tensor,
    q_norm: torch.nn.RMSNorm,
    k_norm: torch.nn.RMSNorm,
) -> torch.Tensor:
    q, k = layer.step(q, k, positions, q_weight=q_norm.weight, k_weight=k_norm.weight)
    return scaled_dot_product_attention(q, k, v, mask, scale=layer.softmax_scale, enable_gqa=True)


def patched_tokens(prompt: torch.Tensor) -> object:
    live = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    with ropekit.patch(live):
        tokens = live.generate(prompt, max_new_tokens=8)
    return tokens


def audit_in_mlx(path: str) -> None:
    live = mlx_lm.load(path)[0]
    ropekit.audit(live, path).raise_if_not_ok()


def check_arrays(source: str, q: Any, q_rotated: Any, positions: Any) -> None:
    report = ropekit.check(source, q, q_rotated, positions=positions, layer=3, layout="bthd")
    report.raise_if_not_ok()


def check_function(my_rope: Callable[..., Any], source: str) -> None:
    ropekit.testing.assert_rotates(my_rope, source, like=torch.empty(0, dtype=torch.bfloat16))
