"""`patch` on models of transformers, against the same models unpatched."""

import contextlib
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from tiny_transformers import VOCABULARY, build, state_of, tiny, tiny_config
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import ropekit

IDS = torch.randint(3, VOCABULARY, (2, 12), generator=torch.Generator().manual_seed(0))
POSITIONS = torch.stack([torch.arange(20, 32), torch.arange(5, 17)])
LEFT_PADDING = (torch.arange(12) >= torch.tensor([[0], [5]])).long()
# The stock model's angles are float32, and its softmax may be sharp.
TOLERANCE = 1e-4


def default(theta, **keys):
    return {"rope_type": "default", "rope_theta": theta} | keys


YARN = default(1e4, rope_type="yarn", factor=8.0, original_max_position_embeddings=16)
LATENT_YARN = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}
DYNAMIC = {
    "rope_parameters": default(1e4, rope_type="dynamic", factor=4.0),
    "max_position_embeddings": 8,
}
LONGROPE = {
    "rope_parameters": default(
        1e4, rope_type="longrope", short_factor=[1.5] * 16, long_factor=[6.0] * 16
    ),
    "original_max_position_embeddings": 16,
    "max_position_embeddings": 128,
}
# Each has its own way of calling the rotation, or of choosing the layers.
KINDS = {
    "llama": {"rope_parameters": YARN, "max_position_embeddings": 128},
    "gemma3_text": {},
    "gemma4_text": {},
    "smollm3": {},
    "lfm2_moe": {},
    "phi": {},
    "glm4": {},
    "gptj": {},
    "llama4_text": {},
    "deepseek_v3": {"rope_parameters": LATENT_YARN, "max_position_embeddings": 128},
    "deepseek_v32": {},
    "moshi": {},
}


def error(actual, expected):
    return float((actual.float() - expected.float()).norm() / expected.float().norm())


@torch.no_grad()
def output(model, positions=POSITIONS, **arguments):
    return model(input_ids=IDS, position_ids=positions, use_cache=False, **arguments)[0]


