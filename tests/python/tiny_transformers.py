"""Tiny random models of transformers, in which a wrong rotation shows in the logits."""

import re
import sys

import torch
import transformers

VOCABULARY = 64
MAX_PARAMETERS = 4e7
SIZES = {
    "hidden_size|n_embd|d_model": 128,
    "num_attention_heads|n_head|..coder_attention_heads|linear_num_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers|n_layer|num_layers": 4,
    "vocab_size.*": VOCABULARY,
    ".*(intermediate_size.*|ffn_hidden_size|lora_rank)": 32,
    "(moe_num|num|num_local|n_routed)_experts|zero_expert_num": 4,
    "num_experts_per_tok(en)?|moe_k|moe_topk|top_k_experts": 2,
    "n_group|num_expert_group|topk_group|n_shared_experts": 1,
    "index_num_heads|first_k_dense_replace|bos_token_id": 1,
    "pad_token_id|num_kv_shared_layers": 0,
    "eos_token_id": 2,
    "hidden_size_per_layer_input|mamba_d_state|mamba_chunk_size": 8,
    "mamba_n_heads|index_n_heads|linear_num_(key|value)_heads": 4,
    "mamba_d_head": 64,
    "mamba_d_ssm": 256,
    "index_topk": 6,
    "depth": 1,
    "embed_dim": 64,
}
# What a type needs besides, to be built or to have a layer that rotates.
NEEDS = {
    "bailing_hybrid": {"layer_group_size": 2},
    "bamba": {"attn_layer_indices": [1, 3]},
    "dbrx": {
        "n_heads": 4,
        "n_layers": 4,
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 32, "hidden_size": 128},
    },
    "gemma3_text": {"layer_types": ["sliding_attention", "full_attention"] * 2},
    "granitemoehybrid": {
        "position_embedding_type": "rope",
        "layer_types": ["mamba", "attention"] * 2,
    },
    "dots3_note_text": {"swa_num_attention_heads": 4, "swa_num_key_value_heads": 4},
    "helium": {"head_dim": 32},
    "kolibri1_1": {
        "index_layers": [1],
        "layer_types": ["sliding_attention", "indexed_attention"] * 2,
    },
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "minimax_m3_vl_text": {
        "layer_types": ["full_attention", "minimax_m3_sparse"] * 2,
        "index_n_heads": 2,
    },
    "zamba2": {"use_mem_rope": True, "layers_block_type": ["mamba", "hybrid"] * 2},
    "zaya": {"num_experts_per_tok": 1},
}


class NotTiny(Exception):
    pass


def tiny_keys(config):
    defaults = config.to_dict()
    keys = {
        key: size
        for key, value in defaults.items()
        for pattern, size in SIZES.items()
        if re.fullmatch(pattern, key)
        and (type(value) is int or re.match("num_|n_.*experts|pad_|top_k", key))
    }
    if "head_dim" in defaults and defaults["head_dim"] is None:
        keys["head_dim"] = 32
    if "kv_lora_rank" in defaults and "num_key_value_heads" in keys:
        keys["num_key_value_heads"] = 4
    if "rotary_dim" in defaults and "n_embd" in defaults:
        keys["rotary_dim"] = 16
    for name in config.sub_configs:
        if defaults.get(name) and re.fullmatch("(text|vision|audio)_config", name):
            keys[name] = tiny_keys(getattr(config, name))
    return keys


def tiny_config(model_type, **keys):
    kind = transformers.CONFIG_MAPPING[model_type]
    return kind(**tiny_keys(kind()) | NEEDS.get(model_type, {}) | keys)


def build(config, auto=transformers.AutoModelForCausalLM, **options):
    with torch.device("meta"):
        if auto.from_config(config).num_parameters() > MAX_PARAMETERS:
            raise NotTiny
    torch.manual_seed(0)
    model = auto.from_config(config, **{"dtype": torch.float32} | options).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim >= 2:
                weight.normal_(std=weight.shape[-1] ** -0.5)
            else:
                weight += 0.1 * torch.randn_like(weight)
    return model


def tiny(model_type, **keys):
    return build(tiny_config(model_type, **keys))


def state_of(model):
    """All that a patch or an audit could leave changed."""
    state = [torch.get_rng_state().tolist(), [x.tolist() for x in model.buffers()]]
    for module in model.modules():
        state.append({name: id(value) for name, value in vars(module).items()})
        state.append([len(module._forward_pre_hooks), len(module._forward_pre_hooks_with_kwargs)])
    for name in sorted({type(module).__module__ for module in model.modules()}):
        state.append({key: x for key, x in vars(sys.modules[name]).items() if "apply" in key})
    return state
