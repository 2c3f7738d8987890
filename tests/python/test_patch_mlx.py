"""patch on mlx-lm's models, against the stock model or transformers with the same weights."""

import json

import mlx.core as mx
import mlx.nn as nn
import mlx_lm
import numpy as np
import pytest
import torch
import transformers
from mlx.utils import tree_flatten, tree_map
from mlx_lm.generate import BatchGenerator, generate_step
from mlx_lm.models.cache import BatchKVCache
from tiny_mlx import (
    DYNAMIC,
    FAULTS,
    LATENT_YARN,
    OWN_KEYS,
    TOKENS,
    TYPES,
    YARN,
    distance,
    each,
    logits,
    longrope,
    module_of,
    state_of,
    tiny,
    tiny_config,
)

import ropekit

# Both sides round to float32 at each step. A wrong rotation is over a hundred times as far off.
TOLERANCE = 1e-4
WRONG = 1e-2


def loss(model, tokens):
    return nn.losses.cross_entropy(model(tokens[:, :-1]), tokens[:, 1:], reduction="mean")


def gradients(model, tokens):
    return dict(tree_flatten(nn.value_and_grad(model, loss)(model, tokens)[1]))


def greedy(model, prompt, count):
    return [token for token, _ in generate_step(mx.array(prompt), model, max_tokens=count)]


@pytest.fixture(autouse=True)
def uncompiled():
    """On the CPU, MLX runs the C++ compiler for each of mlx-lm's compiled functions."""
    mx.disable_compile()
    yield
    mx.enable_compile()


@pytest.fixture
def compiled(uncompiled):
    mx.enable_compile()


# ---- A real model ----


def test_smollm2_keeps_its_tokens_and_gradients():
    model, tokenizer = mlx_lm.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    model.set_dtype(mx.float32)
    prompt = tokenizer.encode("The capital of France is")
    model.freeze()
    for layer in model.layers:
        layer.self_attn.q_proj.unfreeze()
        layer.self_attn.k_proj.unfreeze()
    tokens, stock = greedy(model, prompt, 6), gradients(model, mx.array([prompt]))
    with ropekit.patch(model):
        assert greedy(model, prompt, 6) == tokens
        ours = gradients(model, mx.array([prompt]))
    assert len(stock) == 60
    assert all(distance(ours[key], stock[key]) < TOLERANCE for key in stock)
    with ropekit.patch(model, ropekit.load(vars(model.args), theta=10)):
        wrong = gradients(model, mx.array([prompt]))
    assert all(distance(wrong[key], stock[key]) > WRONG for key in stock)


# ---- Models that mlx-lm gets wrong ----


