"""The examples of docs/python.md."""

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
    q_norm: torch.nn.RMSNorm,
    k_norm: torch.nn.RMSNorm,
) -> torch.Tensor:
    q, k = layer.step(q, k, positions, q_weight=q_norm.weight, k_weight=k_norm.weight)
    return scaled_dot_product_attention(q, k, v, scale=layer.softmax_scale, enable_gqa=True)


def patched_tokens(prompt: torch.Tensor) -> object:
    live = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    with ropekit.patch(live):
        tokens = live.generate(prompt, max_new_tokens=8)
    return tokens
