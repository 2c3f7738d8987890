"""Writes observed.json, with which the default tests hold ropekit against transformers.

usage: record_transformers.py ROPEKIT CACHE_FOLDER

It keeps what compare_transformers.py observes in a compact form. ROPEKIT only tells which cases it
refuses or departs from.
"""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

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


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    record = record_rotations(sys.argv[1], Path(sys.argv[2]))

    def lines(value: Any) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(v, separators=(",", ":")) for v in value) + "]"

    members = [f'"transformers": "{transformers.__version__}"']
    members += [f'"{key}": {lines(value)}' for key, value in record.items()]
    Path(__file__).with_name("observed.json").write_text("{" + ",\n".join(members) + "}\n")


if __name__ == "__main__":
    main()
