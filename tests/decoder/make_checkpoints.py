#!/usr/bin/env python3
"""Make the tiny seeded checkpoints, and record what transformers decodes from each."""

import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

FOLDER = Path(__file__).parent / "checkpoints"
NEW_TOKENS = 12
IMAGE_TOKEN = 4

Json = dict[str, Any]

SIZES: Json = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 512,
}
EXPERTS: Json = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 12,
    "norm_topk_prob": True,
}
# Llama 3's bands are placed so that a head this small has pairs in all three.
SCALINGS: dict[str, Json] = {
    "": {"rope_type": "default"},
    "linear": {"rope_type": "linear", "factor": 8.0},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
}

# Each of these makes its family's norms, scales and masks matter in a prompt this short.
LAYER_SIZES: Json = SIZES | {"num_hidden_layers": 2, "rms_norm_eps": 0.02, "pad_token_id": None}
BY_LOGITS: dict[str, Json] = {
    "olmo2": {},
    "hunyuan_v1_dense": {
        "rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "alpha": 50.0, "factor": 1.0}
    },
    "llama4_text": {
        "moe_layers": [],
        "intermediate_size_mlp": 40,
        "no_rope_layers": [1, 0],
        "attention_chunk_size": 12,
        "floor_scale": 7,
        "attn_scale": 0.3,
    },
    "ministral3": {
        "sliding_window": 12,
        "max_position_embeddings": 128,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 1e4,
            "factor": 8.0,
            "original_max_position_embeddings": 16,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.3,
        },
    },
}
GEMMA: Json = {
    "query_pre_attn_scalar": 40,
    "sliding_window": 6,
    "layer_types": ["sliding_attention", "full_attention"],
}
# The decoder has the attention of these, and lacks something in the rest of their blocks.
BY_SCORES: dict[str, Json] = {
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0},
    "gemma3_text": GEMMA
    | {
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e2},
            "full_attention": {"rope_type": "linear", "rope_theta": 1e4, "factor": 8.0},
        }
    },
    "granite": {"attention_multiplier": 0.4, "residual_multiplier": 0.5},
}


def seeded(model: Any) -> Any:
    """Weights large enough for positions to matter, and exact in bfloat16."""
    generator = torch.Generator().manual_seed(7)
    for weight in model.parameters():
        noise = torch.randn(weight.shape, generator=generator)
        weight.data = (1 + 0.3 * noise if weight.ndim == 1 else 0.2 * noise).bfloat16().float()
    return model.eval()


def text_prompt(length: int) -> list[int]:
    ids = torch.randint(
        8, SIZES["vocab_size"], (length,), generator=torch.Generator().manual_seed(1)
    )
    return [int(token) for token in ids]


