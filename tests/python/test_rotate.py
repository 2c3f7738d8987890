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
    TOLERANCE,
    YARN,
    assert_close,
    frequencies,
    heads,
    rotated,
)
from transformers.models.llama import modeling_llama

import ropekit

Q, K = heads(2, 4, 5, 32), heads(2, 2, 5, 32, seed=1)
IDS = np.array([[0, 1, 70_000, 2**24, -3], [9, 8, 7, 123_456, 5]])


def layer_of(config, **options):
    return ropekit.load(config, **options).layers[0]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("pairing", ["half", "adjacent"])
def test_types_and_pairings_at_long_positions(way, dtype, pairing):
    q, k = way.array(Q, dtype), way.array(K, dtype)
    results = layer_of(LLAMA, pairing=pairing).rotate(q, k, way.array(IDS), layout="bhtd")
    for result, given, x in zip(results, (q, k), (Q, K), strict=True):
        assert type(result) is type(given) and result.dtype == given.dtype
        expected = rotated(x, IDS, adjacent=pairing == "adjacent")
        assert_close(way.values(result), expected, TOLERANCE[dtype])
        assert_close(way.values(given), x, 0)


@pytest.mark.parametrize("layout", ["bhtd", "bthd", "tbhd", "thd", "htd"])
@pytest.mark.parametrize("inplace", [False, True])
def test_layouts(way, layout, inplace):
    def arranged(x):
        return np.einsum(f"bhtd->{layout}", x if "b" in layout else x[:1])

    q, k = way.array(arranged(Q)), way.array(arranged(K))
    ids = IDS if "b" in layout else IDS[0]
    results = layer_of(LLAMA).rotate(q, k, way.array(ids), layout, inplace=inplace)
    assert (results[0] is q and results[1] is k) == inplace
    assert_close(way.values(results[0]), arranged(rotated(Q, IDS)))
    assert_close(way.values(results[1]), arranged(rotated(K, IDS)))


COUNT = np.arange(5)


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        ({"positions": 1000}, 1000 + COUNT),
        ({"positions": np.int32(-2)}, COUNT - 2),
        ({"positions": np.array(7)}, 7 + COUNT),
        ({"positions": IDS[0]}, IDS[0]),
        ({"positions": IDS[:1].astype(np.int32)}, IDS[0]),
        ({"positions": COUNT.astype(np.uint32)}, COUNT),
        ({"positions": IDS.tolist()}, IDS),
        ({"positions": range(5)}, COUNT),
        ({"positions": np.float32([0.5, -1.25, 2, 3.75, 9000.5])}, [0.5, -1.25, 2, 3.75, 9000.5]),
        ({"positions": (1e6 + 0.3 + COUNT).tolist()}, 1e6 + 0.3 + COUNT),
        ({"offsets": 3}, 3 + COUNT),
        ({"offsets": np.array([5, 2**20])}, [5 + COUNT, 2**20 + COUNT]),
    ],
)
def test_forms_of_positions(way, arguments, ids):
    own = {name: way.array(x) if type(x) is np.ndarray else x for name, x in arguments.items()}
    for given in (arguments, own):
        q, k = layer_of(LLAMA).rotate(way.array(Q), None, **given)
        assert k is None
        assert_close(way.values(q), rotated(Q, ids))


@pytest.mark.parametrize(
    ("offsets", "ids"),
    [(None, [0, 1, 0, 1, 2]), (4, [4, 5, 4, 5, 6]), ([10, 99, 20], [10, 11, 20, 21, 22])],
)
def test_packed_sequences(way, offsets, ids):
    ends = way.array([0, 2, 2, 5], "int32")
    q, _ = layer_of(LLAMA).rotate(
        way.array(Q[0]), None, None, "htd", offsets=offsets, cu_seqlens=ends
    )
    assert_close(way.values(q), rotated(Q[:1], ids)[0])


