"""`audit` on models of mlx-lm and mlx-vlm: right ones, their own faults, and planted faults."""

import contextlib
import importlib
import types

import mlx.core as mx
import mlx.nn as nn
import mlx_lm
import pytest
from mlx.utils import tree_map
from tiny_mlx import (
    DYNAMIC,
    FAULTS,
    HALF,
    LATENT_YARN,
    LLAMA3,
    PLAIN,
    TINY,
    TYPES,
    YARN,
    build,
    distance,
    logits,
    module_of,
    state_of,
    tiny,
    tiny_config,
)

import ropekit


def found(report):
    return [(fault.kind, fault.layer) for fault in report.faults]


def kinds(report):
    return {fault.kind for fault in report.faults}


def audited(model, source):
    def state():
        classes = {type(module) for module in model.modules()}
        return state_of(model), mx.softmax, [dict(vars(kind)) for kind in classes]

    before = state()
    report = ropekit.audit(model, source)
    assert state() == before
    return report


# ---- Right models ----

RIGHT = [
    ("llama", {"rope_scaling": LLAMA3}),
    ("llama", DYNAMIC | {"max_position_embeddings": 64}),
    ("qwen3", {"rope_scaling": YARN}),
    ("deepseek_v3", {"rope_scaling": LATENT_YARN}),
    *[(name, {}) for name in ["deepseek_v32", "falcon_h1", "gemma2", "gemma3n", "hunyuan"]],
    *[(name, {}) for name in ["iquestloopcoder", "llama4", "minimax_m3_vl", "muse_glimmer"]],
    *[(name, {}) for name in ["nanochat", "qwen3_5", "smollm3"]],
]


@pytest.mark.parametrize(("name", "keys"), RIGHT)
def test_a_right_model_passes_with_any_weights(name, keys):
    model, config = tiny(name, **keys)
    audited(model.train(), config).raise_if_not_ok()
    model.set_dtype(mx.bfloat16)
    audited(model, config).raise_if_not_ok()
    model.update(tree_map(mx.zeros_like, model.parameters()))
    audited(model, config).raise_if_not_ok()


def test_a_real_quantised_model_passes():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, _ = mlx_lm.load(name)
    nn.quantize(model)
    audited(model, name).raise_if_not_ok()


def test_the_parsed_keys_are_no_source():
    with pytest.raises(ropekit.Error, match=r"give the checkpoint, as in audit\(model, path\)"):
        ropekit.audit(tiny("llama")[0])


def test_compiled_code_is_seen_and_keeps_no_trace():
    model, config = tiny("llama")
    tokens, attention = mx.array([[5, 6, 7] * 3 + [8, 9]]), model.layers[1].self_attn
    stock, rope, traces = model(tokens), attention.pop("rope"), []
    compiled = mx.compile(lambda x, offset: traces.append(x) or rope(x, offset))
    attention.rope = lambda x, offset=0: compiled(x, offset)
    assert audited(model, config).ok
    traces.clear()
    assert all(mx.allclose(model(tokens), stock, atol=1e-5) for _ in range(2))
    assert len(traces) == 1


# ---- The faults of mlx-lm ----

KINDS = {
    "rope_parameters": {"theta", "scaling"},
    "rope_parameters_and_softmax_scale": {"theta", "scaling", "softmax_scale"},
    "rope_parameters_and_indexer": {"theta", "scaling", "softmax_scale"},
    "glm_whole_head": {"window"},
    "attention_factor": {"gain"},
    "theta": {"theta"},
}


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named_and_patch_mends_it(case, dtype):
    name, keys = FAULTS[case]
    config = {key: value for key, value in tiny_config(name, **keys).items() if value is not None}
    model = build(name, config)
    model.set_dtype(dtype)
    report = audited(model, config)
    assert kinds(report) == KINDS.get(case, {"scaling"}), report
    assert not report.unobserved
    with ropekit.patch(model, config):
        audited(model, config).raise_if_not_ok()


def test_youtu_leaves_yarn_out_of_its_softmax_scale():
    model, config = tiny("youtu_llm", rope_scaling=LATENT_YARN)
    report = audited(model, config)
    assert kinds(report) == {"softmax_scale"}
    assert "mscale_all_dim" in report.faults[0].cure
    with ropekit.patch(model, config):
        assert audited(model, config).ok


# ---- Planted faults ----


class Changed(nn.Module):
    def __init__(self, rope, change):
        super().__init__()
        self.inner, self.change = rope, change

    def __call__(self, x, offset=0):
        return self.change(self.inner, x, offset)


