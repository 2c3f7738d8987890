"""Tiny random models of mlx-lm, each with the config that it was built from."""

import copy
import dataclasses
import importlib
import pkgutil

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx.utils import tree_map
from mlx_lm.models.cache import make_prompt_cache

TOKENS = np.random.default_rng(1).integers(3, 64, (1, 12))
YARN = {"rope_type": "yarn", "type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512}
LATENT_YARN = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
DYNAMIC = {"max_position_embeddings": 4, "rope_scaling": {"rope_type": "dynamic", "factor": 4.0}}


def longrope(edge):
    factors = {"short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
    return {
        "original_max_position_embeddings": edge,
        "rope_scaling": {"type": "longrope", **factors},
    }


def each(value, keys):
    return dict.fromkeys(keys.split(), value)


SLIDING, FULL = "sliding_attention", "full_attention"
# A tiny config takes those of these keys that its type parses.
TINY = {
    **each(4, "num_hidden_layers num_layers n_layer n_layers num_transformer_layers"),
    **each(64, "hidden_size hidden_dim n_embd d_model model_dim block_dim dim_model_base"),
    **each(64, "vocab_size num_vocab vocab_size_per_layer_input"),
    **each(2, "num_attention_heads num_heads n_head n_heads swa_num_attention_heads"),
    **each(2, "num_key_value_heads num_kv_heads n_kv_heads swa_num_key_value_heads"),
    **each(32, "head_dim swa_head_dim kv_channels hidden_size_per_head query_pre_attn_scalar"),
    **each(32, "v_head_dim swa_v_head_dim qk_nope_head_dim index_head_dim global_head_dim"),
    **each(16, "qk_rope_head_dim rotary_dim hidden_size_per_layer_input"),
    **each(24, "kv_lora_rank q_lora_rank o_lora_rank"),
    **each(32, "intermediate_size moe_intermediate_size intermediate_size_mlp ffn_hidden_size"),
    **each(32, "shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size"),
    **each(32, "moe_shared_expert_intermediate_size dense_intermediate_size share_expert_dim"),
    **each(32, "n_inner block_ff_dim"),
    **each(4, "num_experts num_local_experts n_routed_experts moe_num_experts"),
    **each(2, "num_experts_per_tok num_experts_per_token moe_topk moe_top_k moe_k"),
    **each(1, "n_shared_experts num_shared_experts num_shared_expert n_group topk_group n_groups"),
    **each(1, "first_k_dense_replace decoder_sparse_step moe_layer_freq num_dense_layers"),
    **each(1, "zero_expert_num group_norm_size block_multiple_of interleave_moe_layer_step"),
    **each(2, "layer_group_size full_attention_interval num_attention_groups index_n_heads"),
    **each(2, "linear_num_key_heads linear_num_value_heads mamba_n_heads mamba_num_heads"),
    **each(32, "linear_key_head_dim linear_value_head_dim mamba_d_head mamba_head_dim"),
    **each(32, "mamba_d_state ssm_state_size state_size time_step_rank"),
    **each(4, "linear_conv_kernel_dim conv_kernel conv_L_cache mamba_d_conv conv1d_width"),
    **each(8, "sliding_window sliding_window_size attention_window_size index_topk"),
    **each(4096, "max_position_embeddings n_positions n_ctx block_size attention_chunk_size"),
    **each(1e-5, "rms_norm_eps layer_norm_eps layer_norm_epsilon layernorm_epsilon norm_eps"),
    **each(1.0, "routed_scaling_factor logits_scaling embedding_multiplier residual_multiplier"),
    **each(1.0, "scale_depth scale_emb block_ffn_dim_multiplier"),
    **each(False, "attention_bias mlp_bias use_bias conv_bias use_conv_bias tie_word_embeddings"),
    **each(True, "norm_topk_prob use_qk_norm"),
    "attention_multiplier": 0.25,
    "mlp_only_layers": [],
    "rope_theta": 5000.0,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
}
ALTERNATING = {"layer_types": [SLIDING, FULL] * 2}
HALF = {"partial_rotary_factor": 0.5}
PLAIN = {"rope_type": "default", "rope_theta": 5000.0}
BY_KIND = {
    **ALTERNATING,
    "rope_parameters": {FULL: PLAIN, SLIDING: {"rope_type": "default", "rope_theta": 300.0}},
}
LONGCAT = {"zero_expert_type": "identity", "mla_scale_q_lora": True, "mla_scale_kv_lora": True}
LINEAR_ATTENTION = {
    "kda_layers": [1, 3],
    "full_attn_layers": [2, 4],
    "num_heads": 2,
    "head_dim": 32,
    "short_conv_kernel_size": 4,
}
Q_SCALE = {"llama_4_scaling_beta": 0.1, "original_max_position_embeddings": 8}
# What else a type needs.
OWN_KEYS = {
    "afm7": {"num_kv_reuse_layers": 1},
    "afmoe": ALTERNATING,
    "apertus": {"rope_scaling": {"rope_type": "default"}, "post_norm": False, "qk_norm": True},
    "baichuan_m1": {"sliding_window_layers": [0], "conv_window": 2},
    "bailing_hybrid": {**HALF, "rotary_dim": 16},
    "bailing_moe_v3": {
        "model_type": "bailing_hybrid",
        "architectures": ["BailingMoeV3ForCausalLM"],
    },
    "cohere2": {"sliding_window_pattern": 2},
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "clip_qkv": 8, "rope_theta": 5000.0},
        "ffn_config": {"ffn_hidden_size": 32, "moe_num_experts": 4, "moe_top_k": 2},
    },
    "deepseek_v2": {"topk_method": "greedy", "rope_scaling": LATENT_YARN},
    "deepseek_v41": {"compress_ratios": [0] * 4, "o_groups": 2},
    "exaone4": {"rope_scaling": None, "sliding_window_pattern": "LG"},
    "exaone_moe": {**ALTERNATING, "is_moe_layer": [False, True] * 2},
    "falcon_h1": {"key_multiplier": 0.5, "mamba_d_ssm": 64, "mamba_rms_norm": True},
    "gear": ALTERNATING,
    "gemma3_text": {"sliding_window_pattern": 2},
    "gemma3n": {
        **ALTERNATING,
        **each(2, "num_kv_shared_layers altup_num_inputs laurel_rank"),
        **each(30.0, "final_logit_softcapping altup_coef_clip"),
        "rope_local_base_freq": 300.0,
        "activation_sparsity_pattern": [0.0] * 4,
        "altup_correct_scale": True,
        "altup_active_idx": 0,
    },
    "gemma4_text": {**ALTERNATING, "num_kv_shared_layers": 2, "global_head_dim": 64},
    "glm4": HALF,
    "glm4_moe": {**HALF, "rope_scaling": None},
    "glm_moe_dsa": {"rope_parameters": PLAIN},
    "gpt_neox": {"rotary_emb_base": 5000, "rotary_pct": 0.25},
    "gpt_oss": {"rope_scaling": YARN | {"truncate": True}},
    "granitemoehybrid": {"layer_types": ["attention"] * 4, "position_embedding_type": "rope"},
    "hunyuan": {
        "use_mixed_mlp_moe": True,
        "use_cla": False,
        "cla_share_factor": 2,
        "rope_scaling": {"type": "dynamic", "alpha": 50.0, "factor": 1.0},
    },
    "internlm3": {"head_dim": 32},
    "jamba": {
        **each(1, "attn_layer_offset expert_layer_offset"),
        **each(2, "attn_layer_period expert_layer_period mamba_expand"),
    },
    "kimi_k3": {"linear_attn_config": LINEAR_ATTENTION},
    "kimi_linear": {"linear_attn_config": LINEAR_ATTENTION, "model_max_length": 4096},
    "laguna": BY_KIND,
    "lfm2": {"block_auto_adjust_ff_dim": False, "full_attn_idxs": [1, 3]},
    "lfm2_moe": {"use_expert_bias": False, "full_attn_idxs": [1, 3]},
    "llama": {"sliding_window": None},
    "llama4": {"rope_scaling": None, "num_experts_per_tok": 1},
    "llama4_text": {"no_rope_layers": [1, 1, 1, 0]},
    "longcat_flash": {**LONGCAT, "attention_method": "MLA"},
    "longcat_flash_ngram": LONGCAT,
    "mamba2": {"num_heads": 4, "time_step_limit": (0.0, 100.0)},
    "mellum": BY_KIND,
    "mimo_v2_flash": {
        **HALF,
        **each([0, 1, 1, 0], "hybrid_layer_pattern moe_layer_freq"),
        **each(False, "add_swa_attention_sink_bias add_full_attention_sink_bias"),
        "swa_rope_theta": 300.0,
    },
    "minicpm3": {
        "rope_scaling": {
            "type": "longrope",
            "original_max_position_embeddings": 4096,
            **each([2.0] * 8, "short_factor long_factor"),
        }
    },
    "minimax": {"model_type": "minimax_m2"},
    "minimax_m3_vl": {
        "moe_layer_freq": [0, 1, 1, 1],
        "layer_types": [FULL, "indexed_attention"] * 2,
        "rotary_dim": None,
        **HALF,
        "index_block_size": 2,
        "index_topk_blocks": 3,
    },
    "ministral3": {"rope_parameters": PLAIN | Q_SCALE | YARN},
    "mistral4": {"rope_parameters": PLAIN | Q_SCALE | LATENT_YARN},
    "nemotron": {"hidden_act": "relu2"},
    "nemotron-nas": {
        "block_configs": [
            {"attention": attention, "ffn": {"ffn_mult": 1.0}}
            for attention in [{"n_heads_in_group": 1}, {"no_op": True}] * 2
        ]
    },
    "nemotron_h": {"hybrid_override_pattern": "M*-*", "mamba_proj_bias": False},
    "olmo_hybrid": {"linear_allow_neg_eigval": True},
    "openelm": {
        **each([2] * 4, "num_query_heads num_kv_heads ffn_multipliers"),
        "ffn_dim_divisor": 8,
    },
    "phi": HALF,
    "plamo": {"n_shared_head": 2, "num_attention_heads": 8, "hidden_size": 128},
    "plamo3": {"sliding_window_pattern": 2},
    "qwen": {"seq_length": 4096},
    "qwen2_vl": {"rope_scaling": {"type": "mrope", "mrope_section": [8, 4, 4]}},
    "qwen3_5": {"rope_parameters": PLAIN | HALF | {"mrope_section": [4, 2, 2]}},
    "qwen3_next": HALF,
    "recurrent_gemma": {"logits_soft_cap": 30.0, "block_types": ["recurrent", "attention"]},
    "rwkv7": each(8, "a_low_rank_dim v_low_rank_dim gate_low_rank_dim decay_low_rank_dim"),
    "solar_open": {"partial_rotary_factor": 1.0},
    "spark2_5": BY_KIND,
    "stablelm": {**HALF, "use_qkv_bias": False},
    "step3p5": {**ALTERNATING, "yarn_only_types": [FULL]},
}
# For each wrapper, the type whose keys its text_config takes, and that config's model_type.
WRAPPERS = {
    "gemma3": ("gemma3_text", "gemma3_text"),
    "gemma3n": ("gemma3n", "gemma3n_text"),
    "gemma4": ("gemma4_text", "gemma4_text"),
    "kimi_k25": ("deepseek_v3", "kimi_k2"),
    "kimi_k3": ("kimi_k3", "kimi_linear"),
    "kimi_vl": ("deepseek_v3", "deepseek_v3"),
    "lfm2-vl": ("lfm2", "lfm2"),
    "llama4": ("llama4", "llama4_text"),
    "minimax_m3_vl": ("minimax_m3_vl", "minimax_m3_vl_text"),
    "mistral3": ("llama", "mistral"),
    "pixtral": ("llama", "mistral"),
    "qwen2_vl": ("qwen2", "qwen2_vl_text"),
    "qwen3_5": ("qwen3_5", "qwen3_5_text"),
    "qwen3_5_moe": ("qwen3_5", "qwen3_5_moe_text"),
    "qwen3_vl": ("qwen3", "qwen3_vl_text"),
    "qwen3_vl_moe": ("qwen3_moe", "qwen3_vl_moe_text"),
}


