"""Runs what the examples print through MLX on the CPU, and holds it against transformers."""

import functools
import json
import re

import ml_dtypes  # noqa: F401 (NumPy needs it for the golden file's bfloat16)
import mlx.core as mx
import numpy as np
import pytest
from conftest import HERE, ROOT
from safetensors.numpy import load_file

CASES = json.loads((ROOT / "tests/golden/cases.json").read_text())
GOLDEN = load_file(ROOT / "tests/golden/vectors.safetensors")
PROMPTS = json.loads((ROOT / "tests/read/json/prompts.json").read_text())
RECORDED = load_file(HERE / "qwen3_vl.safetensors")
RECORDED_CASES = {"plain": "interleaved", "padded": "interleaved_yarn"}
IDS = {name: PROMPTS["ids"][name] for name in ["image_token_id", "video_token_id"]}
LISTS = ["input_ids", "attention_mask", "image_grid_thw", "video_grid_thw", "second_per_grid_ts"]
EPSILON = float(np.finfo(np.float32).eps)
LAYERS = 3

mx.set_default_device(mx.cpu)


def tolerance(case, positions):
    """How far each token's rotated pairs may lie from transformers', as a share of their length.

    Each side rounds a frequency about three times and its product with the position once, by half
    an epsilon each: 4 epsilons of the largest angle in all. An exponent's rounding moves a
    frequency f by only f ln(f) times as much, so slow pairs stay within that. The cos and sin, the
    gain, the products and their sum add 4 epsilons that do not grow.
    """
    largest_angle = np.atleast_2d(positions).max(axis=0) * GOLDEN[f"{case}/inv_freq"].max()
    return 4 * EPSILON * (largest_angle[:, None] + 1)


def as_pairs(heads):
    first, second = np.split(np.asarray(heads, np.float64), 2, axis=-1)
    return first + 1j * second


def error(case, positions, actual, expected):
    """The largest distance between two arrays of pairs, in tolerances. A NaN stays one."""
    assert actual.shape == expected.shape
    return np.max(abs(actual - expected) / abs(expected) / tolerance(case, positions))


def fast_rope(arguments, x, positions):
    """Rotates row t of x at positions[t], as an engine's batched decode does."""
    dims, freqs = arguments["dims"], arguments["freqs"]
    rotated = mx.fast.rope(
        mx.array(x)[:, None, None],
        dims,
        traditional=arguments["traditional"],
        base=arguments["base"],
        scale=arguments["scale"],
        offset=mx.array(positions.astype(np.int32)),
        freqs=None if freqs is None else mx.array(freqs),
    )[:, 0, 0]
    return mx.concatenate([rotated[:, :dims] * arguments["gain"], rotated[:, dims:]], axis=-1)


def golden_error(case, arguments):
    expected, positions = GOLDEN[f"{case}/f32"], GOLDEN[f"{case}/positions"][0]
    rotated = fast_rope(arguments, GOLDEN["x"][:, : expected.shape[1]], positions)
    return error(case, positions, as_pairs(rotated), as_pairs(expected))


def refuse(constant):
    raise ValueError(f"{constant} is not JSON")


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Makes a checkpoint folder for the text of a config."""

    @functools.cache
    def folder_of(text):
        folder = tmp_path_factory.mktemp("model") / "modèle 模型"
        folder.mkdir()
        (folder / "config.json").write_text(text)
        return folder

    return lambda config: folder_of(json.dumps(config))


@pytest.fixture(scope="session")
def ask(program, save):
    """Runs a job, but only once for the same arguments, since a JVM is slow to start."""
    output = functools.cache(program.output)
    return lambda job, config, *rest: json.loads(
        output(job, save(config), *rest), parse_constant=refuse
    )


def qwen3(case):
    """Qwen3 with a golden case's block. transformers shares the schemes between its models."""
    return CASES[case]["config"] | {"model_type": "qwen3", "num_hidden_layers": LAYERS}


def qwen3_vl(case):
    return CASES[case]["config"] | IDS


def axes_of_pairs(block):
    sections = np.array(block["mrope_section"])
    pairs = np.arange(sections.sum())
    return np.where(pairs < 3 * sections[pairs % 3], pairs % 3, 0)