PLANTED = {
    "pairing": ("pairing", lambda _, x, at: nn.RoPE(32, traditional=True, base=5000)(x, at)),
    "window": ("window", lambda _, x, at: nn.RoPE(16, base=5000)(x, at)),
    "twice": ("twice", lambda rope, x, at: rope(rope(x, at), at)),
    "skipped": ("unrotated", lambda _, x, at: x),
    "gain": ("gain", lambda rope, x, at: rope(x * 1.1, at)),
    "no offset": ("position_offset", lambda rope, x, at: rope(x)),
    "one offset": ("position_offset", lambda rope, x, at: rope(x, mx.array(at).max())),
    "decode": ("position_offset", lambda rope, x, at: rope(x, at * (x.shape[2] > 1))),
    "clamped": ("position_offset", lambda rope, x, at: rope(x, mx.minimum(at, 2000))),
}


@pytest.mark.parametrize(("kind", "change"), PLANTED.values(), ids=PLANTED)
def test_a_planted_fault_is_named_with_its_layer(kind, change):
    model, config = tiny("llama")
    attention = model.layers[2].self_attn
    attention.rope = Changed(attention.rope, change)
    assert found(audited(model, config)) == [(kind, 2)]


def attending_by(model, rotated):
    """Layer 1 of a tiny Llama gets the Q and K that rotated(rope, q, k, offset) gives."""

    class Attention(type(model.layers[1].self_attn)):
        def __call__(self, x, mask=None, cache=None):
            projected = self.q_proj(x), self.k_proj(x)
            q, k = (y.reshape(*x.shape[:2], 2, 32).swapaxes(1, 2) for y in projected)
            q, k = rotated(self.rope, q, k, 0 if cache is None else cache.offset)
            k, v = (k, k) if cache is None else cache.update_and_fetch(k, k)
            heads = mx.fast.scaled_dot_product_attention(q, k, v, scale=self.scale, mask=mask)
            return heads.swapaxes(1, 2).reshape(x.shape)

    model.layers[1].self_attn = Attention(model.args)


def jointly(rope, q, k, at):
    return mx.split(rope(mx.concatenate([q, k], 1), at), 2, 1)


def decoded_query_dropped(rope, q, k, at):
    rotated = rope(q, at), rope(k, at)
    return rotated if q.shape[2] > 1 else (q, rotated[1])


EVEN_ODD = mx.array([*range(0, 32, 2), *range(1, 32, 2)])
CALLERS = {
    "right": (lambda rope, q, k, at: (rope(q, at), rope(k, at)), []),
    "one call": (jointly, []),
    "only q": (lambda rope, q, k, at: (rope(q, at), k), ["unrotated"]),
    "results dropped": (lambda rope, q, k, at: (rope(q, at), rope(k, at), q, k)[2:], ["unrotated"]),
    "k twice": (lambda rope, q, k, at: (rope(q, at), rope(rope(k, at), at)), ["twice"]),
    "no offset": (lambda rope, q, k, at: (rope(q), rope(k)), ["position_offset"]),
    "scaled early": (lambda rope, q, k, at: (rope(q * 2, at) / 2, rope(k, at)), []),
    "q scaled early": (lambda rope, q, k, at: (rope(q * 2, at), rope(k, at)), ["softmax_scale"]),
    "k dropped": (lambda rope, q, k, at: (rope(q, at), rope(k, at), k)[::2], ["unrotated"]),
    "decoded q dropped": (decoded_query_dropped, ["unrotated"]),
    "q reordered": (lambda rope, q, k, at: (rope(q, at)[..., ::-1], rope(k, at)), ["pairing"]),
    "both reordered": (lambda rope, *x: [rope(y, x[2])[..., ::-1] for y in x[:2]], []),
    "split early": (lambda rope, *x: [rope(y[..., EVEN_ODD], x[2]) for y in x[:2]], ["pairing"]),
    "wrapped": (lambda rope, *x: [rope(y, x[2] % 1024) for y in x[:2]], ["position_offset"]),
    "q scaled": (lambda rope, q, k, at: (2 * rope(q, at), rope(k, at)), ["softmax_scale"]),
}


@pytest.mark.parametrize(("rotated", "expected"), CALLERS.values(), ids=CALLERS)
def test_what_the_caller_does_with_a_right_rotation_counts(rotated, expected):
    model, config = tiny("llama")
    attending_by(model, rotated)
    report = audited(model, config)
    assert found(report) == [(kind, 1) for kind in expected]
    assert not report.unobserved


def test_a_second_rotation_of_a_copy_does_not_pass():
    model, config = tiny("llama")
    attending_by(model, lambda rope, q, k, at: (rope(q, at), rope(rope(k, at) * 1, at)))
    assert "in layer 1, " in audited(model, config).unobserved[0]


def test_a_layer_with_the_rotation_of_another():
    model, config = tiny("gemma3_text")
    model.layers[2].self_attn.rope = model.layers[1].self_attn.rope
    assert found(audited(model, config)) == [("layer", 2)]