def module_of(name):
    return importlib.import_module(f"mlx_lm.models.{name}")


def tiny_config(name, **keys):
    inner, model_type = WRAPPERS.get(name, (name, name))
    classes = vars(module_of(inner))
    args = next(
        filter(None, map(classes.get, ["TextArgs", "TextConfig", "TextModelArgs", "ModelArgs"]))
    )
    parsed = {field.name for field in dataclasses.fields(args)}
    config = {"model_type": model_type} | {key: TINY[key] for key in TINY if key in parsed}
    config |= OWN_KEYS.get(inner, {}) | OWN_KEYS.get(name, {}) | keys
    return {"model_type": name, "text_config": config} if name in WRAPPERS else config


def build(name, config):
    """With weights so large that attention is sharp, and a wrong rotation shows."""
    module = module_of(name)
    model = module.Model(module.ModelArgs.from_dict(copy.deepcopy(config)))
    random = np.random.default_rng(0)

    def drawn(x):
        if not mx.issubdtype(x.dtype, mx.floating):
            return x
        mean, spread = (0, 1.3 * x.shape[-1] ** -0.5) if x.ndim > 1 else (1, 0.1)
        return mx.array(random.normal(mean, spread, x.shape), mx.float32)

    model.update(tree_map(drawn, model.parameters()))
    model.eval()
    return model