def decode(model: Any, prompt: list[int], inputs: Json) -> Json:
    out = model.generate(
        torch.tensor([prompt]),
        **inputs,
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return {"tokens": out.sequences[0].int(), "logits": torch.cat(out.logits)}


def record(name: str, model: Any, results: Json) -> None:
    model.bfloat16().save_pretrained(FOLDER / name)
    (FOLDER / name / "generation_config.json").unlink()
    save_file(results, FOLDER / name / "expected.safetensors")


class Fp8Cache(transformers.DynamicCache):  # type: ignore[misc, unused-ignore]
    """Holds K and V as vLLM's fp8 cache does, and notes how near any value came to a tie."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = torch.tensor(scale)
        self.margin = torch.inf

    def stored(self, x: torch.Tensor) -> torch.Tensor:
        codes = torch.arange(127, dtype=torch.uint8).view(torch.float8_e4m3fn).float()
        ties = (codes[1:] + codes[:-1]) / 2 * self.scale
        self.margin = min(self.margin, float((x.abs()[..., None] - ties).abs().min()))
        return (x / self.scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * self.scale

    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return super().update(self.stored(keys), self.stored(values), *args, **kwargs)


def record_fp8(name: str) -> None:
    """Takes a scale at which float32 noise cannot tip any value to another code."""
    model = transformers.AutoModelForCausalLM.from_pretrained(FOLDER / name, dtype=torch.float32)
    for step in range(1000):
        cache = Fp8Cache(4 + step / 256)
        results = decode(model, text_prompt(8), {"cache": cache})
        if cache.margin > 2e-5:
            results["fp8_scale"] = cache.scale.reshape(1, 1)
            save_file(results, FOLDER / name / "expected_fp8.safetensors")
            return
    raise RuntimeError("every scale has a value beside a tie")


def record_latent() -> None:
    yarn = {"factor": 8.0, "original_max_position_embeddings": 64, "mscale": 0.7}
    config = transformers.AutoConfig.for_model(
        "deepseek_v3",
        **{key: size for key, size in SIZES.items() if key != "head_dim"}
        | {"num_key_value_heads": SIZES["num_attention_heads"]},
        first_k_dense_replace=SIZES["num_hidden_layers"],
        q_lora_rank=None,
        kv_lora_rank=24,
        qk_nope_head_dim=12,
        qk_rope_head_dim=8,
        v_head_dim=10,
        rope_parameters={"rope_type": "yarn", "rope_theta": 1e4, "mscale_all_dim": 1.0, **yarn},
    )
    model = seeded(transformers.AutoModelForCausalLM.from_config(config))
    record("deepseek_v3-yarn", model, decode(model, text_prompt(40), {}))


def record_text(model_type: str, scaling: str) -> None:
    config = transformers.AutoConfig.for_model(
        model_type,
        **SIZES,
        **(EXPERTS if model_type == "qwen3_moe" else {}),
        rope_parameters={"rope_theta": 1e4, **SCALINGS[scaling]},
    )
    model = seeded(transformers.AutoModelForCausalLM.from_config(config))
    record(f"{model_type}-{scaling}".rstrip("-"), model, decode(model, text_prompt(40), {}))


def small_model(model_type: str, keys: Json) -> Any:
    config = transformers.AutoConfig.for_model(model_type, **LAYER_SIZES | keys)
    # Only the eager attention gives out its scores.
    auto = transformers.AutoModelForCausalLM
    return seeded(auto.from_config(config, attn_implementation="eager"))


def scores(model: Any, prompt: list[int]) -> Json:
    """Each attention's input, and its scores after the softmax as [tokens, heads x tokens]."""
    results = {}

    def note(attention: Any, _args: Any, inputs: Json, outputs: Any) -> None:
        results[f"input{attention.layer_idx}"] = inputs["hidden_states"][0]
        results[f"scores{attention.layer_idx}"] = outputs[1][0].transpose(0, 1).flatten(1)

    for layer in model.model.layers:
        layer.self_attn.register_forward_hook(note, with_kwargs=True)
    model(torch.tensor([prompt]))
    return results


def record_layers() -> None:
    for model_type, keys in BY_LOGITS.items():
        model = small_model(model_type, keys)
        record(model_type, model, decode(model, text_prompt(40), {}))
    for model_type, keys in BY_SCORES.items():
        model = small_model(model_type, keys)
        record(model_type, model, scores(model, text_prompt(16)))


def record_image() -> None:
    """The whole model runs, so the positions and the DeepStack wiring are transformers' own."""
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    config = transformers.AutoConfig.for_model(
        "qwen3_vl",
        text_config={**SIZES, "rope_parameters": {**rope, "mrope_interleaved": True}},
        vision_config={
            "depth": 5,
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_heads": 1,
            "patch_size": 2,
            "out_hidden_size": SIZES["hidden_size"],
            "num_position_embeddings": 16,
            "deepstack_visual_indexes": [1, 2, 4],
        },
        vision_start_token_id=2,
        vision_end_token_id=3,
        image_token_id=IMAGE_TOKEN,
        video_token_id=5,
    )
    model = seeded(transformers.AutoModelForImageTextToText.from_config(config))
    grid = torch.tensor([[1, 6, 10]])
    pixels = torch.randn(60, 3 * 2 * 2 * 2, generator=torch.Generator().manual_seed(2))
    text = text_prompt(14)
    prompt = [*text[:5], 2, *[IMAGE_TOKEN] * 15, 3, *text[5:]]
    seen = model.model.visual(pixels, grid_thw=grid)
    features = {f"deepstack{i}": level for i, level in enumerate(seen.deepstack_features)}
    inputs = {
        "pixel_values": pixels,
        "image_grid_thw": grid,
        "mm_token_type_ids": (torch.tensor([prompt]) == IMAGE_TOKEN).int(),
    }
    extra = {"grid": grid[0].int(), "image": seen.pooler_output, **features}
    record("qwen3_vl", model, decode(model, prompt, inputs) | extra)


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    with torch.no_grad():
        record_text("llama", "llama3")
        for model_type in ("qwen3", "qwen3_moe"):
            for scaling in SCALINGS:
                record_text(model_type, scaling)
        record_image()
        record_latent()
        record_layers()
        record_fp8("qwen3-llama3")


if __name__ == "__main__":
    main()
