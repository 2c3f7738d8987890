"""`check` and `testing.assert_rotates`, on rotations that owe ropekit nothing."""

import pickle
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
import torch
import transformers
from reference import (
    DYNAMIC,
    LLAMA,
    LONG_FACTORS,
    LONGROPE,
    LONGROPE_GAIN,
    MROPE,
    MROPE_AXES,
    SHORT_FACTORS,
    YARN,
    frequencies,
    heads,
    rotated,
)
from transformers.models.llama import modeling_llama

import ropekit
from ropekit.testing import assert_rotates

POSITIONS = np.array([[0, 1, 2, 3, 7, 30, 257], [5, 6, 9, 100, 700, 2049, 4000]])
Q, K = heads(2, 4, 7, 32), heads(2, 2, 7, 32, seed=1)
LAYERED = LLAMA | {"model_type": "smollm3", "no_rope_layers": [0, 1]}


def kinds(report):
    return [fault.kind for fault in report.faults]


def check(q=Q, k=K, positions=POSITIONS, source=LLAMA, **rotation):
    results = rotated(q, positions, **rotation), rotated(k, positions, **rotation)
    return ropekit.check(source, q, results[0], k, results[1], positions)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_every_kind_of_array(way, dtype):
    def verdict(theta):
        result = rotated(Q, POSITIONS, frequencies(theta=theta))
        arrays = (way.array(x.astype(np.float32), dtype) for x in (Q, result))
        return ropekit.check(LLAMA, *arrays, positions=way.array(POSITIONS, "uint16"))

    assert verdict(10000).ok
    assert kinds(verdict(500)) == ["theta"]


@pytest.mark.parametrize("layout", ["bhtd", "bthd", "tbhd", "thd", "htd"])
def test_every_layout(layout):
    rows = slice(None) if "b" in layout else slice(1, 2)
    k, result = (np.einsum(f"bhtd->{layout}", x[rows]) for x in (K, rotated(K, POSITIONS)))
    assert ropekit.check(LLAMA, None, None, k, result, POSITIONS[rows], layout=layout).ok
    wrong = ropekit.check(LLAMA, None, None, k, result, POSITIONS[rows] + 1, layout=layout)
    assert [(f.kind, f.tensors) for f in wrong.faults] == [("position_offset", ("k",))]


def test_every_form_of_positions():
    for positions, first in [(None, 0), (9, 9), (torch.tensor(9), 9), (range(9, 16), 9)]:
        assert ropekit.check(LLAMA, Q, rotated(Q, first + np.arange(7)), positions=positions).ok
    image = np.stack([POSITIONS, POSITIONS[:, ::-1], POSITIONS[::-1]])
    assert check(positions=image, source=MROPE, axes=MROPE_AXES).ok
    assert kinds(check(positions=image, source=MROPE, axes=2 - MROPE_AXES)) == ["axes"]
    assert check(Q[:1], K[:1], image[:, 0], MROPE, axes=MROPE_AXES).ok


def test_the_report_has_the_fault_its_cure_and_a_chart():
    report = check(adjacent=True)
    assert [(f.kind, f.layer, f.tensors) for f in report.faults] == [("pairing", 0, ("q", "k"))]
    assert repr(report).startswith("wrong: llama, layer 0, 14 tokens")
    assert "try: " in repr(report)
    assert "measured" in report.charts[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["q", "k"])
def test_one_result_that_is_not_finite_is_a_fault(way, name, value):
    before = {"q": Q.copy(), "k": K.copy()}
    before[name][-1, -1, -1, [15, 31]] = 0  # So a NaN that is taken for 0 would pass.
    after = {key: rotated(x, POSITIONS) for key, x in before.items()}

    def report():
        arrays = (way.array(x[key].astype(np.float32)) for key in "qk" for x in (before, after))
        return ropekit.check(LLAMA, *arrays, POSITIONS)

    assert report().ok
    after[name][-1, -1, -1, 31] = value
    assert [(f.kind, f.tensors) for f in report().faults] == [("unknown", (name,))]


def test_what_could_not_show_a_fault_is_not_ok():
    for report, lack in [(check(positions=0 * POSITIONS), "are 0"), (check(source=MROPE), "image")]:
        assert not report.ok
        assert not report.faults
        assert lack in " ".join(report.unobserved)
    assert not check().unobserved


def permuted(x, ids):
    return rotated(x, ids)[..., np.arange(32).reshape(2, 16).T.ravel()]


def test_a_permuted_head_is_right_only_if_q_and_k_share_it():
    def report_of(k, k_rotated, source=LLAMA):
        return ropekit.check(source, Q, permuted(Q, POSITIONS), k, k_rotated, POSITIONS)

    assert report_of(K, permuted(K, POSITIONS)).ok
    assert kinds(report_of(K, rotated(K, POSITIONS))) == ["pairing"]
    assert "a dump of both" in " ".join(report_of(None, None).unobserved)
    only_text = report_of(K, permuted(K, POSITIONS), MROPE)
    assert "permuted" in " ".join(only_text.notes)
    assert "permuted" not in " ".join(only_text.unobserved)