def tiny(name, **keys):
    config = tiny_config(name, **keys)
    return build(name, config), config


NOT_MODELS = (
    "activations base bitlinear_layers cache gated_delta mla pipeline rope_utils ssm switch_layers"
)
NOT_BUILT = [
    "bitnet",  # It needs Metal.
    "muse_spark",  # It needs Metal.
    "olmo",  # It needs the package ai2-olmo.
    "phi3small",  # It adds a string to an array, at which MLX corrupts the heap.
    "prism_hadamard_qwen35",  # It needs packed weights.
]
TYPES = sorted(
    {module.name for module in pkgutil.iter_modules(mlx_lm.models.__path__)}
    - {*NOT_MODELS.split(), *NOT_BUILT}
)


def logits(model, tokens=TOKENS):
    """Of a prompt, and of one more token through the cache."""
    tokens, cache = mx.array(tokens), make_prompt_cache(model)
    parts = [model(tokens[:, :-1], cache=cache), model(tokens[:, -1:], cache=cache)]
    return np.array(mx.concatenate(parts, axis=1).astype(mx.float32))


def distance(got, expected):
    got, expected = np.asarray(got), np.asarray(expected)
    return np.abs(got - expected).max() / np.abs(expected).max()


def state_of(model):
    """Each module and all that it holds, by identity."""
    return [
        (
            path,
            id(module),
            [(key, id(value)) for key, value in [*module.items(), *vars(module).items()]],
        )
        for path, module in model.named_modules()
    ] + [mx.fast.rope, mx.fast.scaled_dot_product_attention]