def command_line(request):
    lists = {name: np.ravel(request[name]) for name in LISTS if name in request}
    return [f"{name}={','.join(map(str, values))}" for name, values in lists.items()]


def recorded(name):
    return {k.split("/")[1]: value for k, value in RECORDED.items() if k.startswith(f"{name}/")}


@pytest.mark.parametrize("case", ["linear", "llama3", "yarn"])
def test_each_layer_of_qwen3(ask, case):
    config = qwen3(case)
    block = config["rope_parameters"]
    printed = ask("layers", config)
    assert f'"{printed["version"]}"' in (ROOT / "include/ropekit/core/version.hpp").read_text()
    assert printed["model_type"] == "qwen3"
    assert printed["trained_length"] == config["max_position_embeddings"]
    assert len(printed["layers"]) == LAYERS
    for layer in printed["layers"]:
        assert (layer["scheme"], layer["theta"]) == (case, block["rope_theta"])
        assert layer["max_length"] >= CASES[case]["length"]
        assert layer["softmax_multiplier"] == 1
        arguments = layer["mlx"]
        assert golden_error(case, arguments) <= 1
        if case == "linear":
            expected = (block["rope_theta"], 1 / block["factor"], None)
            assert (arguments["base"], arguments["scale"], arguments["freqs"]) == expected
        else:
            # The slowest pairs turn by less than the tolerance, so they are compared here. The
            # ramp of a scheme magnifies transformers' rounding by up to its factor.
            product = np.array(arguments["freqs"]) * GOLDEN[f"{case}/inv_freq"]
            assert np.max(abs(product - 1)) <= block["factor"] * EPSILON
            assert (arguments["base"], arguments["scale"]) == (None, 1)


@pytest.mark.parametrize(
    ("case", "mistake"),
    [
        pytest.param("linear", lambda a: {"scale": 1.0}, id="no scale"),
        pytest.param("linear", lambda a: {"traditional": True}, id="adjacent pairs"),
        pytest.param("llama3", lambda a: {"freqs": [1 / f for f in a["freqs"]]}, id="inverted"),
        pytest.param("llama3", lambda a: {"freqs": None, "base": 5e5}, id="unscaled llama3"),
        pytest.param("yarn", lambda a: {"freqs": None, "base": 1e6}, id="unscaled yarn"),
        pytest.param("yarn", lambda a: {"gain": 1.0}, id="no gain"),
    ],
)
def test_the_tolerance_refuses_wrong_arguments(ask, case, mistake):
    arguments = ask("layers", qwen3(case))["layers"][0]["mlx"]
    assert golden_error(case, arguments | mistake(arguments)) > 10


def test_the_tolerance_refuses_one_nan(ask):
    arguments = ask("layers", qwen3("yarn"))["layers"][0]["mlx"]
    arguments["freqs"][-1] = float("nan")
    assert not golden_error("yarn", arguments) <= 1


def test_the_length_picks_the_plan(ask):
    case = CASES["dynamic_long"]
    (layer,) = ask("layers", case["config"], str(case["length"]))["layers"]
    assert layer["max_length"] == case["length"]
    assert golden_error("dynamic_long", layer["mlx"]) <= 1


def test_layers_differ_and_the_model_type_stays_text(ask):
    text = CASES["standard"]["config"] | {"model_type": "llama4_text", "num_hidden_layers": 3}
    text["no_rope_layers"] = [1, 0, 1]  # in spite of its name, 0 is a layer without RoPE
    model_type = 'a "wrapper", \\n'
    printed = ask("layers", {"model_type": model_type, "text_config": text})
    assert printed["model_type"] == model_type
    is_adjacent = [layer and layer["mlx"]["traditional"] for layer in printed["layers"]]
    assert is_adjacent == [True, None, True]


