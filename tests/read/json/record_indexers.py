"""Records what each sparse-attention indexer of transformers does to one head of its Q.

usage: record_indexers.py

Writes indexers.json, for others_test.cpp. Each model is tiny, with random weights and YaRN.
"""

from __future__ import annotations

import copy
import importlib
import json
import linecache
import re
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from observe_transformers import POSITIONS, TOKENS, Json, build_model
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

YARN: Json = {
    "rope_type": "yarn",
    "rope_theta": 500.0,
    "factor": 4.0,
    "original_max_position_embeddings": 64,
    "mscale": 1.0,
    "mscale_all_dim": 0.5,
}
SIZES: Json = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "num_hidden_layers": 4,
    "max_position_embeddings": 256,
}
LATENT: Json = SIZES | {
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 8,
    "index_head_dim": 20,
    "rope_parameters": YARN,
}
PARTIAL: Json = SIZES | {"head_dim": 32, "rope_parameters": YARN | {"partial_rotary_factor": 0.25}}
AXES: Json = {"mrope_section": [2, 1, 1]}
QWEN: Json = PARTIAL | {
    "rope_parameters": PARTIAL["rope_parameters"] | AXES,
    "indexer_head_dim": 20,
    "indexer_n_heads": 2,
    "indexer_kv_heads": 1,
    "indexer_budget": 8,
    "indexer_compress_ratio": 4,
}
CONFIGS: dict[str, Json] = {
    "axk2": LATENT,
    "deepseek_v32": LATENT,
    "deepseek_v4": SIZES
    | {
        "num_key_value_heads": 1,
        "head_dim": 64,
        "qk_rope_head_dim": 8,
        "index_head_dim": 20,
        "compress_ratios": [0, 4, 128, 4],
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64},
    },
    "dots3_note_text": LATENT | {"layer_types": ["indexed_attention"] * 4},
    "glm_moe_dsa": LATENT,
    "hy_v4": LATENT,
    "hy_v4_vl_text": LATENT | {"rope_parameters": YARN | AXES},
    "minimax_m3_vl_text": PARTIAL
    | {"index_head_dim": 20, "layer_types": ["indexed_attention"] * 4},
    "mistral_large4_text": LATENT,
    "qwen4_exp_text": QWEN,
    "qwen4_moe_text": QWEN,
    "qwen4_text": QWEN,
}
SMALL_PARTS: Json = {"vocab_size": 64, "intermediate_size": 32, "moe_intermediate_size": 16}


class Seen(Exception):  # noqa: N818 - it ends the run, and is no error
    pass


def watch_q(frame: FrameType, event: str, _: object) -> Any:
    """Traces an indexer, and raises Seen with Q before and after the line that rotates it."""
    if event != "call" or not re.search(r"Indexer\.\w+$", frame.f_code.co_qualname):
        return None
    before: list[torch.Tensor] = []

    def on_line(frame: FrameType, _event: str, _: object) -> Any:
        q = frame.f_locals.get("q", frame.f_locals.get("idx_q"))
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        if before and q is not before[0]:
            raise Seen(before[0], q)
        if not before and re.match(r"\s*(idx_)?q\w*\b.*= apply_rotary", line):
            before.append(q)
        return on_line

    return on_line


def last_head(q: torch.Tensor) -> list[float]:
    head = q.select(list(q.shape).index(TOKENS), -1).reshape(-1, q.shape[-1])[0]
    return [float(f"{value:.7g}") for value in head.tolist()]


def record(model_type: str, keys: Json) -> Json:
    config = CONFIG_MAPPING[model_type].from_dict(copy.deepcopy(keys) | SMALL_PARTS)
    config.pad_token_id = None
    module = importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))
    model = build_model(config, module).float()
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        # Mistral Large 4 learns a factor for each frequency, which no config holds.
        weight.data.normal_(0, 0 if "rotary_emb" in name else 0.2)
    has_axes = "mrope_section" in keys.get("rope_parameters", {})
    ids = torch.tensor(POSITIONS)[:, None] if has_axes else torch.tensor(POSITIONS[:1])
    sys.settrace(watch_q)
    try:
        model(input_ids=torch.arange(1, TOKENS + 1)[None], position_ids=ids, use_cache=False)
    except Seen as seen:
        x, y = map(last_head, seen.args)
        positions = ids[..., -1].flatten().tolist()
        return {"config": keys | {"model_type": model_type}, "positions": positions, "x": x, "y": y}
    finally:
        sys.settrace(None)
    raise RuntimeError(f"no indexer of {model_type} rotated")


def main() -> None:
    with torch.no_grad():
        lines = [json.dumps(record(*case)) for case in CONFIGS.items()]
    Path(__file__).with_name("indexers.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