def test_the_layer_is_the_first_that_rotates_unless_it_is_given():
    assert "layer 1" in check(source=LAYERED).subject
    assert check(source=LAYERED).ok
    assert ropekit.check(LAYERED, Q, Q, layer=0).ok
    assert kinds(ropekit.check(LAYERED, Q, rotated(Q, np.arange(7)), layer=0)) == ["layer"]


def test_a_length_picks_the_plan_and_survives_a_pickle():
    long = rotated(Q, np.arange(7), frequencies() / LONG_FACTORS, gain=LONGROPE_GAIN)
    assert ropekit.check(LONGROPE, Q, long).faults
    assert ropekit.check(LONGROPE, Q, long, length=65).ok
    assert ropekit.check(pickle.loads(pickle.dumps(ropekit.load(LONGROPE, length=65))), Q, long).ok
    with pytest.raises(ropekit.Error, match="serves only 64"):
        ropekit.check(LONGROPE, Q, long, positions=100, length=64)


def test_a_short_q_is_the_last_tokens_of_k():
    q, keys = Q[:, :, :2], (K, rotated(K, POSITIONS))
    report = ropekit.check(LLAMA, q, rotated(q, POSITIONS[:, -2:]), *keys, POSITIONS)
    assert report.ok
    assert "the last 2 of the 7 tokens" in report.notes[0]
    report = ropekit.check(LLAMA, q, rotated(q, POSITIONS[:, :2]), *keys, POSITIONS)
    assert {fault.tensors for fault in report.faults} == {("q",)}
    for positions in (POSITIONS[:, -2:], 5, POSITIONS[:, ::-1]):
        with pytest.raises(ropekit.Error, match="each"):
            ropekit.check(LLAMA, q, q, *keys, positions)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((None, None), {}, "no tensor"),
        ((Q, None), {}, "both q and q_rotated"),
        ((Q, Q.tolist()), {}, "q_rotated is a list"),
        ((Q, Q.astype(np.int32)), {}, "q_rotated has the type int32"),
        ((Q, K), {}, r"but q_rotated has \[2, 2, 7, 32\]"),
        ((Q[0], Q[0]), {}, "has 4 dims"),
        ((Q[..., :8], Q[..., :8]), {}, "heads of 8 dims"),
        ((Q, Q, K[:1], K[:1]), {}, "the same batch"),
        ((Q, Q, K[:, :, :3], K[:, :, :3]), {}, "no fewer tokens"),
        ((Q[:, :, :0], Q[:, :, :0]), {}, "q: it is empty"),
        ((Q, Q, K * np.nan, K), {}, "k: it has NaN"),
        ((torch.empty(Q.shape, device="meta"), Q), {}, "meta device"),
        ((Q, Q), {"layout": "bthd"}, "give its own layout"),
        ((Q, Q), {"layout": "dhtb"}, "layout is"),
        ((Q, Q), {"positions": [1, 2]}, "positions has the shape"),
        ((Q, Q), {"positions": np.full(7, 2**64 - 1, np.uint64)}, "is outside"),
        ((Q, Q), {"positions": np.full(7, np.nan)}, "is outside"),
        ((Q, Q), {"positions": "0"}, "positions is a str"),
        ((Q, Q), {"layer": 2}, "from 0 to 1"),
        ((Q, Q), {"layer": -1}, "from 0 to 1"),
        ((Q, Q), {"layer": "vision"}, "layer is 'vision'"),
        ((Q, Q), {"length": 0}, "length is 0"),
    ],
)
def test_bad_input_is_named(arguments, options, words):
    with pytest.raises(ropekit.Error, match=words):
        ropekit.check(LLAMA, *arguments, **options)