def generated_logits(model, **options):
    result = model.generate(
        IDS,
        attention_mask=LEFT_PADDING,
        max_new_tokens=3,
        min_new_tokens=3,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return torch.stack(result.logits)


def gradients(model, ids=IDS):
    model.zero_grad()
    model(input_ids=ids, labels=ids, use_cache=False).loss.backward()
    return {name: x.grad for name, x in model.named_parameters() if x.grad is not None}


def assert_same_gradients(actual, expected):
    assert actual.keys() == expected.keys()
    assert any("q_proj" in name for name in expected)
    for name in expected:
        assert error(actual[name], expected[name]) < TOLERANCE, name


@contextlib.contextmanager
def frequencies_zeroed(model):
    buffers = {x: x.clone() for name, x in model.named_buffers() if "rotary_emb" in name}
    assert buffers
    for buffer in buffers:
        buffer.zero_()
    yield
    for buffer, values in buffers.items():
        buffer.copy_(values)


def assert_refused(model, source, message):
    before = state_of(model)
    with pytest.raises(ropekit.Error, match=message), ropekit.patch(model, source):
        pass
    assert state_of(model) == before


def with_theta(theta, model_type="llama", **keys):
    """Models of one type have the same weights."""
    return tiny(model_type, rope_parameters=default(theta), **keys)


def test_a_real_model_gives_the_same_tokens_and_gradients():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    prompts = ["The capital of France is", "Count on from here: 1, 2, 3, 4,"]
    batch = tokenizer(prompts, padding=True, return_tensors="pt")
    options = {"max_new_tokens": 8, "do_sample": False}
    tokens = model.generate(**batch, **options)
    loss = model(tokens[1:], labels=tokens[1:]).loss.item()
    expected = gradients(model, tokens[1:])
    with frequencies_zeroed(model):
        assert model(tokens[1:], labels=tokens[1:]).loss > loss + 0.1
        with ropekit.patch(model):
            assert torch.equal(model.generate(**batch, **options), tokens)
            assert_same_gradients(gradients(model, tokens[1:]), expected)


@pytest.mark.parametrize("model_type", KINDS)
def test_a_tiny_model_is_right_without_its_own_frequencies(model_type):
    model = tiny(model_type, **KINDS[model_type])
    expected, expected_steps = output(model), generated_logits(model)
    with frequencies_zeroed(model):
        assert error(output(model), expected) > 100 * TOLERANCE
        before = state_of(model)
        with ropekit.patch(model) as patched:
            assert patched is model
            assert error(output(model), expected) < TOLERANCE
            assert error(generated_logits(model), expected_steps) < TOLERANCE
        assert state_of(model) == before


def test_the_source_decides():
    model, other = with_theta(1e4), with_theta(50.0)
    assert error(output(model), output(other)) > 0.1
    with ropekit.patch(model, other.config):
        assert error(output(model), output(other)) < TOLERANCE


@pytest.mark.parametrize("model_type, keys", [("llama", DYNAMIC), ("phi3", LONGROPE)])
def test_the_plan_follows_the_length(model_type, keys):
    short, long = torch.arange(12)[None], POSITIONS
    expected = [output(tiny(model_type, **keys), positions) for positions in (long, short)]
    model = tiny(model_type, **keys)
    output(model, long)  # The stock embedding now holds the state of a long sequence.
    before = state_of(model)
    with ropekit.patch(model):
        assert error(output(model, long), expected[0]) < TOLERANCE
        assert error(output(model, short), expected[1]) < TOLERANCE
    assert state_of(model) == before


@pytest.mark.parametrize("model_type", ["qwen2_vl", "qwen2_5_vl", "qwen3_vl"])
def test_a_vision_model_is_patched_by_its_language_model(model_type):
    text = tiny_config(f"{model_type}_text", head_dim=32).to_dict()
    text["rope_parameters"] = default(1e4, mrope_section=[6, 5, 5])
    model = build(
        tiny_config(model_type, text_config=text), transformers.AutoModelForImageTextToText
    )
    assert_refused(model, None, r"model\.visual.*language model instead: \w+\.model.language_model")

    rows = torch.stack([POSITIONS, POSITIONS % 3, POSITIONS.flip(1) * 2])
    expected, expected_steps = output(model, rows), generated_logits(model)
    assert error(output(model, rows[[0, 2, 1]]), expected) > 100 * TOLERANCE
    language_model = model.model.language_model
    with frequencies_zeroed(language_model), ropekit.patch(language_model):
        assert error(output(model, rows), expected) < TOLERANCE
        assert error(generated_logits(model), expected_steps) < TOLERANCE


@pytest.mark.parametrize("model_type", ["llama", "deepseek_v32"])
def test_a_cache_serves_inside_and_outside_the_block(model_type):
    model = tiny(model_type, index_topk=12)
    with torch.no_grad():
        expected = model(IDS).logits[:, 8:]
        cache = transformers.DynamicCache(config=model.config)
        model(IDS[:, :8], cache=cache)
        with ropekit.patch(model):
            inside = model(IDS[:, 8:10], cache=cache).logits
        outside = model(IDS[:, 10:], cache=cache).logits
    assert error(torch.cat([inside, outside], 1), expected) < TOLERANCE


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_attention_and_a_static_cache(attention):
    model = build(tiny_config("llama"), attn_implementation=attention)
    expected = generated_logits(model)
    with frequencies_zeroed(model), ropekit.patch(model):
        assert error(generated_logits(model, cache_implementation="static"), expected) < TOLERANCE


def test_bfloat16_keeps_exact_frequencies():
    model, far_apart = tiny("llama"), POSITIONS * 1500
    mask = torch.ones_like(IDS)  # Without one, a gap in the positions starts another sequence.
    expected = output(model, far_apart, attention_mask=mask)
    model.to(torch.bfloat16)
    assert error(output(model, far_apart, attention_mask=mask), expected) > 0.1
    with ropekit.patch(model):
        actual = output(model, far_apart, attention_mask=mask)
    assert actual.dtype == torch.bfloat16
    assert error(actual, expected) < 4 * torch.finfo(torch.bfloat16).eps


def test_a_model_that_is_patched_under_autocast_gets_every_gradient():
    model = tiny("llama")
    with torch.autocast("cpu", torch.bfloat16), ropekit.patch(model):
        loss = model(IDS, labels=IDS).loss
    loss.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(reentrant):
    model = tiny("gemma3_text").train()
    expected = gradients(model)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    with frequencies_zeroed(model), ropekit.patch(model):
        assert all(module.training for module in model.modules())
        assert_same_gradients(gradients(model), expected)
        loss = model(input_ids=IDS, labels=IDS, use_cache=False).loss
    with pytest.raises(AttributeError, match="Call backward inside the block"):
        loss.backward()


def test_a_compiled_model_follows_the_block():
    model, *others = (
        with_theta(theta, "deepseek_v3", num_hidden_layers=1) for theta in (1e4, 50.0, 500.0)
    )
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    stock = output(model)
    assert error(output(compiled), stock) < TOLERANCE
    for other in others:
        assert error(output(other), stock) > 100 * TOLERANCE
        with ropekit.patch(compiled, other.config):
            assert error(output(compiled), output(other)) < TOLERANCE
    with ropekit.patch(others[0]):
        assert error(output(compiled), stock) < TOLERANCE


def test_layers_that_are_compiled_one_by_one_keep_their_own_rotation():
    model = tiny("gemma3_text")
    expected = output(model)
    for layer in model.model.layers:
        layer.compile(fullgraph=True, backend="eager")
    with frequencies_zeroed(model), ropekit.patch(model):
        assert error(output(model), expected) < TOLERANCE


def test_a_wrapper_and_a_base_model():
    model = tiny("llama")
    expected = output(model)
    wrapper = torch.nn.ModuleDict({"base_model": torch.nn.ModuleDict({"model": model})})
    for part in (wrapper, model.model):
        with frequencies_zeroed(model), ropekit.patch(part):
            assert error(output(model), expected) < TOLERANCE


def test_a_forward_that_was_already_replaced_comes_back():
    model = tiny("llama")
    model.model.rotary_emb.forward = model.model.rotary_emb.forward
    before = state_of(model)
    with pytest.raises(KeyError), ropekit.patch(model):
        raise KeyError
    assert state_of(model) == before


def test_other_models_keep_their_rotation_and_blocks_end_in_any_order():
    first, second, target = with_theta(1e4), with_theta(1e3), with_theta(50.0)
    stock_first, stock_second, expected = output(first), output(second), output(target)
    before = state_of(first)
    with contextlib.ExitStack() as earlier, contextlib.ExitStack() as later:
        earlier.enter_context(ropekit.patch(first, target.config))
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(output, [first, second] * 3))
        assert all(error(x, expected) < TOLERANCE for x in results[::2])
        assert all(torch.equal(x, stock_second) for x in results[1::2])

        later.enter_context(ropekit.patch(second, target.config))
        earlier.close()
        assert torch.equal(output(first), stock_first)
        assert error(output(second), expected) < TOLERANCE
    assert torch.equal(output(second), stock_second)
    assert state_of(first) == before


