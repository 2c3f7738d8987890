"""`audit` on models of transformers: right ones, those with its own faults, and planted faults."""

import json
import sys

import pytest
import torch
import transformers
from tiny_transformers import build, state_of, tiny, tiny_config
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.models.llama import modeling_llama

import ropekit

PLAIN = {"rope_type": "default", "rope_theta": 5e5}
YARN = PLAIN | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
FACTORS = {"short_factor": [1.5] * 16, "long_factor": [6.0] * 16}
LONGROPE = {"rope_parameters": PLAIN | {"rope_type": "longrope"} | FACTORS}
LONGROPE |= {"original_max_position_embeddings": 64, "max_position_embeddings": 1024}
DYNAMIC = {"rope_parameters": PLAIN | {"rope_type": "dynamic", "factor": 4.0}}
LATENT = {"rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}}
LATENT |= {"max_position_embeddings": 2048}
# Each has its own way of rotating, of attending, or of choosing its plans.
RIGHT = [
    ("llama", {"rope_parameters": YARN}),
    ("llama", {"rope_parameters": LLAMA3}),
    ("llama", DYNAMIC | {"max_position_embeddings": 64}),
    ("llama", DYNAMIC | {"max_position_embeddings": 4}),
    ("llama", {"num_attention_heads": 11, "num_key_value_heads": 11, "hidden_size": 88}),
    ("phi3", LONGROPE),
    ("deepseek_v3", LATENT),
    ("deepseek_v32", {}),
    ("hrm_text", {"H_cycles": 1, "L_cycles": 1}),
    ("falcon_h1", {"key_multiplier": 0.25}),
    ("gemma2", {"attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 144}),
    ("gemma4_text", {"num_kv_shared_layers": 2, "layer_types": ["full_attention"] * 4}),
    *[(name, {}) for name in ["diffllama", "gemma3_text", "gpt_oss", "gptj"]],
    *[(name, {}) for name in ["lfm2_moe", "llama4_text", "phi", "smollm3"]],
]


def found(report):
    return [(fault.kind, fault.layer) for fault in report.faults]


def in_all(*kinds):
    return [(kind, layer) for layer in range(4) for kind in kinds]


def audited(model, source=None):
    before = state_of(model)
    report = ropekit.audit(model, source)
    assert state_of(model) == before
    return report


def vision_model(model_type):
    text = tiny_config(f"{model_type}_text", head_dim=32).to_dict()
    text["rope_parameters"] = PLAIN | {"mrope_section": [6, 5, 5]}
    config = tiny_config(model_type, text_config=text)
    return build(config, transformers.AutoModelForImageTextToText)


# ---- Right models ----


@pytest.mark.parametrize(("model_type", "keys"), RIGHT)
def test_a_right_model_passes(model_type, keys):
    audited(tiny(model_type, **keys)).raise_if_not_ok()


@pytest.mark.parametrize("model_type", ["llama", "gemma2", "deepseek_v3", "smollm3"])
@pytest.mark.parametrize(("dtype", "attention"), [("bfloat16", "eager"), ("float16", None)])
def test_a_right_model_passes_in_16_bits_with_zeros_for_weights(model_type, dtype, attention):
    model = build(tiny_config(model_type), dtype=dtype, attn_implementation=attention).train()
    audited(model).raise_if_not_ok()
    for weight in model.parameters():
        weight.detach().zero_()
    audited(model).raise_if_not_ok()


def test_another_attention_kernel_is_kept():
    model = build(tiny_config("llama"), attn_implementation="flex_attention")
    report = audited(model)
    assert report.ok
    assert report.notes == ("eager attention ran in place of flex_attention",)
    assert model.config._attn_implementation == "flex_attention"


def test_a_shrunk_model_is_not_held_against_the_file_that_it_came_from(tmp_path):
    tiny_config("llama").save_pretrained(tmp_path)
    config = transformers.AutoConfig.from_pretrained(tmp_path, num_hidden_layers=2)
    assert repr(audited(build(config))).endswith("against the config that it holds")


def test_a_real_model_passes_and_shows_its_progress(monkeypatch, capsys):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    monkeypatch.setattr("ropekit._audit.QUIET_SECONDS", 0)
    report = ropekit.audit(model)
    assert repr(report) == f"ok: 30 layers of llama in transformers, against the config of {name}"
    assert "layer 30 of 30" in capsys.readouterr().err


@pytest.mark.parametrize("model_type", ["qwen2_5_vl", "qwen3_vl"])
def test_the_axes_of_a_vision_model_are_judged(model_type):
    model = vision_model(model_type)
    report = audited(model)
    assert report.ok
    assert "vision tower is not audited" in report.notes[0]

    def swap_height_and_width(_, args):
        return args[0], args[1].expand(3, -1, -1)[[0, 2, 1]]

    model.model.language_model.rotary_emb.register_forward_pre_hook(swap_height_and_width)
    assert found(audited(model)) == in_all("axes")


def test_the_gain_may_stand_in_the_softmax_scale():
    model = tiny("llama", rope_parameters=YARN)
    gain, model.model.rotary_emb.attention_scaling = model.model.rotary_emb.attention_scaling, 1
    assert found(audited(model)) == in_all("gain")
    for layer in model.model.layers:
        layer.self_attn.scaling *= gain**2
    assert audited(model).ok


# ---- The faults of transformers ----


def test_a_cast_rounds_the_frequencies_and_patch_mends_that():
    model = tiny("llama").to(torch.bfloat16)
    assert found(audited(model)) == in_all("precision")
    with ropekit.patch(model):
        assert audited(model).ok


def test_phimoe_never_takes_the_long_factors():
    scales = {"short_mscale": 1.2, "long_mscale": 1.2, "original_max_position_embeddings": 64}
    keys = {
        "rope_parameters": LONGROPE["rope_parameters"] | scales,
        "max_position_embeddings": 1024,
    }
    report = audited(tiny("phimoe", **keys))
    assert found(report) == in_all("scaling")
    assert "short sequence" in report.faults[0].message


@pytest.mark.parametrize("model_type", ["gptj", "codegen"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_frequencies_that_are_computed_in_16_bits(model_type, dtype):
    assert found(audited(build(tiny_config(model_type), dtype=dtype))) == in_all("precision")


@torch.no_grad()
def test_bamba_decodes_at_position_0_unless_it_is_given_positions():
    model, ids = tiny("bamba"), torch.arange(3, 12)[None]

    def error(**positions):
        cache = model(ids[:, :-1], use_cache=True).cache
        decoded = model(ids[:, -1:], cache=cache, **positions).logits[0, 0]
        return (decoded - model(ids).logits[0, -1]).abs().max()

    assert error() > 100 * error(position_ids=torch.tensor([[8]]))
    assert found(audited(model)) == [("position_offset", 1), ("position_offset", 3)]


# ---- Planted faults ----


def test_the_file_counts_and_not_the_parsed_config(tmp_path):
    tiny("llama", rope_parameters=LLAMA3).save_pretrained(tmp_path)
    assert audited(transformers.AutoModelForCausalLM.from_pretrained(tmp_path)).ok
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, rope_parameters=PLAIN)
    assert found(audited(model)) == in_all("scaling")
    assert audited(model, model.config).ok
    config = json.loads((tmp_path / "config.json").read_text())
    assert found(audited(model, config | {"rope_parameters": PLAIN | {"rope_theta": 1e4}})) == (
        in_all("theta")
    )


def with_positions(change):
    def plant(model):
        forward = model.model.rotary_emb.forward
        model.model.rotary_emb.forward = lambda x, position_ids: forward(x, change(position_ids))

    return plant


def scale_of_layer_2(model):
    model.model.layers[2].self_attn.scaling *= 1.01


def counted_on(ids):
    return ids[:, :1] + torch.arange(ids.shape[1])


def second_turn_from_0(model):
    def restart(_, args, kwargs):
        cache, ids = kwargs.get("cache"), kwargs["input_ids"]
        if cache is not None and ids.shape[1] > 1:
            kwargs["position_ids"] = torch.arange(ids.shape[1])[None]

    model.model.register_forward_pre_hook(restart, with_kwargs=True)


PLANTED = {
    "second turn": (second_turn_from_0, in_all("position_offset")),
    "from one": (with_positions(lambda ids: ids + 1), in_all("position_offset")),
    "one row": (with_positions(lambda ids: ids[:1]), in_all("position_offset")),
    "decode": (with_positions(lambda ids: ids * (ids.shape[1] > 1)), in_all("position_offset")),
    "counted": (with_positions(counted_on), in_all("position_offset")),
    "16 bits": (with_positions(lambda ids: ids.bfloat16()), in_all("precision")),
    "scale": (scale_of_layer_2, [("softmax_scale", 2)]),
}


@pytest.mark.parametrize(("plant", "expected"), PLANTED.values(), ids=PLANTED)
def test_a_planted_fault_is_named(plant, expected):
    model = tiny("llama")
    plant(model)
    assert found(audited(model)) == expected


STOCK = modeling_llama.apply_rotary_pos_emb
WRONG_FUNCTIONS = {
    "twice": lambda q, k, *angles: STOCK(*STOCK(q, k, *angles), *angles),
    "direction": lambda q, k, cos, sin: STOCK(q, k, cos, -sin),
    "unrotated": lambda q, k, *angles: (STOCK(q, k, *angles)[0], k),
    "unknown": lambda q, k, cos, sin: STOCK(q, k, cos * torch.nan, sin),
}


@pytest.mark.parametrize("kind", WRONG_FUNCTIONS)
def test_a_wrong_function_is_named(kind, monkeypatch):
    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", WRONG_FUNCTIONS[kind])
    report = audited(tiny("llama"))
    assert set(found(report)) == set(in_all(kind))
    assert kind != "unrotated" or report.faults[0].tensors == ("k",)


def test_a_k_that_is_wrong_in_one_layer_alone_is_named(monkeypatch):
    model, running = tiny("llama"), []
    for layer in model.model.layers:
        layer.self_attn.register_forward_pre_hook(lambda own, _: running.append(own.layer_idx))

    def rotate(q, k, cos, sin):
        return STOCK(q, k, cos, sin)[0], STOCK(q, k, cos, -sin if running[-1] == 2 else sin)[1]

    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", rotate)
    faults = ropekit.audit(model).faults
    assert [(f.kind, f.layer, f.tensors) for f in faults] == [("direction", 2, ("k",))]


def test_a_softmax_scale_of_nan_does_not_pass():
    model = tiny("smollm3")  # Its last layer does not rotate, so only the stated scale is judged.
    model.model.layers[3].self_attn.scaling = torch.nan
    assert found(audited(model)) == [("softmax_scale", 3)]


def test_scores_of_nan_are_neither_passed_nor_blamed_on_the_rotation():
    model = tiny("llama")
    model.model.layers[3].self_attn.scaling = torch.nan
    report = audited(model)
    assert not report.ok
    assert not report.faults
    assert report.unobserved == ("in layer 3, whether Q and K reach the softmax",)


def test_a_registered_attention_function_is_what_is_judged(monkeypatch):
    def without_the_scale(module, q, k, v, *_, **__):
        heads = torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
        return heads.transpose(1, 2), None

    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "own", without_the_scale)
    config = tiny_config("granite", attention_multiplier=0.01)
    assert found(audited(build(config, attn_implementation="own"))) == in_all("softmax_scale")


def test_layers_that_must_and_must_not_rotate():
    model = tiny("smollm3")
    model.model.layers[1].self_attn.use_rope = False
    model.model.layers[3].self_attn.use_rope = True
    report = audited(model)
    assert found(report) == [("unrotated", 1), ("layer", 3)]
    assert report.faults[1].message.startswith("it must not rotate")


def test_the_report_has_a_row_for_each_fault_with_its_cure():
    model = tiny("llama", rope_parameters=PLAIN)
    scale_of_layer_2(model)
    report = audited(model, ropekit.load(model.config, theta=1e4))
    assert not report
    assert [line.split()[:2] for line in repr(report).splitlines()[1:]] == [
        ["fault", "layers"],
        ["theta", "0-3"],
        ["try:", "read"],
        ["softmax_scale", "2"],
        ["try:", "apply"],
    ]
    assert report._repr_html_().count("<svg") == 1
    with pytest.raises(AssertionError, match="theta is 500000; the model says 10000"):
        report.raise_if_not_ok()


# ---- What cannot be seen ----


def test_a_rotation_by_unseen_code_is_neither_passed_nor_blamed():
    model = tiny("llama", rope_parameters=PLAIN)
    attention = model.model.layers[1].self_attn

    def forward(hidden_states, position_embeddings, **_):
        q = attention.q_proj(hidden_states).unflatten(-1, (4, 32)).transpose(1, 2)
        q, k = STOCK(q, q, *position_embeddings)
        heads = torch.nn.functional.scaled_dot_product_attention(q, k, q)
        return heads.transpose(1, 2).flatten(2), None

    attention.forward = forward
    report = audited(model)
    assert not report.ok
    assert not report.faults
    assert report.unobserved == ("in layer 1, code that makes the scores depend on positions",)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_the_model_stays_as_it_was_after_an_error(error):
    model = tiny("llama", **DYNAMIC, max_position_embeddings=64).train()

    def fail_once_the_plan_has_grown(*_):
        if model.model.rotary_emb.max_seq_len_cached > 64:
            raise error("no luck")

    model.model.layers[2].register_forward_pre_hook(fail_once_the_plan_has_grown)
    before = state_of(model)
    if error is KeyboardInterrupt:
        with pytest.raises(error):
            ropekit.audit(model)
    else:
        report = ropekit.audit(model)
        assert not report.ok
        assert "from position 65" in report.unobserved[0]
        assert "RuntimeError: no luck" in report.unobserved[0]
    assert state_of(model) == before
    assert sys.modules[type(model).__module__].apply_rotary_pos_emb is STOCK


def test_bad_input_is_refused():
    with pytest.raises(ropekit.Error, match="is a dict; .* there is ropekit.check"):
        ropekit.audit({})
    with pytest.raises(ropekit.Error, match=r"is not known.*ropekit.load\(source, like=...\)"):
        ropekit.audit(tiny("llama"), tiny_config("llama").to_dict() | {"model_type": "novel"})
    with pytest.raises(ropekit.Error, match="holds 0 models"):
        ropekit.audit(torch.nn.Linear(2, 2))
    with pytest.raises(ropekit.Error, match="has 4 layers, but .* has 6"):
        ropekit.audit(tiny("llama"), tiny_config("llama", num_hidden_layers=6))


# ---- Every type ----

WRONG = {"bamba": "position_offset"}
NOT_OBSERVED = {
    **dict.fromkeys(
        ["deepseek_v4", "qwen4", "qwen4_text", "qwen4_moe", "qwen4_moe_text"], "pooled"
    ),
    "kolibri1_1": "depend on positions",  # It rounds its cached keys to 4 bits.
    "beam": "depend on positions",  # It scales Q by a power of its position.
}
# What a tiny model needs in order to decode.
DECODING = {
    "dory": {"n_input_layers": 2, "n_output_layers": 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kimi_linear": {"layer_types": ["linear_attention", "full_attention"] * 2},
}


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_type", sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES))
def test_no_right_type_is_blamed(model_type):
    try:
        model = tiny(model_type, **DECODING.get(model_type, {}))
        model(input_ids=torch.ones(1, 3, dtype=torch.long), use_cache=False)
    except Exception as failure:
        pytest.skip(f"it cannot be run tiny: {failure!r:.80}")
    try:
        source = ropekit.load(model.config)
    except ropekit.Error as refusal:
        pytest.xfail(f"its config is refused: {refusal}")
    report = audited(model)
    assert {fault.kind for fault in report.faults} == {WRONG.get(model_type)} - {None}, report
    assert bool(report.unobserved) == (model_type in NOT_OBSERVED), report
    assert NOT_OBSERVED.get(model_type, "") in " ".join(report.unobserved), report
    if any(layer.rotary_dim for layer in source.layers):
        assert audited(model, ropekit.load(model.config, theta=77.0)).faults
