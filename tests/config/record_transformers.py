"""Writes observed.json, with which the default tests hold ropekit against transformers.

usage: record_transformers.py ROPEKIT CACHE_FOLDER

It keeps what compare_transformers.py observes in a compact form, and the positions that the
multimodal models give to videos. ROPEKIT only tells which cases it refuses or departs from.
"""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from compare_transformers import VARIANTS, compared_cases
from observe_transformers import POSITIONS, Json

# The keys of a saved config that can bear on the rotation, and those that hold other configs.
KEPT = re.compile(
    "rope|rotary|head_dim|layer|^(model_type|hidden_size|embed_dim|d_model|n_embd|depth|alibi)$"
    "|^(n|num|num_attention|decoder_num_attention)_heads?$|max_position|n_positions|max_seq_len"
    "|sliding_window|_interval$|_pattern$|compress_ratios|block_types|attn_idxs|kv_channels"
    "|position_embedding_type|first_k_dense|short_conv"
    "|^(text|thinker|vlm|llm|language|attn)_config$|^decoder(_config)?$"
)
DROPPED = re.compile("norm|drop|scale$|init|^moe_|^index|expert|_per_layer|^vision|^audio")
IMAGE, VIDEO = 4, 5
# Merged grids (frames, height, width), and seconds for each grid as processors work them out.
VIDEOS = [((4, 1, 1), 2 / 2.4), ((7, 2, 3), 0.5), ((40, 1, 1), 0.08), ((3, 4, 2), 2 / 29.97)]


def run_length(value: Any) -> Any:
    """A long list as {"cycle": ..., "size": ...}, where it repeats."""
    if not isinstance(value, list):
        return value
    for period in range(1, len(value) // 3):
        if value[period:] == value[:-period]:
            return {"cycle": value[:period], "size": len(value)}
    return value


def compact(config: Json) -> Json:
    nests = re.compile("^(text|thinker|vlm|llm|language|attn)_config$|^decoder(_config)?$")
    return {
        key: compact(value) if nests.search(key) and isinstance(value, dict) else run_length(value)
        for key, value in config.items()
        if KEPT.search(key) and not DROPPED.search(key)
    }


def digest(layer: Json, axes: int) -> list[Any]:
    """The head's width, the probe's, the axes, and how far each token moved the probe's sum.

    A sum does not see DeepSeek's regrouping of a head, which changes no score.
    """
    moved = [round(sum(y) - sum(layer["x"]), 4) for y in layer["y"]]
    return [layer["head_dim"] or 0, len(layer["x"]), axes, moved]


def record_rotations(ropekit: str, cache: Path) -> Json:
    rotations: list[Any] = []

    def index_of(layer: Json | None, axes: int) -> int:
        if layer is None:
            return -1
        if digest(layer, axes) not in rotations:
            rotations.append(digest(layer, axes))
        return rotations.index(digest(layer, axes))

    cases = []
    for case in compared_cases(ropekit, cache, []):
        seen = case.seen
        if "failure" in seen:
            continue
        entry: Json = {"type": case.model_type}
        entry |= {"config": compact(case.saved)} if case.variant == "default" else {}
        entry |= {"variant": case.variant} if case.variant != "default" else {}
        if "every_layer" in seen:
            entry["every_layer"] = index_of(seen["every_layer"], seen["axes"])
        else:
            count = max(map(int, seen["layers"]), default=-1) + 1
            layers = [index_of(seen["layers"].get(str(n)), seen["axes"]) for n in range(count)]
            entry["layers"] = run_length(layers)
        if not case.outcome.startswith("right"):
            entry["outcome"] = case.outcome
        cases.append(entry)
    return {"positions": POSITIONS, "variants": VARIANTS, "rotations": rotations, "cases": cases}


def record_video(model_type: str, grid: tuple[int, int, int], seconds: float) -> Json:
    config = transformers.AutoConfig.for_model(model_type)
    config.vision_config.tokens_per_second = 25 if grid[0] == 40 else 2
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    frames, height, width = grid
    frame = [VIDEO] * (height * width)
    # Qwen3-VL and its successors put a timestamp before each frame.
    video = frame * frames if model_type.startswith("qwen2") else [1, *frame] * frames
    ids = torch.tensor([[1, *video, 1, IMAGE, IMAGE, 1]])
    request: Json = {
        "image_grid_thw": torch.tensor([[1, 2, 4]]),
        "video_grid_thw": torch.tensor([[frames, 2 * height, 2 * width]]),
        "second_per_grid_ts": torch.tensor([seconds]),
    }
    kinds = (ids == IMAGE).int() + 2 * (ids == VIDEO).int()
    positions, delta = model.get_rope_index(ids, mm_token_type_ids=kinds, **request)
    return {
        "type": model_type,
        "tokens_per_second": config.vision_config.tokens_per_second,
        "input_ids": ids[0].tolist(),
        **{key: value.tolist() for key, value in request.items()},
        "ids": positions.flatten().tolist(),
        "delta": int(delta),
    }


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    record = record_rotations(sys.argv[1], Path(sys.argv[2]))
    record["videos"] = [
        record_video(model_type, grid, seconds)
        for model_type in ("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5")
        for grid, seconds in VIDEOS
    ]

    def lines(value: Any) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(v, separators=(",", ":")) for v in value) + "]"

    members = [f'"transformers": "{transformers.__version__}"']
    members += [f'"{key}": {lines(value)}' for key, value in record.items()]
    Path(__file__).with_name("observed.json").write_text("{" + ",\n".join(members) + "}\n")


if __name__ == "__main__":
    main()