# Configs that mlx-lm gets wrong, as test_patch_mlx.py shows against transformers.
FAULTS = {
    "rope_parameters": (
        "llama",
        {"rope_theta": None, "rope_parameters": LLAMA3 | {"rope_theta": 5e5}},
    ),
    "rope_parameters_and_softmax_scale": (
        "deepseek_v3",
        {"rope_theta": None, "rope_parameters": PLAIN | LATENT_YARN},
    ),
    "rope_parameters_and_indexer": (
        "deepseek_v32",
        {"rope_theta": None, "rope_parameters": PLAIN | LATENT_YARN, "index_n_heads": 16},
    ),
    "truncate": (
        "gpt_oss",
        {
            **ALTERNATING,
            "rope_scaling": YARN | {"truncate": False, "original_max_position_embeddings": 64},
        },
    ),
    "qwen3_moe_yarn": ("qwen3_moe", {"rope_scaling": YARN}),
    "glm4_yarn": ("glm4", {"rope_scaling": YARN}),
    "llama4_scaling": (
        "llama4_text",
        {
            "rope_scaling": LLAMA3,
            "moe_layers": [],
            "attn_temperature_tuning": False,
            "use_qk_norm": False,  # mlx-lm alone has it in the layers without RoPE too.
            "tie_word_embeddings": True,
        },
    ),
    "glm_whole_head": ("glm", HALF),
    "attention_factor": ("qwen2", {"rope_scaling": YARN | {"attention_factor": 1.5}}),
    "short_factors": ("phi3", longrope(64)),
    "theta": (
        "recurrent_gemma",
        {
            "rope_theta": 50.0,
            "num_key_value_heads": 1,
            "attention_window_size": 64,
            "tie_word_embeddings": True,
        },
    ),
}