@pytest.mark.parametrize(
    ("ends", "offsets", "ids"),
    [([0, 2, 3], [10, 20], [10, 11, 20, 0, 0]), ([0], 7, [0] * 5), ([0], [], [0] * 5)],
)
def test_tokens_past_the_last_length_lie_at_0(way, ends, offsets, ids):
    q, _ = layer_of(LLAMA).rotate(way.array(Q[:1]), None, offsets=offsets, cu_seqlens=ends)
    assert_close(way.values(q), rotated(Q[:1], ids))


def test_several_axes(way):
    layer = layer_of(MROPE)
    rows = np.stack([IDS, IDS + 11, 3 * IDS[::-1] // 4])
    q, _ = layer.rotate(way.array(Q), way.array(K), way.array(rows))
    assert_close(way.values(q), rotated(Q, rows, axes=MROPE_AXES))
    q, _ = layer.rotate(way.array(Q[0]), None, way.array(rows[:, 0]), "htd")
    assert_close(way.values(q), rotated(Q, rows, axes=MROPE_AXES)[0])
    text, _ = layer.rotate(way.array(Q), None, way.array(IDS))
    assert_close(way.values(text), rotated(Q, IDS))


def test_a_batch_of_three_is_not_taken_for_three_axes(way):
    x, ids = heads(3, 4, 5, 32), np.arange(15).reshape(3, 5)
    q, _ = layer_of(MROPE).rotate(way.array(x), None, way.array(ids))
    assert_close(way.values(q), rotated(x, ids))


def test_latent_heads_whole_or_only_their_rotary_dims(way):
    config = LLAMA | {"model_type": "deepseek_v3", "qk_nope_head_dim": 24, "qk_rope_head_dim": 8}
    del config["head_dim"]
    q, k = layer_of(config).rotate(way.array(Q), way.array(K[..., :8]), way.array(IDS))
    assert_close(way.values(q), rotated(Q, IDS, frequencies(8), adjacent=True, first=24))
    assert_close(way.values(k), rotated(K[..., :8], IDS, frequencies(8), adjacent=True))


def test_a_layer_that_does_not_rotate_gives_copies(way):
    layer = ropekit.load(LLAMA | {"model_type": "smollm3", "no_rope_layers": [1, 0]}).layers[1]
    given = way.array(Q)
    q, _ = layer.rotate(given, way.array(K), way.array(IDS))
    assert_close(way.values(q), Q, 0)
    q[...] = 0
    assert_close(way.values(given), Q, 0)


@pytest.mark.parametrize(("first", "factors"), [(59, SHORT_FACTORS), (60, LONG_FACTORS)])
def test_longrope_follows_the_positions(way, first, factors):
    expected = rotated(Q, first + COUNT, frequencies() / factors, gain=LONGROPE_GAIN)
    for given in (
        {"positions": first},
        {"positions": way.array(first + COUNT)},
        {"offsets": way.array([first, first])},
    ):
        q, _ = layer_of(LONGROPE).rotate(way.array(Q), way.array(K), **given)
        assert_close(way.values(q), expected, 1e-6)
    q, _ = layer_of(LONGROPE).rotate(way.array(Q[:1]), None, first, cu_seqlens=[0, 5, 5])
    assert_close(way.values(q), expected[:1], 1e-6)


def test_longrope_follows_a_given_length(way):
    expected = rotated(Q, COUNT, frequencies() / LONG_FACTORS, gain=LONGROPE_GAIN)
    for q, _ in (
        layer_of(LONGROPE).rotate(way.array(Q), way.array(K), 0, length=65),
        layer_of(LONGROPE, length=65).rotate(way.array(Q), way.array(K), 0),
    ):
        assert_close(way.values(q), expected, 1e-6)


def test_dynamic_ntk_has_a_plan_for_each_length(way):
    layer = layer_of(DYNAMIC)
    for first in (200, 100, 0):
        stretch = 2 * max(first + 5, 64) / 64 - 1
        expected = rotated(Q, first + COUNT, frequencies(32, 1e4 * stretch ** (32 / 30)))
        assert_close(way.values(layer.rotate(way.array(Q), None, first)[0]), expected)
        q, _ = layer.rotate(way.array(Q), None, way.array(first + COUNT), length=first + 5)
        assert_close(way.values(q), expected)
    if not way.reads_values:
        with pytest.raises(ropekit.Error, match="give length"):
            layer.rotate(way.array(Q), None, way.array(COUNT))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0)])