@pytest.mark.parametrize("model_type", ["qwen3_vl", "qwen3_vl_moe"])
def test_positions_of_images_and_videos(ask, model_type):
    (case,) = (case for case in PROMPTS["cases"] if case["type"] == model_type)
    config = qwen3_vl("interleaved") | {"model_type": model_type}
    printed = ask("prompt", config, *command_line(case["request"]))
    assert printed["positions"] == np.reshape(case["positions"], (3, -1)).tolist()
    assert printed["delta"] == case["delta"]
    ids = np.array(case["request"]["input_ids"])
    assert printed["decode_position"] == len(ids) + case["delta"]
    for medium in ["image", "video"]:
        expected = np.flatnonzero(ids == IDS[f"{medium}_token_id"])
        assert printed[f"{medium}_tokens"] == expected.tolist()


def test_a_video_keeps_its_seconds(ask):
    case = next(case for case in PROMPTS["cases"] if case["type"] == "qwen2_5_vl")
    text = {"model_type": "qwen2_5_vl_text", "num_hidden_layers": 1, "head_dim": 128}
    config = {"model_type": "qwen2_5_vl", "text_config": text} | IDS
    assert max(case["request"]["second_per_grid_ts"]) > 1
    printed = ask("prompt", config, *command_line(case["request"]))
    assert printed["positions"] == np.reshape(case["positions"], (3, -1)).tolist()


def test_the_phases_give_exact_angles(ask):
    """This is the formula of docs/mlx.md."""
    plan = ask_recorded(ask, "plain")["decode"]
    rows = np.array([[16_000_003, 5], [70_001, 0], [1_234_567, 89]], np.int32)
    position = mx.array(rows.T)[:, mx.array(plan["axis"])]
    rest = (position.astype(mx.float32) * mx.array(plan["phase_fraction"])).astype(mx.int32)
    whole = position.astype(mx.uint32) * mx.array(plan["phase_whole"], mx.uint32)
    phase = (whole + rest.astype(mx.uint32)).astype(mx.int32)
    angle = phase.astype(mx.float32) * (2 * np.pi / 2**32)

    block = CASES["interleaved"]["config"]["text_config"]["rope_parameters"]
    axes = axes_of_pairs(block)
    expected = rows.T[:, axes] * block["rope_theta"] ** -(np.arange(len(axes)) / len(axes))
    assert np.max(abs(np.exp(1j * np.array(angle, np.float64)) - np.exp(1j * expected))) < 1e-6


def prompt_errors(name, printed):
    """The errors of the tables, of Q rotated with them, and of the first generated token's Q."""
    case, expected = RECORDED_CASES[name], recorded(name)
    positions, rotated = expected["positions"], as_pairs(expected["rotated"])
    tokens, head_dim = expected["cos"].shape
    x = GOLDEN["x"][np.arange(tokens + 1) % len(GOLDEN["x"]), :head_dim]

    cos, sin, q = mx.array(printed["cos"]), mx.array(printed["sin"]), mx.array(x[:-1])
    first, second = mx.split(q, 2, axis=-1)
    prefill = q * cos + mx.concatenate([-second, first], axis=-1) * sin
    decode = fast_rope(printed["decode"]["mlx"], x[-1:], np.array([printed["decode_position"]]))
    tables = np.array(cos) + 1j * np.array(sin)
    return (
        error(case, positions, tables, expected["cos"] + 1j * expected["sin"]),
        error(case, positions, as_pairs(prefill), rotated[:-1]),
        error(case, expected["next_position"][:, None], as_pairs(decode), rotated[-1:]),
    )


def ask_recorded(ask, name, config=None):
    return ask("prompt", config or qwen3_vl(RECORDED_CASES[name]), *command_line(recorded(name)))


@pytest.mark.parametrize("name", RECORDED_CASES)
def test_prefill_and_decode_of_qwen3_vl(ask, name):
    expected, printed = recorded(name), ask_recorded(ask, name)
    assert printed["positions"] == expected["positions"].tolist()
    assert [printed["delta"]] == expected["delta"].tolist()
    assert [printed["decode_position"]] * 3 == expected["next_position"].tolist()
    is_image = expected["input_ids"] == IDS["image_token_id"]
    assert printed["image_tokens"] == np.flatnonzero(is_image).tolist()
    assert printed["video_tokens"] == []
    assert np.max(prompt_errors(name, printed)) <= 1