@pytest.mark.parametrize(("name", "keys"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_model_becomes_as_in_transformers(name, keys, tmp_path):
    config = tiny_config(name, **keys, **each(0, "pad_token_id bos_token_id eos_token_id"))
    config = {key: value for key, value in config.items() if value is not None}
    (tmp_path / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    reference = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.from_pretrained(tmp_path), attn_implementation="eager"
    ).eval()
    with torch.no_grad():
        for weight in reference.parameters():
            if weight.ndim > 1:
                weight.normal_(0, 1.3 * weight.shape[-1] ** -0.5)
        expected = reference(torch.tensor(TOKENS), use_cache=False).logits.numpy()
    reference.save_pretrained(tmp_path)
    if name == "gpt_oss":
        # mlx-lm reads these experts only in the layout of the quantised checkpoints.
        weights = {key: mx.array(x.numpy()) for key, x in reference.state_dict().items()}
        for key in [key for key in weights if key.endswith("_proj")]:
            weights[f"{key}.weight"] = weights.pop(key).swapaxes(1, 2)
        mx.save_safetensors(str(tmp_path / "model.safetensors"), weights)
    (tmp_path / "config.json").write_text(json.dumps(config))
    model, _ = mlx_lm.utils.load_model(tmp_path)

    assert distance(logits(model), expected) > WRONG
    with ropekit.patch(model, tmp_path):
        assert distance(logits(model), expected) < TOLERANCE


# ---- Models that mlx-lm gets right ----


def check_as_stock(model, config, sources):
    stock, before = logits(model), state_of(model)
    for source in sources:
        with ropekit.patch(model, source):
            assert distance(logits(model), stock) < TOLERANCE
    with ropekit.patch(model, ropekit.load(config, theta=20)):
        assert distance(logits(model), stock) > WRONG
    assert state_of(model) == before


RIGHT = [
    ("llama", {"rope_scaling": YARN}),
    ("llama", {"rope_traditional": True}),
    ("llama", DYNAMIC),
    ("phi3", longrope(4)),
    ("smollm3", {}),
    ("gemma4_text", {}),
    ("gptj", {}),
    ("deepseek_v2", {}),
    ("qwen3_5", {}),
    ("iquestloopcoder", {}),
]


@pytest.mark.parametrize(("name", "keys"), RIGHT)
def test_a_right_model_stays_right(name, keys):
    model, config = tiny(name, **keys)
    check_as_stock(model, config, [config, None])


def test_a_source_without_yarn_takes_it_out_of_the_softmax_scale():
    model, _ = tiny("deepseek_v3", rope_scaling=LATENT_YARN)
    plain, config = tiny("deepseek_v3")
    with ropekit.patch(model, config):
        assert distance(logits(model), logits(plain)) < TOLERANCE


# ---- Inside the block ----


@pytest.fixture
def llama():
    return tiny("llama")[0]


@pytest.fixture
def yarn():
    """A model with the weights of `llama`, and its config."""
    return tiny("llama", rope_scaling=YARN)


def test_gradients_under_yarn(llama, yarn):
    stock = gradients(yarn[0], mx.array(TOKENS))
    with ropekit.patch(llama, yarn[1]):
        ours = gradients(llama, mx.array(TOKENS))
    assert ours.keys() == stock.keys()
    assert all(distance(ours[key], stock[key]) < TOLERANCE for key in stock)


def test_compile(compiled):
    model, _ = tiny("llama", num_hidden_layers=1)
    other, config = tiny("llama", num_hidden_layers=1, rope_scaling=YARN)
    x = mx.random.normal((1, 5, 64), key=mx.random.key(0))
    attention = model.layers[0].self_attn
    with ropekit.patch(model, config):
        ours = mx.compile(lambda x: attention(x), inputs=model.state)(x)
    assert distance(ours, other.layers[0].self_attn(x)) < TOLERANCE


def test_a_left_padded_batch(llama, yarn):
    def run(model):
        cache = [BatchKVCache([0, 5]) for _ in model.layers]
        tokens = mx.array(np.concatenate([TOKENS, TOKENS[:, ::-1]]))
        model(tokens[:, :-1], cache=cache)
        return model(tokens[:, -1:], cache=cache), cache[0].keys[:, :, 5:12]

    with ropekit.patch(llama, yarn[1]):
        for ours, stock in zip(run(llama), run(yarn[0]), strict=True):
            assert distance(ours, stock) < TOLERANCE


def test_batch_generation(llama, yarn):
    prompts = [TOKENS[0].tolist(), TOKENS[0, 2:5].tolist()]
    expected = [greedy(yarn[0], prompt, 8) for prompt in prompts]
    assert expected != [greedy(llama, prompt, 8) for prompt in prompts]
    with ropekit.patch(llama, yarn[1]):
        generator = BatchGenerator(llama, max_tokens=8)
        tokens = {uid: [] for uid in generator.insert(prompts)}
        while responses := generator.next_generated():
            for response in responses:
                tokens[response.uid].append(response.token)
        generator.close()
    assert list(tokens.values()) == expected


def test_dynamic_ntk_takes_an_array_of_offsets():
    model, _ = tiny("llama", **DYNAMIC)
    stock = model(mx.array(TOKENS))
    with ropekit.patch(model):
        cache = [BatchKVCache([0, 0]) for _ in model.layers]
        ours = model(mx.array(TOKENS.repeat(2, axis=0)), cache=cache)
    assert distance(ours, stock) < TOLERANCE


def test_longrope_refuses_to_mix_its_plans():
    model, config = tiny("phi3", **longrope(11))
    stock = logits(model)
    with ropekit.patch(model):
        with pytest.raises(ropekit.Error, match="length=12"):
            logits(model)
        with pytest.raises(ropekit.Error, match="keys of both"):
            cache = [BatchKVCache([0, 5]) for _ in model.layers]
            model(mx.array(TOKENS.repeat(2, axis=0)), cache=cache)
    with ropekit.patch(model, ropekit.load(config, length=12)):
        assert distance(logits(model), stock) < TOLERANCE


def test_two_models_at_once_and_a_third_left_alone(llama, yarn):
    third, config = tiny("llama")
    plain, scaled = logits(llama), logits(yarn[0])
    with ropekit.patch(llama, yarn[1]), ropekit.patch(yarn[0], config):
        assert distance(logits(llama), scaled) < TOLERANCE
        assert distance(logits(yarn[0]), plain) < TOLERANCE
        assert np.array_equal(logits(third), plain)
        with ropekit.patch(llama, config):
            assert distance(logits(llama), plain) < TOLERANCE
        assert distance(logits(llama), scaled) < TOLERANCE


def test_a_module_that_layers_share():
    model, config = tiny("gemma3_text")
    stock = logits(model)
    for layer in model.layers:
        layer.self_attn.rope = model.layers[0].self_attn.rope
    assert distance(logits(model), stock) > WRONG
    with ropekit.patch(model, config):
        assert distance(logits(model), stock) < TOLERANCE


def test_all_is_put_back_after_an_exception():
    model, _ = tiny("deepseek_v3")
    model.train()
    before, parameters = state_of(model), tree_map(id, model.parameters())
    source = tiny_config("deepseek_v3", rope_scaling=LATENT_YARN)
    with pytest.raises(ZeroDivisionError), ropekit.patch(model, source):
        assert tree_map(id, model.parameters()) == parameters
        assert all(module.training for module in model.modules())
        raise ZeroDivisionError
    assert state_of(model) == before


def test_weights_stay_lazy():
    config = tiny_config("llama", vocab_size=1 << 20)
    module = module_of("llama")
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    with ropekit.patch(module.Model(module.ModelArgs.from_dict(config))):
        assert mx.get_peak_memory() - before < 1 << 20


# ---- Refusals ----


def check_refused(model, source, message):
    before = state_of(model)
    with pytest.raises(ropekit.Error, match=message), ropekit.patch(model, source):
        pytest.fail("the block was entered")
    assert state_of(model) == before


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("jamba", None, "calls no RoPE module"),
        ("nanochat", None, "calls mx.fast.rope outside"),
        ("deepseek_v41", None, "take only \\(x, offset\\)"),
        ("qwen", None, "give the checkpoint.*seq_length"),
        ("llama", ("llama", {"num_hidden_layers": 3}), "4 layers, and source has 3"),
        ("llama", ("llama", {"head_dim": 16}), "source has heads of 16"),
        ("llama", ("phi", {"hidden_size": 128}), "source has heads of 64"),
        ("gptj", ("cohere", {"hidden_size": 32}), "source has heads of 16"),
        ("deepseek_v3", ("deepseek_v3", {"qk_nope_head_dim": 64}), "source has heads of 80"),
        ("llama", ("llama", {"rope_traditional": True}), 'pairing="half"'),
        ("llama", ("smollm3", {}), "rotates in layer 3, and source does not"),
        ("smollm3", ("llama", {}), "source rotates Q and K in layer 3"),
        ("deepseek_v32", ("deepseek_v3", {}), "indexer's rotation, and source describes none"),
        ("deepseek_v3", ("deepseek_v32", {}), "source has an indexer"),
    ],
)
def test_what_cannot_be_patched_wholly_is_refused(name, source, message):
    check_refused(tiny(name)[0], source and tiny_config(source[0], **source[1]), message)