def test_patching_twice_is_refused():
    model, other = with_theta(1e4), with_theta(50.0)
    with ropekit.patch(model, other.config):
        assert_refused(model, None, "patched already")
        assert_refused(model.model, None, "patched already")
        assert error(output(model), output(other)) < TOLERANCE


@pytest.mark.parametrize(
    "model_type, source_type, keys, message",
    [
        ("gpt2", None, {}, "has no RoPE"),
        ("roformer", "llama", {}, "has no RoPE that ropekit can take over"),
        ("qwen4_text", None, {}, "cos and sin are no tensors"),
        ("hrm_text", None, {}, "one list of layers"),
        ("llama", "llama", {"num_hidden_layers": 5}, "source has 5 layers, but live_model has 4"),
        ("llama", "llama", {"head_dim": 64}, "dims 0-31 of 32.*dims 0-63 of 64"),
        ("llama", "llama", {"head_dim": 32, "num_attention_heads": 2}, "4 heads; source has 2"),
        ("llama", "phi", {}, "dims 0-31 of 32.*dims 0-15 of 32"),
        ("llama", "cohere", {}, "dim 0 and dim 16 as a pair.*adjacent"),
        ("llama", "smollm3", {}, "layer 3 of source does not"),
        ("smollm3", "llama", {}, "layer 3 of source rotates"),
        ("deepseek_v32", "deepseek_v3", {}, "source has no indexer"),
        ("deepseek_v3", "deepseek_v3", KINDS["deepseek_v3"], "softmax scale"),
    ],
)
def test_what_cannot_be_patched_wholly_is_refused(model_type, source_type, keys, message):
    assert_refused(tiny(model_type), source_type and tiny_config(source_type, **keys), message)


@pytest.mark.parametrize("factor", [1.001, torch.nan])
def test_one_latent_layer_with_another_softmax_scale_is_refused(factor):
    model = tiny("deepseek_v3", **KINDS["deepseek_v3"])
    model.model.layers[2].self_attn.scaling *= factor
    assert_refused(model, None, r"softmax scale of .*layers\.2\.self_attn has")


def test_a_layer_that_rotates_by_itself_is_refused():
    class OwnRotation(torch.nn.Module):
        def forward(self, hidden_states, position_embeddings, **_):
            return hidden_states * position_embeddings[0].repeat(1, 1, 4), None

    model = tiny("llama")
    model.model.layers[2].self_attn = OwnRotation()
    assert_refused(model, None, "have no .repeat")


def test_float64_and_modules_without_one_model_are_refused():
    model = tiny("llama")
    assert_refused(torch.nn.Linear(2, 2), None, "holds 0 models")
    assert_refused(torch.nn.ModuleList([model, copy.deepcopy(model)]), None, "holds 2 models")
    assert_refused(model.double(), None, "float64")


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_type", sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES))
def test_every_type_is_right_or_refused(model_type):
    try:
        model = tiny(model_type)
        expected = output(model)
    except Exception as failure:
        pytest.skip(f"it cannot be run tiny: {failure!r:.80}")
    expected_steps = None
    with contextlib.suppress(Exception):  # Some types cannot generate when they are tiny.
        expected_steps = generated_logits(model)
    before = state_of(model)
    try:
        with ropekit.patch(model):
            pass
    except ropekit.Error as refusal:
        assert state_of(model) == before
        pytest.xfail(f"refused: {refusal}")
    assert state_of(model) == before
    with ropekit.patch(model, ropekit.load(model.config, theta=10.0)):
        assert error(output(model), expected) > 10 * TOLERANCE
    with frequencies_zeroed(model), ropekit.patch(model):
        assert error(output(model), expected) < TOLERANCE
        if expected_steps is not None:
            assert error(generated_logits(model), expected_steps) < TOLERANCE
