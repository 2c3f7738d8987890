"""Writes attention.json, with which the default tests hold Model::attention against transformers.

usage: record_attention.py [MODEL_TYPE...]      with types, it prints their cases instead

Each type of the reader's table runs with few keys, so that its defaults count, and then with each
variant of which it has a key. Nothing but the names is taken from ropekit.
"""

from __future__ import annotations

import copy
import dataclasses
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from observe_attention import FIRST, observe
from observe_transformers import Json

TABLE = Path(__file__).parents[3] / "include/ropekit/read/json/families/attention.hpp"
LAYERS = 7
FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
MIXED = [LINEAR, FULL, LINEAR, LINEAR, FULL, FULL, LINEAR]
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 8.0, "mscale": 0.7, "mscale_all_dim": 0.7}
YARN |= {"original_max_position_embeddings": 4}

# A type gets those keys of a variant that its config class has.
VARIANTS: dict[str, Json] = {
    "numbers": {
        "num_key_value_heads": 1,
        "num_kv_heads": 1,
        "rms_norm_eps": 0.03,
        "norm_eps": 0.04,
        "layer_norm_eps": 0.05,
        "query_pre_attn_scalar": 168,
        "attention_multiplier": 0.07,
        "key_multiplier": 0.3,
        "qk_scale_factor": 1.7,
        "global_attention_scale": 2.5,
        "attn_scale": 0.25,
        "floor_scale": 3,
        "attention_chunk_size": 24,
        "sliding_window": 48,
        "attention_window_size": 48,
        "local_attention": 96,
        "use_sliding_window": True,
        "max_window_layers": 3,
        "attn_layer_period": 3,
        "attn_layer_offset": 1,
    },
    "on": {"use_qk_norm": True, "qk_layernorm": True, "clip_qkv": 8.0, "qk_norm_type": "olmo"},
    "off": {"use_qk_norm": False, "qk_layernorm": False, "attn_temperature_tuning": False},
    "nulls": dict.fromkeys(("sliding_window", "attention_chunk_size", "attn_logit_softcapping")),
    "listed": {
        "layer_types": [SLIDING, FULL, FULL, SLIDING, SLIDING, FULL, FULL],
        "use_sliding_window": True,
        "sliding_window": 48,
    },
}