def test_reordered_weights_need_their_pairing_stated():
    model, config = tiny("llama")
    stock = logits(model)
    for attention in (layer.self_attn for layer in model.layers):
        attention.rope.traditional = True
        for linear in (attention.q_proj, attention.k_proj):
            linear.weight = linear.weight.reshape(2, 2, 16, 64).swapaxes(1, 2).reshape(64, 64)
    check_refused(model, config, 'pairing="adjacent"')
    with ropekit.patch(model, ropekit.load(config, pairing="adjacent")):
        assert distance(logits(model), stock) < TOLERANCE


def test_a_fused_rotation_is_refused(llama):
    class Fused(module_of("llama").Attention):
        def __call__(self, x, mask=None, cache=None):
            """Only one token takes the short cut, which reads the module and does not call it."""
            return x * self.rope.base if x.shape[1] == 1 else super().__call__(x, mask, cache)

    llama.layers[2].self_attn = Fused(llama.args)
    check_refused(llama, None, "no attribute 'base'")


def test_a_layer_that_was_compiled_is_refused(compiled, llama):
    attention = llama.layers[1].self_attn
    traced = mx.compile(lambda x: attention(x))
    llama.layers[1].kept = attention
    llama.layers[1].self_attn = lambda x, mask, cache: (
        attention(x, mask, cache) if cache else traced(x)
    )
    check_refused(llama, None, "in layer 1, but there live_model makes 0 calls")