def test_transformers_numerics_under_yarn(way, dtype, tolerance):
    q, k = (torch.tensor(x, dtype=getattr(torch, dtype)) for x in (Q, K))
    ids = np.array([COUNT, 2 * COUNT + 1])
    rotary = modeling_llama.LlamaRotaryEmbedding(transformers.LlamaConfig.from_dict(YARN.copy()))
    expected, _ = modeling_llama.apply_rotary_pos_emb(q, k, *rotary(q, torch.tensor(ids)))
    found, _ = layer_of(YARN, numerics="transformers").rotate(way.array(Q, dtype), None, ids)
    assert_close(way.values(found), expected.double().numpy(), tolerance)


@pytest.mark.parametrize("shape", [(0, 4, 5, 32), (2, 0, 5, 32), (2, 4, 0, 32)])
def test_empty_tensors(way, shape):
    x = way.array(np.zeros(shape, np.float32))
    q, k = layer_of(LONGROPE).rotate(x, x, way.array(np.arange(shape[2])))
    assert tuple(q.shape) == tuple(k.shape) == shape


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("inner", [slice(0, 32), slice(1, 65, 2)])
def test_slices_of_one_projection(wrap, inplace, inner):
    packed = heads(2, 5, 8, 66)
    before = packed.copy()
    q, k = (wrap(packed)[:, :, own, inner].swapaxes(1, 2) for own in (slice(4), slice(4, 6)))
    spread_ids = wrap(np.repeat(IDS, 2, axis=1))[:, ::2]
    results = layer_of(LLAMA).rotate(q, k, spread_ids, inplace=inplace)
    expected = rotated(before[:, :, :6, inner].swapaxes(1, 2), IDS)
    assert_close(np.concatenate(results, axis=1), expected)
    if inplace:
        before[:, :, :6, inner] = np.concatenate(results, axis=1).swapaxes(1, 2)
    assert_close(packed, before, 0)


