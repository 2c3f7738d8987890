#!/usr/bin/env python3
"""Record what transformers computes for each config in cases.json, in vectors.safetensors."""

import importlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

HERE = Path(__file__).parent
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TOKENS = 8

Tensors = dict[str, torch.Tensor]


def modeling(model_type: str) -> ModuleType:
    return importlib.import_module(f"transformers.models.{model_type}.modeling_{model_type}")


def rotary_class(module: ModuleType, vision: bool) -> Any:
    return next(
        value
        for name, value in vars(module).items()
        if name.endswith("RotaryEmbedding") and ("Vision" in name) == vision
    )


def positions_for(case: dict[str, Any]) -> torch.Tensor:
    last = case["length"] - 1
    row = torch.tensor([0, 1, 2, 89, last // 17, last // 3, last - 1, last])
    return torch.stack([row.roll(axis) for axis in range(case.get("axes", 1))])


def record_text(case: dict[str, Any], x: torch.Tensor) -> Tensors:
    config = transformers.AutoConfig.for_model(**case["config"]).get_text_config()
    module = modeling(case["config"]["model_type"])
    rotary = rotary_class(module, vision=False)(config)
    positions = positions_for(case)
    ids = positions if len(positions) == 1 else positions[:, None]
    head_dim = config.hidden_size // config.num_attention_heads
    tensors = {"positions": positions}
    for name, dtype in DTYPES.items():
        q = x[None, None, :, :head_dim].to(dtype)
        cos, sin = rotary(q, ids)
        tensors[name] = module.apply_rotary_pos_emb(q, q, cos, sin)[0][0, 0]
        if name == "f32" and case.get("table"):
            tensors |= {"cos": cos[0], "sin": sin[0]}
    # After the calls, which pick the table of a length-dependent scheme.
    gain = torch.tensor([rotary.attention_scaling], dtype=torch.float64)
    return tensors | {"inv_freq": rotary.inv_freq, "gain": gain}


def record_vision(case: dict[str, Any], x: torch.Tensor) -> Tensors:
    config = transformers.AutoConfig.for_model(**case["config"]).vision_config
    module = modeling(case["config"]["model_type"])
    rotary = rotary_class(module, vision=True)(config)
    patches = module.get_vision_position_ids(torch.tensor(case["grids"]), config.spatial_merge_size)
    sample = patches[-TOKENS:]
    q = x[:, None, : 4 * len(rotary.inv_freq)]
    return {
        "patches": patches.T,
        "positions": sample.T,
        "f32": module.apply_rotary_pos_emb_vision(q, q, *rotary(q, sample))[0][:, 0],
        "inv_freq": rotary.inv_freq.repeat(2),
        "gain": torch.ones(1, dtype=torch.float64),
    }


def main() -> None:
    x = torch.rand(TOKENS, 256, generator=torch.Generator().manual_seed(1)) * 2 - 1
    tensors = {"x": x}
    for name, case in json.loads((HERE / "cases.json").read_text()).items():
        record = record_vision if "grids" in case else record_text
        for key, tensor in record(case, x).items():
            tensors[f"{name}/{key}"] = tensor.contiguous().clone()
    made_with = f"transformers {transformers.__version__}, torch {torch.__version__}"
    save_file(tensors, HERE / "vectors.safetensors", {"made_with": made_with})


if __name__ == "__main__":
    main()