def test_a_rotation_outside_the_layers_is_refused(llama):
    llama.tower = nn.RoPE(16)
    check_refused(llama, None, "tower is a rotation that belongs to none of its layers")


def test_one_attention_module_cannot_rotate_in_two_ways():
    model, _ = tiny("gemma3_text")
    model.layers[1].self_attn = model.layers[0].self_attn
    check_refused(model, None, "also an earlier layer's")


def test_a_module_that_is_no_model_is_refused():
    check_refused(nn.Linear(2, 2), None, "holds no parsed config")
    check_refused(nn.Linear(2, 2), tiny_config("llama"), "has no layers")


# ---- Every type ----

REFUSED = {
    **each("is not known", "Klear afm7 baichuan_m1 gear gpt2 gpt_bigcode lille-130m mamba mamba2"),
    **each("is not known", "openelm phixtral plamo plamo2 rwkv7 talkie"),
    **each("calls no RoPE module", "jamba kimi_k3 kimi_linear nemotron_h"),
    "deepseek_v41": "take only",
    "nanochat": "calls mx.fast.rope outside",
}
# The stock model is wrong, as a test above shows.
WRONG_IN_STOCK = ["glm", "recurrent_gemma"]
# The parsed keys lack seq_length, and a head_dim that is not the usual one.
NEED_THE_CHECKPOINT = {"qwen": "give the checkpoint", "internlm3": "source has heads of 128"}


@pytest.mark.sweep
@pytest.mark.parametrize("name", TYPES)
def test_every_type_is_right_or_refused(name):
    model, config = tiny(name)
    if name in REFUSED:
        for source in (config, None):
            check_refused(model, source, REFUSED[name])
    elif name in WRONG_IN_STOCK:
        stock = logits(model)
        with ropekit.patch(model):
            assert distance(logits(model), stock) > WRONG
    elif name in NEED_THE_CHECKPOINT:
        check_refused(model, None, NEED_THE_CHECKPOINT[name])
        check_as_stock(model, config, [config])
    else:
        check_as_stock(model, config, [config, None])


@pytest.mark.sweep
@pytest.mark.parametrize("name", [name for name in TYPES if name not in REFUSED])
def test_every_type_gets_yarn_once(name):
    """Where the stock model drops YaRN, the patched one must not. Elsewhere the two agree."""
    if OWN_KEYS.get(name, {}).get("rope_scaling"):
        pytest.skip("its config has a scheme already")
    try:
        model, config = tiny(name, rope_scaling=LATENT_YARN | {"mscale": 2.0})
        source = ropekit.load(config)
    except (KeyError, ValueError) as error:
        pytest.skip(f"it takes no such block: {error}")
    stock = logits(model)
    # Youtu drops only the part that belongs in the softmax scale.
    is_dropped = name == "youtu_llm" or np.array_equal(stock, logits(tiny(name)[0]))
    with ropekit.patch(model, source):
        off = distance(logits(model), stock)
    assert off > WRONG if is_dropped else off < TOLERANCE