# What a type needs to run, or to have a layer that attends.
NEEDED: dict[str, Json] = {
    "bamba": {"attn_layer_indices": [1, 4]},
    "cohere_compass_text": {
        "rope_parameters": {
            name: {"rope_type": "default", "rope_theta": 1e4} for name in (FULL, SLIDING)
        }
    },
    "dbrx": {"attn_config": {"kv_n_heads": 4, "clip_qkv": 8.0, "rope_theta": 1e4}},
    "flint": {"layer_types": [FULL, FULL, SLIDING, SLIDING, SLIDING, FULL, FULL]},
    "gemma3n_text": {"num_kv_shared_layers": 2},
    "glm4_moe": {"head_dim": 128},
    "glm4v_moe_text": {"head_dim": 128},
    "glm4v_text": {"partial_rotary_factor": 0.5},
    "glm_image_text": {"partial_rotary_factor": 0.5},
    "granitemoehybrid": {"layer_types": MIXED},
    "lfm2_moe": {"layer_types": ["conv", FULL, "conv", "conv", FULL, FULL, "conv"]},
    "lfm3": {"layer_types": ["conv", SLIDING, FULL, "conv", SLIDING, "conv", FULL]},
    "nemotron_h": {"hybrid_override_pattern": "M*-ME*M"},
    "qwen3_omni_moe_text": {"head_dim": 128},
    "qwen4_exp_text": {"indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 256}
    | {"indexer_budget": 64, "indexer_compress_ratio": 4},
    "step3p5": {"sliding_window": 512},
    "zamba2": {"layers_block_type": [LINEAR, "hybrid"] * 3 + [LINEAR]},
}

# Further cases, with keys that are no fields of the config class or that only one type has.
GEMMA4 = {"num_global_key_value_heads": 2, "use_bidirectional_attention": "vision"}
SPECIAL: dict[str, list[Json]] = {
    "cohere2": [{"sliding_window_pattern": 3}],
    "cohere2_moe": [
        {"first_k_dense_replace": 2},
        {"first_k_dense_replace": 3, "prefix_dense_sliding_window_pattern": 2},
    ],
    "diffllama": [{"num_key_value_heads": 4}],
    "falcon": [{"multi_query": False}, {"new_decoder_architecture": True}],
    "gemma2": [{"attn_logit_softcapping": 7.0}, {"attn_logit_softcapping": None}],
    "gemma3_text": [{"sliding_window_pattern": 3}],
    "gemma4_text": [
        GEMMA4,
        GEMMA4 | {"attention_k_eq_v": True},
        {"num_kv_shared_layers": 3, "layer_types": [SLIDING, FULL, SLIDING] * 2 + [SLIDING]},
        {"per_layer_config": {"5": {"num_key_value_heads": 1}, "6": {"num_key_value_heads": 1}}},
    ],
    "granitemoehybrid": [{"position_embedding_type": "rope"}],
    "kimi_linear": [
        {"linear_attn_config": {"full_attn_layers": [2, 7], "kda_layers": [1, 3, 4, 5, 6]}}
    ],
    "laguna": [{"num_attention_heads_per_layer": [48, 72, 72, 48, 64, 72, 48]}],
    "lfm2": [{"full_attn_idxs": [2, 5]}],
    "llama": [{"num_key_value_heads": 4, "head_dim": 80}],
    "llama4_text": [{"no_rope_layers": [1, 0, 1, 1, 0, 0, 1]}],
    "mimo_v2_flash": [{"sliding_window": 128, "sliding_window_size": 128}],
    "ministral3": [{"rope_parameters": YARN | {"llama_4_scaling_beta": 0.2}}],
    "mistral4": [{"rope_parameters": YARN | {"llama_4_scaling_beta": 0.2}}],
    "olmo_hybrid": [{"rope_parameters": {"rope_theta": None}}],
    "qwen2": [{"sliding_window": 48, "max_window_layers": 3}],
    "qwen3": [{"num_key_value_heads": None}],
    "step3p5": [
        {"layer_types": VARIANTS["listed"]["layer_types"], "num_attention_groups": 4} | heads
        for heads in (
            {"attention_other_setting": {"num_attention_heads": 96}},
            {"num_sliding_attention_heads": 72},
        )
    ],
    "zamba2": [{"use_mem_rope": True}],
}

# Names of remote code, and the wrapper in which transformers takes each for a type of its own.
ALIASES = {"kimi_k2": "kimi_k25", "exaone4_5_text": "exaone4_5"}

# These only save time, and are not recorded.
SMALL = {"vocab_size": 64, "pad_token_id": 0, "vocab_size_per_layer_input": 64}


def table_names() -> list[str]:
    rows = re.findall(r'\.names = ((?:"[^"]*"\s*)+),\s*\.heads', TABLE.read_text())
    return sorted(name for row in rows for name in row.replace('"', " ").split())


def text_type_of(model_type: str) -> str:
    """The type that a wrapper takes its text config for, if that names none."""
    if model_type in ALIASES:
        wrapper = transformers.CONFIG_MAPPING[ALIASES[model_type]]
        return str(type(wrapper(text_config={"model_type": model_type}).text_config).model_type)
    kind = transformers.CONFIG_MAPPING[model_type]
    keys = [key for key in ("text_config", "thinker_config") if key in kind.sub_configs]
    return text_type_of(getattr(kind(), keys[0]).model_type) if keys else model_type


def sizes_of(kind: Any, model_type: str) -> Json:
    usual = kind()
    sizes = {"hidden_size": usual.hidden_size, "num_attention_heads": usual.num_attention_heads}
    return sizes | {"num_hidden_layers": LAYERS} | NEEDED.get(model_type, {})


def changes_of(kind: Any, model_type: str) -> Iterator[tuple[Any, Json]]:
    """Each change as it is recorded, and as keys."""
    fields = {field.name for field in dataclasses.fields(kind)}
    is_latent = "kv_lora_rank" in fields
    if is_latent:  # transformers' latent attention runs only with a key for each head
        fields.discard("num_key_value_heads")
    if not fields >= {"layer_types", "sliding_window"}:
        fields.discard("layer_types")
    yield {}, {}
    for name, variant in VARIANTS.items():
        keys = {key: value for key, value in variant.items() if key in fields}
        if keys and (name != "listed" or "layer_types" in keys):
            yield [name, *keys], keys
    special = SPECIAL.get(model_type, [{"rope_parameters": YARN}] if is_latent else [])
    yield from ((keys, keys) for keys in special)


def record(model_types: list[str]) -> Json:
    facts: list[Json] = []

    def index_of(layer: Json | None) -> int:
        if layer is not None and layer not in facts:
            facts.append(layer)
        return -1 if layer is None else facts.index(layer)

    wrappers = {name: text for name in model_types if (text := text_type_of(name)) != name}
    types = []
    for model_type in (name for name in model_types if name not in wrappers):
        kind = transformers.CONFIG_MAPPING[model_type]
        sizes = sizes_of(kind, model_type)
        small = {key: value for key, value in SMALL.items() if hasattr(kind, key)}
        cases = []
        for change, keys in changes_of(kind, model_type):
            try:
                layers = observe(kind(**copy.deepcopy(small | sizes | keys)))
            except Exception as error:  # transformers cannot run it so
                print(f"{model_type}, {change}: {error!r:.200}", file=sys.stderr)
                continue
            cases.append([change, [index_of(layers.get(str(n))) for n in range(LAYERS)]])
        types.append({"type": model_type, "config": sizes, "cases": cases})
    head = {"transformers": transformers.__version__, "first_position": FIRST}
    return head | {"variants": VARIANTS, "wrappers": wrappers, "layers": facts, "types": types}


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)

    def lines(value: Any) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(v, separators=(",", ":")) for v in value) + "]"

    members = record(sys.argv[1:] or table_names()).items()
    text = "{" + ",\n".join(f'"{key}": {lines(value)}' for key, value in members) + "}\n"
    if sys.argv[1:]:
        print(text)
    else:
        Path(__file__).with_name("attention.json").write_text(text)


if __name__ == "__main__":
    main()