def test_padding_does_not_move_the_decode_position(ask):
    plain, padded = ask_recorded(ask, "plain"), ask_recorded(ask, "padded")
    assert padded["decode_position"] == plain["decode_position"]
    # The padded length plus the delta is the usual mistake.
    mistaken = padded | {"decode_position": len(padded["cos"]) + padded["delta"]}
    assert prompt_errors("padded", mistaken)[2] > 10


@pytest.mark.parametrize("name", RECORDED_CASES)
def test_decoding_far_from_the_prompt(ask, name):
    """Each pair of a golden vector is that of a token of text at the position of its own axis."""
    case, arguments = RECORDED_CASES[name], ask_recorded(ask, name)["decode"]["mlx"]
    positions, expected = GOLDEN[f"{case}/positions"], as_pairs(GOLDEN[f"{case}/f32"])
    axis_of_pair = axes_of_pairs(CASES[case]["config"]["text_config"]["rope_parameters"])
    for axis, row in enumerate(positions):
        rotated = as_pairs(fast_rope(arguments, GOLDEN["x"][:, : 2 * len(axis_of_pair)], row))
        own = axis_of_pair == axis
        assert error(case, row, rotated[:, own], expected[:, own]) <= 1


def test_the_tolerance_refuses_sectioned_tables(ask):
    config = json.loads(json.dumps(qwen3_vl("interleaved") | {"model_type": "qwen2_vl"}))
    del config["text_config"]["rope_parameters"]["mrope_interleaved"]
    printed = ask_recorded(ask, "plain", config)
    assert printed["positions"] == recorded("plain")["positions"].tolist()
    tables, prefill, decode = prompt_errors("plain", printed)
    assert tables > 10 and prefill > 10
    assert decode <= 1  # text alone cannot tell the two apart


def test_tables_follow_adjacent_pairing(ask):
    text = {"num_hidden_layers": 1, "head_dim": 12, "partial_rotary_factor": 0.5, "rope_theta": 8}
    text |= {"model_type": "glm4v_text", "rope_scaling": {"mrope_section": [1, 1, 1]}}
    printed = ask("prompt", {"model_type": "glm4v", "text_config": text} | IDS, "input_ids=1,1")
    np.testing.assert_allclose(printed["sin"][1], np.sin([1, 1, 0.5, 0.5, 0.25, 0.25]), rtol=1e-6)


def test_both_languages_print_the_same(programs, save):
    job = ["prompt", save(qwen3_vl("interleaved_yarn")), *command_line(recorded("padded"))]
    # Each spells a float in its own way.
    rust, java = (json.loads(p.output(*job), parse_float=np.float32) for p in programs.values())
    assert rust == java


VL = qwen3_vl("interleaved")


@pytest.mark.parametrize(
    ("job", "model", "rest", "message"),
    [
        ("layers", "missing", [], r"missing: cannot read it: .* \(IO\)"),
        ("layers", b"latin\xe9", [], r"the path .* is not UTF-8.* \(INVALID_?ARGUMENT\)"),
        ("layers", {"model_type": "novel"}, [], r'.*"novel" is not known.* \(UNSUPPORTED\)'),
        ("layers", qwen3("yarn") | {"head_dim": -2}, [], r".*head_dim.* \(INVALID_?CONFIG\)"),
        ("layers", VL, [], r"mx.fast.rope has one axis.*text_only \(UNSUPPORTED\)"),
        (
            "prompt",
            VL,
            ["input_ids=1,4", "image_grid_thw=1,4,4"],
            r"image_grid_thw\[0\] needs 4 tokens.* \(INVALID_?ARGUMENT\)",
        ),
        ("layers", VL, ["long"], r"usage: .*(\n.*){3}"),
        ("prompt", VL, ["input_ids=1", "mask=1"], r"usage: .*(\n.*){3}"),
    ],
)
def test_an_error_is_a_message_and_nothing_else(program, save, job, model, rest, message):
    result = program.run(job, save(model) if isinstance(model, dict) else model, *rest)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(f"error: {message}\n", result.stderr, re.IGNORECASE), result.stderr
