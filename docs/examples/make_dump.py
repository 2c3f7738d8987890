"""usage: make_dump.py CHECKPOINT. Saves what a Llama in transformers does in its first layer."""

import sys
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM
from transformers.models.llama import modeling_llama

rotate = modeling_llama.apply_rotary_pos_emb
dump: dict[str, torch.Tensor] = {}


def spy(q: torch.Tensor, k: torch.Tensor, *rest: Any) -> Any:
    q_rotated, k_rotated = rotate(q, k, *rest)
    if not dump:  # the first layer
        dump.update(q=q, k=k, q_rotated=q_rotated, k_rotated=k_rotated)
    return q_rotated, k_rotated


modeling_llama.apply_rotary_pos_emb = spy
ids = torch.arange(600)[None] % 32  # Even a tiny vocabulary has these.
AutoModelForCausalLM.from_pretrained(sys.argv[1])(ids)
tensors = {name: x.contiguous() for name, x in dump.items()}
save_file(tensors, "dump.safetensors", metadata={"layout": "bhtd"})
