"""The arguments of mx.fast.rope, from the package and from the command, run through that op."""

import dataclasses
import json
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
from reference import DYNAMIC, LLAMA, LONGROPE, MROPE, YARN, frequencies, heads, rotated
from safetensors.torch import load_file

import ropekit

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests/golden/cases.json").read_text())
ONE_AXIS = [name for name, case in CASES.items() if not {"axes", "grids"} & set(case)]
WITH_FREQS = ("llama3", "yarn", "longrope", "proportional")
GOLDEN = load_file(ROOT / "tests/golden/vectors.safetensors")
rotate = runpy.run_path(str(ROOT / "docs/examples/in_mlx.py"))["rotate"]


def from_package(case, folder):
    return ropekit.load(case["config"]).layers[0].mlx_rope(case["length"])


def from_command(case, folder):
    (folder / "config.json").write_text(json.dumps(case["config"]))
    command = shutil.which("ropekit") or Path(sysconfig.get_path("scripts"), "ropekit")
    flags = ["--json", "--seq-len", str(case["length"])]
    printed = subprocess.check_output([command, "plan", folder, *flags])
    fields = json.loads(printed)["plans"][0]["mlx"]
    return ropekit.MlxRope(**fields | {"freqs": fields["freqs"] and mx.array(fields["freqs"])})


def agrees(found, expected, positions):
    """Each side's angle is within about 2^-22 of the position, and a pair is shorter than 2."""
    tolerance = 1e-6 + np.asarray(positions)[:, None] * 2**-20
    return bool(np.all(np.abs(np.array(found) - np.array(expected)) <= tolerance))


def agrees_with_transformers(name, rope):
    expected, positions = GOLDEN[f"{name}/f32"], GOLDEN[f"{name}/positions"][0]
    # Each token is a sequence of its own, since the op has one offset for each.
    x = mx.array(GOLDEN["x"].numpy()[:, None, None, : expected.shape[-1]])
    found = rotate(x, rope, mx.array(positions.tolist()))[:, 0, 0]
    return agrees(found, expected.numpy(), positions)


@pytest.mark.parametrize("source", [from_package, from_command])
@pytest.mark.parametrize("name", ONE_AXIS)
def test_the_op_turns_as_transformers_did(name, source, tmp_path):
    rope = source(CASES[name], tmp_path)
    assert (rope.base is None) == (rope.freqs is not None) == name.startswith(WITH_FREQS)
    assert agrees_with_transformers(name, rope)


@pytest.mark.parametrize(
    ("name", "field", "spoil"),
    [
        ("yarn", "freqs", lambda freqs: 1 / freqs),
        ("yarn", "freqs", lambda freqs: freqs * mx.nan),
        ("yarn", "gain", lambda gain: 1),
        ("linear", "scale", lambda scale: 1),
        ("dynamic_long", "base", lambda base: base * 1.001),
        ("adjacent", "traditional", lambda traditional: False),
    ],
)
def test_wrong_arguments_would_show(name, field, spoil):
    rope = from_package(CASES[name], None)
    wrong = dataclasses.replace(rope, **{field: spoil(getattr(rope, field))})
    assert not agrees_with_transformers(name, wrong)


def test_the_gain_is_for_the_dims_that_turn():
    config = YARN | {"model_type": "phi", "partial_rotary_factor": 0.5}
    x = heads(1, 1, 1, 32)
    found = rotate(mx.array(x), ropekit.load(config).layers[0].mlx_rope(), 0)
    assert agrees(found, x * np.repeat([1 + 0.1 * np.log(16), 1], 16), [0])


def test_the_gain_is_not_rounded_to_the_type_of_the_heads():
    x, gain = mx.array(heads(1, 1, 1, 32)), 1 + 0.1 * np.log(16)
    found = rotate(x.astype(mx.bfloat16), ropekit.load(YARN).layers[0].mlx_rope(), 0)
    assert mx.array_equal(found, (x * gain).astype(mx.bfloat16))
    assert not mx.array_equal(found, x.astype(mx.bfloat16) * float(gain))


def test_several_axes_need_a_promise_of_text():
    layer, x = ropekit.load(MROPE).layers[0], heads(1, 2, 3, 32)
    with pytest.raises(ropekit.Error, match="tables or its phases.*text_only"):
        layer.mlx_rope()
    found = rotate(mx.array(x), layer.mlx_rope(text_only=True), 7)
    assert agrees(found, rotated(x, [7, 8, 9]), [7, 8, 9])


def test_a_latent_layer_needs_its_window_sliced_out():
    config = {"model_type": "deepseek_v3", "num_hidden_layers": 1, "qk_rope_head_dim": 8}
    config |= {"qk_nope_head_dim": 128, "rope_theta": 100.0}
    layer, x = ropekit.load(config).layers[0], heads(1, 2, 3, 8)
    with pytest.raises(ropekit.Error, match="this plan at dim 128.*window_only"):
        layer.mlx_rope()
    found = rotate(mx.array(x), layer.mlx_rope(window_only=True), 7)
    assert agrees(found, rotated(x, [7, 8, 9], frequencies(8, 100), adjacent=True), [7, 8, 9])


@pytest.mark.parametrize("config", [LONGROPE, DYNAMIC])
def test_a_plan_that_changes_needs_a_length(config):
    with pytest.raises(ropekit.Error, match="serves only 64 tokens; give length"):
        ropekit.load(config).layers[0].mlx_rope()
    x = mx.array(heads(1, 1, 1, 32))
    loaded_long = rotate(x, ropekit.load(config, length=100).layers[0].mlx_rope(), 50)
    layer = ropekit.load(config).layers[0]
    assert agrees(loaded_long, rotate(x, layer.mlx_rope(100), 50), [0])
    assert not agrees(loaded_long, rotate(x, layer.mlx_rope(64), 50), [50])


def test_a_layer_without_rope_has_no_dims():
    model = ropekit.load(LLAMA | {"model_type": "smollm3", "num_hidden_layers": 4})
    assert [layer.mlx_rope().dims for layer in model.layers] == [32, 32, 32, 0]