def test_numpy_arrays_that_are_reversed_broadcast_or_unaligned():
    layer = layer_of(LLAMA)
    records = np.zeros(Q.shape[:3], [("flag", np.uint8), ("head", np.float32, 32)])
    records["head"] = Q
    for x in (Q[::-1, :, ::-1], Q[..., ::-1], np.broadcast_to(Q[:1, :1], Q.shape), records["head"]):
        assert_close(layer.rotate(x, None, IDS)[0], rotated(x, IDS))
    with pytest.raises(ropekit.Error, match="k is read-only"):
        layer.rotate(Q.copy(), np.broadcast_to(K, K.shape), IDS, inplace=True)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_a_prompt_long_enough_for_threads(wrap):
    x = heads(3, 4, 4001, 32)
    q, _ = layer_of(LLAMA).rotate(wrap(x), wrap(x), 17)
    assert_close(np.asarray(q), rotated(x, 17 + np.arange(4001)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": Q.tolist()}, "q is a list"),
        ({"k": K.tolist()}, "k is a list"),
        ({"q": Q.astype(np.int32)}, "q has the type .*int32"),
        ({"k": K.astype(np.uint16)}, "k has the type .*uint16"),
        ({"q": Q[0]}, "q has the shape"),
        ({"k": K[..., :30]}, "k has heads of 30 dims"),
        ({"k": K[:, :, :4]}, "but k has 2 with 4"),
        ({"layout": "bshd"}, "layout is 'bshd'"),
        ({"layout": None}, "layout is None"),
        ({"q": Q.swapaxes(1, 2), "k": Q.swapaxes(1, 2), "positions": 0}, "give the layout"),
        ({"positions": None}, "positions is missing"),
        ({"positions": IDS.T}, r"positions has the shape \[5, 2\]"),
        ({"positions": IDS.ravel()}, r"positions has the shape \[10\]"),
        ({"positions": IDS[:, 0]}, "as offsets"),
        ({"positions": np.stack([IDS] * 3)}, r"positions has the shape \[3, 2, 5\]"),
        ({"positions": IDS > 0}, "positions has the type .*bool"),
        ({"positions": COUNT.astype(np.float16)}, "positions has the type .*float16"),
        ({"positions": "12345"}, "positions is a str"),
        ({"positions": 1.5}, "positions is a float"),
        ({"positions": True}, "positions is a bool"),
        ({"positions": [[1], [2, 3]]}, "positions is not a regular list"),
        ({"positions": 2**70}, "the first of the positions"),
        ({"offsets": 1}, "not both"),
        ({"positions": None, "offsets": [1, 2, 3]}, "offsets has the shape"),
        ({"positions": None, "offsets": [1.5, 2]}, "offsets has the type"),
        ({"cu_seqlens": [0, 5]}, "leave cu_seqlens out"),
        ({"positions": 0, "cu_seqlens": [0, 5]}, "a batch of 1"),
        ({"length": 0}, "length is 0"),
        ({"length": 2.5}, "length is 2.5"),
    ],
)
@pytest.mark.parametrize("inplace", [False, True])
def test_bad_arguments_are_named_and_nothing_is_written(way, changes, message, inplace):
    given = {"q": Q, "k": K, "positions": IDS} | changes
    own = {name: way.array(x) if type(x) is np.ndarray else x for name, x in given.items()}
    with pytest.raises(ropekit.Error, match=message):
        layer_of(LLAMA).rotate(**own, inplace=inplace)
    for name in ("q", "k"):
        if type(given[name]) is np.ndarray:
            assert_close(way.values(own[name]), given[name], 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positions": [0, 1, 2, 3, 2**31], "length": 99}, "position 2147483648"),
        ({"positions": [0, 1, 2, 3, float("nan")]}, "position 4 .* NaN"),
        ({"positions": 60, "length": 64}, "position 64"),
        ({"cu_seqlens": [1, 4]}, r"cu_seqlens\[0\] is 1"),
        ({"cu_seqlens": [0, 6]}, r"cu_seqlens\[1\] is 6"),
        ({"cu_seqlens": [0, 3, 2, 5]}, r"cu_seqlens\[2\] is 2"),
    ],
)
def test_a_bad_value_is_an_error_or_else_nan(way, arguments, message):
    q = way.array(Q[:1])
    if way.reads_values:
        with pytest.raises(ropekit.Error, match=message):
            layer_of(LONGROPE).rotate(q, None, **arguments, inplace=True)
        assert_close(way.values(q), Q[:1], 0)
    else:
        result, _ = layer_of(LONGROPE).rotate(q, None, **arguments)
        assert np.isnan(way.values(result)[:, :, 4]).all()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_q_and_k_that_overlap_are_not_written(wrap):
    x = heads(2, 4, 5, 64)
    with pytest.raises(ropekit.Error, match="overlap"):
        layer_of(LLAMA).rotate(wrap(x)[..., :32], wrap(x)[:, :2, :, 30:62], 3, inplace=True)
    assert_close(x, heads(2, 4, 5, 64), 0)


def test_one_array_is_not_written_twice(way):
    x = way.array(Q)
    with pytest.raises(ropekit.Error, match="q and k are one array"):
        layer_of(LLAMA).rotate(x, x, 3, inplace=True)


def test_a_bad_position_does_not_choose_the_plan_of_other_sequences():
    q, _ = layer_of(LONGROPE).rotate(mx.array(Q), None, offsets=np.array([3, 2**40]))
    expected = rotated(Q, 3 + COUNT, frequencies() / SHORT_FACTORS, gain=LONGROPE_GAIN)
    assert_close(q[0], expected[0], 1e-6)
    assert np.isnan(q[1]).all()