def test_a_slice_of_the_wrong_width_and_a_wrong_indexer():
    model, config = tiny("deepseek_v32")
    model.layers[3].self_attn.indexer.rope = nn.RoPE(16, traditional=False, base=300)
    report = audited(model, config)
    assert found(report) == [("theta", 3)]
    assert report.faults[0].message.startswith("in the indexer, theta is 300")
    model, config = tiny("deepseek_v3")
    assert "window" in kinds(audited(model, config | {"qk_rope_head_dim": 32}))


def test_latent_attention_splits_and_scales_each_part(monkeypatch):
    model, config = tiny("deepseek_v3")
    module, split = module_of("deepseek_v3"), mx.split
    with monkeypatch.context() as patch:
        patch.setattr(mx, "split", lambda x, at, axis: split(x, [x.shape[-1] - at[0]], axis)[::-1])
        assert kinds(audited(model, config)) == {"window"}
    attend = module.scaled_dot_product_attention
    monkeypatch.setattr(
        module,
        "scaled_dot_product_attention",
        lambda *x, scale, **rest: attend(*x, scale=32**-0.5, **rest),
    )
    assert kinds(audited(model, config)) == {"softmax_scale"}


# ---- mlx-vlm ----

SECTIONS = {"rope_scaling": {"type": "default", "mrope_section": [6, 5, 5]}}
VLM = {
    "qwen2_5_vl": SECTIONS,
    "qwen3_vl": SECTIONS,
    "qwen3_5": {"rope_parameters": PLAIN | HALF | {"mrope_section": [4, 2, 2]}},
    "gemma3": {"sliding_window_pattern": 2},
}


@pytest.mark.parametrize("name", VLM)
def test_a_text_model_of_mlx_vlm(name):
    module = importlib.import_module(f"mlx_vlm.models.{name}")
    keys = {key: TINY[key] for key in TINY if key in module.TextConfig.__annotations__}
    config = keys | VLM[name] | {"model_type": f"{name}_text"}
    wrapper = [types.SimpleNamespace()] * (name != "gemma3")
    model = module.LanguageModel(module.TextConfig.from_dict(config), *wrapper)
    report = audited(model, config)
    report.raise_if_not_ok()
    assert not report.notes
    assert "in mlx-vlm" in report.subject
    assert kinds(audited(model, ropekit.load(config, theta=77))) == {"theta"}
    if name == "qwen2_5_vl":
        other = {"rope_scaling": {"type": "mrope", "mrope_section": [4, 6, 6]}}
        assert kinds(audited(model, config | other)) == {"axes"}


def test_mllama_in_mlx_vlm_has_one_offset_for_a_batch():
    module = importlib.import_module("mlx_vlm.models.mllama")
    keys = {key: TINY[key] for key in TINY if key in module.TextConfig.__annotations__}
    config = keys | {"model_type": "mllama_text_model", "cross_attention_layers": [3]}
    report = audited(module.LanguageModel(module.TextConfig.from_dict(config)), config)
    assert found(report) == [("position_offset", layer) for layer in range(3)]
    assert "one offset" in report.faults[0].message


# ---- Every type ----


def resaved(name):
    """As transformers 5 saves it, with the theta and the scheme in `rope_parameters`."""
    config = tiny_config(name)
    text = config.get("text_config", config)
    if "rope_parameters" not in text and "rope_theta" in text:
        scheme = text.pop("rope_scaling", None) or {"rope_type": "default"}
        text["rope_parameters"] = scheme | {"rope_theta": text.pop("rope_theta")}
    return config


CONFIGS = {
    "plain": tiny_config,
    "resaved": resaved,
    "yarn": lambda name: tiny_config(name, rope_scaling=LATENT_YARN | {"mscale": 2.0}),
}
# The first Qwen's dynamic NTK begins past the positions whose logits are compared.
WRONG_ONLY_LATER = ["qwen"]
NOT_OBSERVED = ["deepseek_v41"]


@pytest.mark.sweep
@pytest.mark.parametrize("form", CONFIGS)
@pytest.mark.parametrize("name", TYPES)
def test_just_the_wrong_types_are_blamed(name, form, record_property):
    """A model is wrong if patch changes its logits. test_patch_mlx.py holds patch to account."""
    config = CONFIGS[form](name)
    try:
        model, source = build(name, config), ropekit.load(config)
    except (AttributeError, KeyError, TypeError, ValueError) as refusal:
        pytest.xfail(f"its config is refused: {refusal}")
    report, stock = audited(model, source), logits(model)
    record_property("kinds", " ".join(sorted(kinds(report))))
    assert bool(report.unobserved) == (name in NOT_OBSERVED), report
    if any(layer.rotary_dim for layer in source.layers):
        assert audited(model, ropekit.load(config, theta=77)).faults
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(ropekit.patch(model, source))
        except ropekit.Error:
            assert form != "plain" or not report.faults, report
            return
        is_wrong = not distance(logits(model), stock) < 1e-4 or name in WRONG_ONLY_LATER
        assert bool(report.faults) == is_wrong, report
        audited(model, source).raise_if_not_ok()