def rotation_of_transformers(config, dtype=torch.float32):
    config = transformers.AutoConfig.for_model(**pickle.loads(pickle.dumps(config)))
    embedding = modeling_llama.LlamaRotaryEmbedding(config).to(dtype)
    return lambda x, ids: modeling_llama.apply_rotary_pos_emb(x, x, *embedding(x, ids))[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("config", [LLAMA, YARN, DYNAMIC, LONGROPE])
def test_transformers_rotates(config, dtype):
    assert_rotates(rotation_of_transformers(config), config, like=torch.empty(0, dtype=dtype))


def test_transformers_cast_to_16_bits_does_not():
    with pytest.raises(AssertionError, match="precision"):
        assert_rotates(rotation_of_transformers(LLAMA, torch.bfloat16), LLAMA, like=torch.empty(0))


def test_mlx_rotates_from_offsets():
    def rope(traditional):
        return lambda x, ids: mx.fast.rope(
            x, 32, traditional=traditional, base=1e4, scale=1, offset=ids[:, 0]
        )

    options = {"like": mx.zeros(0, mx.float16), "consecutive": True}
    assert_rotates(rope(False), LLAMA, **options)
    with pytest.raises(AssertionError, match=r"(?s)^wrong: llama.*pairing.*try: "):
        assert_rotates(rope(True), LLAMA, **options)


def longrope(x, ids, limit=64):
    factors = LONG_FACTORS if ids.max() >= limit else SHORT_FACTORS
    return rotated(x, ids, frequencies() / factors, gain=LONGROPE_GAIN)


def in_place(x, ids):
    x[...] = rotated(x, ids)
    ids[...] = 0


@pytest.mark.parametrize(
    ("function", "source", "options"),
    [
        (in_place, LLAMA, {}),
        (longrope, LONGROPE, {}),
        (lambda x, ids: longrope(x, ids, 0), LONGROPE, {"length": 4096}),
        (lambda x, ids: rotated(x, ids, axes=MROPE_AXES), MROPE, {}),
        (lambda x, ids: rotated(x[None], ids, axes=MROPE_AXES)[0], MROPE, {"layout": "htd"}),
        (
            lambda x, ids: rotated(x[None], ids[0] + np.arange(len(ids)))[0],
            LLAMA,
            {"layout": "htd", "consecutive": True},
        ),
        (lambda x, ids: x, LAYERED, {"layer": 0}),
        (permuted, LLAMA, {}),
    ],
)
def test_a_right_function_passes(function, source, options):
    assert_rotates(function, source, **options)


@pytest.mark.parametrize(
    ("function", "source", "words"),
    [
        (lambda x, ids: None, LLAMA, "unrotated"),
        (lambda x, ids: rotated(x, ids, frequencies(theta=5e5)), LLAMA, "theta is 500000"),
        (lambda x, ids: rotated(x, ids.astype(np.float16)), LLAMA, "float16"),
        (lambda x, ids: rotated(x, ids[0]), LLAMA, "wrong"),
        (lambda x, ids: rotated(x, ids[:, :1] + np.arange(ids.shape[1])), LLAMA, "scattered"),
        (lambda x, ids: rotated(x, ids * (ids.shape[1] > 1)), LLAMA, "a decode step"),
        (rotated, DYNAMIC, "scaling"),
        (lambda x, ids: longrope(x, ids, 0), LONGROPE, "up to position 63"),
        (lambda x, ids: longrope(x, ids, 63), LONGROPE, "up to position 63"),
        (lambda x, ids: longrope(x, ids, 65), LONGROPE, "up to position 64"),
        (lambda x, ids: rotated(x, ids[0]), MROPE, "axes"),
    ],
)
def test_a_planted_fault_fails(function, source, words):
    with pytest.raises(AssertionError, match=words):
        assert_rotates(function, source)


def test_axes_that_no_call_could_show_fail():
    with pytest.raises(AssertionError, match=r"(?s)^inconclusive.*needs an image"):
        assert_rotates(lambda x, ids: rotated(x, ids[0]), MROPE, consecutive=True)


def test_the_helper_comes_with_the_package_and_without_pytest():
    program = (
        "import sys, ropekit; ropekit.testing.assert_rotates; sys.exit('pytest' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_diff_names_a_changed_theta():
    (found,) = ropekit.diff(ropekit.load(LLAMA), ropekit.load(LLAMA | {"rope_theta": 5e5}))
    assert found.kind == "frequencies"
    assert "theta is 10000, against 500000; " in found.message


# The recipe runs 600 tokens, and the last model has as many heads.
@pytest.mark.parametrize(("query_heads", "key_heads"), [(4, 2), (4, 4), (600, 600)])
def test_the_manuals_recipe_makes_a_dump(query_heads, key_heads, tmp_path, monkeypatch):
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=query_heads,
        head_dim=4,
        intermediate_size=4,
        num_hidden_layers=1,
        num_attention_heads=query_heads,
        num_key_value_heads=key_heads,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["make_dump.py", str(tmp_path)])
    # The recipe replaces this function, which is thus put back afterwards.
    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", modeling_llama.apply_rotary_pos_emb)
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/make_dump.py"))
    command = shutil.which("ropekit") or Path(sysconfig.get_path("scripts"), "ropekit")
    for flags, status in [([], 0), (["--theta", "77"], 3)]:
        run = subprocess.run([command, "check", ".", "dump.safetensors", *flags], check=False)
        assert run.returncode == status


def test_the_helper_sees_what_only_other_shapes_show():
    def permuted_in_decoding(x, positions):
        return (permuted if x.shape[2] == 1 else rotated)(x, positions)

    def one_block(x, positions):
        x[:, :32, :128] = rotated(x, positions)[:, :32, :128]

    with pytest.raises(AssertionError, match="different orders"):
        assert_rotates(permuted_in_decoding, LLAMA)
    with pytest.raises(AssertionError, match="wrong"):
        assert_rotates(one_block, LLAMA)
