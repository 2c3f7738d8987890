"""`step` and its gradients, against the scores of transformers' own attention layers."""

import dataclasses
import functools
import json

import mlx.core as mx
import numpy as np
import pytest
import torch
import transformers
from reference import LLAMA, QWEN3, assert_close, heads

import ropekit

TOKENS = 12
SIZES = {
    "hidden_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "num_hidden_layers": 1,
    "intermediate_size": 16,
    "vocab_size": 16,
    "pad_token_id": 0,
    "rms_norm_eps": 0.03,
}
EXPERTS = {"moe_layers": [], "intermediate_size_mlp": 16}
YARN = {
    "rope_type": "yarn",
    "factor": 4.0,
    "original_max_position_embeddings": 4,
    "rope_theta": 1e4,
}
MODELS = {
    "plain": ("llama", {}),
    "norm_under_yarn": ("qwen3", {"rope_parameters": YARN, "max_position_embeddings": 16}),
    "plus_one": ("gemma3_text", {"query_pre_attn_scalar": 50}),
    "whole_projection": ("olmo2", {}),
    "norm_after_rotation": ("hunyuan_v1_dense", {}),
    "norm_without_weights": ("llama4_text", EXPERTS),
    "scale_without_rotation": ("llama4_text", EXPERTS | {"no_rope_layers": [0], "floor_scale": 3}),
    "scale_by_position": (
        "ministral3",
        {"rope_parameters": YARN | {"llama_4_scaling_beta": 0.3}, "max_position_embeddings": 16},
    ),
}


def scores_of(q, k, scale):
    return q @ k[:, [0, 0, 1, 1]].swapaxes(2, 3) * scale


@dataclasses.dataclass
class Observed:
    layer: ropekit.Layer
    inputs: dict  # q, k and the norms' weights
    scores: torch.Tensor
    gradients: list


def loss_of(scores):
    return (scores * torch.tensor(heads(*scores.shape, seed=3))).sum()


@functools.cache
def observe(name):
    model_type, changes = MODELS[name]
    config = transformers.AutoConfig.for_model(model_type, **SIZES | changes)
    seen = {}

    def attend(module, q, k, v, *_, scaling, **__):
        seen["scores"] = scores_of(q, k, scaling)
        return q.transpose(1, 2), None

    transformers.AttentionInterface.register("observed", attend)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="observed")
    module = model.model.layers[0].self_attn
    inputs = {}
    for own_name, weight in module.named_parameters():
        weight.data += torch.randn_like(weight) * (0.3 if "norm" in own_name else 0.05)
        if "norm" in own_name:
            inputs[f"{own_name[0]}_weight"] = weight
    for role in "qk":
        projection = getattr(module, f"{role}_proj")
        projection.register_forward_hook(lambda _, __, x, role=role: inputs.update({role: x}))
    model(torch.randint(1, 16, (2, TOKENS)))
    gradients = torch.autograd.grad(loss_of(seen["scores"]), list(inputs.values()))
    layer = ropekit.load(json.loads(config.to_json_string(use_diff=False))).layers[0]
    return Observed(layer, inputs, seen["scores"].detach(), gradients)


def step(layer, inputs, **options):
    q, k = (inputs[role].reshape(2, TOKENS, -1, 32) for role in "qk")
    weights = {name: x for name, x in inputs.items() if "weight" in name}
    q, k = layer.step(q, k, 0, "bthd", **weights, **options)
    return q.swapaxes(1, 2), k.swapaxes(1, 2)


def assert_near(found, expected):
    """transformers' own float32 sums and angles explain about 1e-6 of the largest value."""
    assert_close(found, expected.numpy(), 5e-6 * float(expected.abs().max()))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("inplace", [False, True])
def test_scores(way, name, inplace):
    seen = observe(name)
    inputs = {own: way.array(x.detach().numpy()) for own, x in seen.inputs.items()}
    q, k = map(way.values, step(seen.layer, inputs, inplace=inplace))
    assert_near(scores_of(q, k, seen.layer.softmax_scale), seen.scores)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("how", ["autograd", "inplace", "functorch", "compiled"])
def test_torch_gradients(name, how):
    seen = observe(name)

    def loss(*values):
        inputs = {own: x.clone() for own, x in zip(seen.inputs, values, strict=True)}
        return scores_of(*step(seen.layer, inputs, inplace=how == "inplace"), scale)

    scale = seen.layer.softmax_scale
    values = [x.detach().requires_grad_() for x in seen.inputs.values()]
    if how == "functorch":
        found = torch.func.grad(lambda given: loss_of(loss(*given)))(values)
    else:
        torch.compiler.reset()
        run = (
            torch.compile(loss, fullgraph=True, backend="aot_eager") if how == "compiled" else loss
        )
        found = torch.autograd.grad(loss_of(run(*values)), values)
    for gradient, expected in zip(found, seen.gradients, strict=True):
        assert_near(gradient.detach().numpy(), expected)


@pytest.mark.parametrize("name", MODELS)
def test_mlx_gradients(name):
    seen = observe(name)

    def loss(inputs):
        scores = scores_of(*step(seen.layer, inputs), seen.layer.softmax_scale)
        return (scores * mx.array(heads(*scores.shape, seed=3))).sum()

    found = mx.grad(loss)({own: mx.array(x.detach().numpy()) for own, x in seen.inputs.items()})
    for own, expected in zip(seen.inputs, seen.gradients, strict=True):
        assert_near(np.array(found[own]), expected)


Q, K, WEIGHT = heads(1, 4, 3, 32), heads(1, 2, 3, 32), heads(32)


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (QWEN3, {"q_weight": None}, "q_weight is missing"),
        (QWEN3, {"k_weight": WEIGHT[:31]}, r"k_weight has the shape \[31\]"),
        (QWEN3, {"k_weight": WEIGHT.tolist()}, "k_weight is a list"),
        (QWEN3, {"k": None}, "k_weight is given, but k is None"),
        (QWEN3, {"k": Q}, "k has 4 heads; the layer has 2"),
        (LLAMA, {}, "q_weight is given"),
        (LLAMA | {"model_type": "olmo2"}, {"q": Q[:, :2]}, "one mean over all"),
        (LLAMA | {"model_type": "olmo", "clip_qkv": 8.0}, {}, "clip_qkv"),
        (LLAMA | {"model_type": "cohere", "use_qk_norm": True}, {}, "LayerNorm"),
        (LLAMA | {"model_type": "doge"}, {}, "doge"),
    ],
)
def test_what_a_step_refuses(way, config, changes, message):
    given = {"q": Q, "k": K, "q_weight": WEIGHT, "k_weight": WEIGHT} | changes
    own = {name: way.array(x) if type(x) is np.ndarray else x for name, x in given.items()}
    with pytest.raises(ropekit.Error, match=message):
        ropekit.load(config).layers[0].step(positions=0, **own)


def test_a_norm_needs_exact_numerics(way):
    layer = ropekit.load(QWEN3, numerics="transformers").layers[0]
    with pytest.raises(ropekit.Error, match="numerics"):
        layer.step(way.array(Q), None, 0, q_weight=way.array(WEIGHT))
