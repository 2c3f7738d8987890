import mlx.core as mx
import numpy as np
import pytest
import torch
from reference import QWEN3, TOLERANCE, assert_close, heads, rms_normed, rotated

import ropekit

Q, K, V = heads(2, 4, 3, 32), heads(2, 2, 3, 32, seed=1), heads(2, 2, 3, 8, seed=2)
WEIGHT = heads(32, seed=3) / 2
PAGES, PAGE_SIZE = 3, 4
SLOTS = np.array([[-1, 7, 0], [11, -1, 4]])
LAYER = ropekit.load(QWEN3).layers[0]


def filled(x, slots, layout="bthd"):
    """A cache of sevens, with the tokens of `x` in their slots."""
    rows = np.full((PAGES * PAGE_SIZE, 2, x.shape[-1]), 7.0)
    rows[slots[slots >= 0]] = x.swapaxes(1, 2)[slots >= 0]
    pages = rows.reshape(PAGES if "b" in layout else 1, -1, *rows.shape[1:])
    return np.einsum(f"bthd->{layout}", pages)


def arguments(way, layout="bthd", dtype="float32"):
    none = np.full_like(SLOTS, -1)
    return {
        "q": way.array(Q),
        "k": way.array(K),
        "v": way.array(V),
        "positions": 100,
        "q_weight": way.array(WEIGHT),
        "k_weight": way.array(WEIGHT),
        "k_cache": way.array(filled(K, none, layout).astype(np.float32, order="C"), dtype),
        "v_cache": way.array(filled(V, none, layout).astype(np.float32, order="C"), dtype),
        "slots": way.array(SLOTS),
        "cache_layout": layout,
    }


def stepped(x):
    return rotated(rms_normed(x, WEIGHT, 0.01), 100 + np.arange(3))


@pytest.mark.parametrize("layout", ["bthd", "bhtd", "tbhd", "thd", "htd"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_k_and_v_go_to_their_slots(way, layout, dtype):
    given = arguments(way, layout, dtype)
    assert_close(way.values(LAYER.step_to_cache(**given)), stepped(Q))
    assert_close(way.values(given["k_cache"]), filled(stepped(K), SLOTS, layout), TOLERANCE[dtype])
    assert_close(way.values(given["v_cache"]), filled(V, SLOTS, layout), 0)
    assert_close(way.values(given["q"]), Q, 0)
    assert_close(way.values(given["k"]), K, 0)


@pytest.mark.parametrize("slots", [SLOTS, np.full_like(SLOTS, -1)])
def test_rotation_alone_in_place_and_without_v(way, slots):
    given = arguments(way) | dict.fromkeys(["v", "v_cache", "q_weight", "k_weight"])
    given["slots"] = slots.ravel().tolist()
    assert LAYER.step_to_cache(**given, rotate_only=True, inplace=True) is given["q"]
    assert_close(way.values(given["q"]), rotated(Q, [100, 101, 102]))
    assert_close(way.values(given["k_cache"]), filled(rotated(K, [100, 101, 102]), slots))
    assert_close(way.values(given["k"]), K, 0)


@pytest.mark.parametrize("bad_slot", [12, 7])
def test_a_slot_past_the_cache_or_used_twice(way, bad_slot):
    given = arguments(way) | {"slots": way.array(np.where(SLOTS == 4, bad_slot, SLOTS))}
    if way.reads_values:
        with pytest.raises(ropekit.Error, match="slot"):
            LAYER.step_to_cache(**given)
    else:
        assert np.isnan(way.values(LAYER.step_to_cache(**given))).all()
    assert (way.values(given["k_cache"]) == 7).all() and (way.values(given["v_cache"]) == 7).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slots": SLOTS.T}, "slots has the shape"),
        ({"slots": SLOTS[0]}, "may end early only"),
        ({"reserved_slot": 0.0}, "reserved_slot is 0.0"),
        ({"reserved_slot": 2**63}, "reserved_slot is 9"),
        ({"slots": SLOTS.astype(np.float32)}, "slots has the type"),
        ({"cache_layout": "bhtd"}, "k_cache has 6 slots of 4 heads"),
        ({"cache_layout": "nhd"}, "cache_layout is 'nhd'"),
        ({"v_cache": None}, "both v and v_cache"),
        ({"v_cache": heads(4, 3, 2, 8)}, "v_cache must have 3 pages of 4"),
        ({"v": V[:1]}, "but v has 1 with 3"),
        ({"rotate_only": True}, "neither q_weight nor k_weight"),
    ],
)
def test_bad_arguments_leave_the_cache_alone(way, changes, message):
    given = arguments(way)
    given |= {name: way.array(x) if type(x) is np.ndarray else x for name, x in changes.items()}
    with pytest.raises(ropekit.Error, match=message):
        LAYER.step_to_cache(**given)
    assert (way.values(given["k_cache"]) == 7).all()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_k_and_v_in_one_row_of_the_cache(wrap):
    cache = np.full((PAGES, 2, PAGE_SIZE, 40), 7, np.float32)
    q, k, v = (wrap(np.repeat(x, 2, axis=-1))[..., ::2] for x in (Q, K, V))
    caches = {"k_cache": wrap(cache)[..., :32], "v_cache": wrap(cache)[..., 32:]}
    LAYER.step_to_cache(q, k, v, 0, **caches, slots=SLOTS, cache_layout="bhtd", rotate_only=True)
    assert_close(cache, filled(np.concatenate([rotated(K, [0, 1, 2]), V], -1), SLOTS, "bhtd"))
    caches["v_cache"] = wrap(cache)[..., :16:2]
    with pytest.raises(ropekit.Error, match="stride"):
        LAYER.step_to_cache(
            q, k, v, 0, **caches, slots=SLOTS, cache_layout="bhtd", rotate_only=True
        )


@pytest.mark.parametrize("layout", ["bthd", "bhtd", "thd", "htd"])
def test_each_written_token_gets_its_gradient_once(layout):
    def cached(xp, k):
        cache = xp.zeros(filled(K, SLOTS, layout).shape)
        where = {"k_cache": cache, "v_cache": None, "slots": SLOTS, "cache_layout": layout}
        LAYER.step_to_cache(xp.zeros(Q.shape), k, None, 100, **where, rotate_only=True)
        return cache.sum()

    expected = rotated(np.ones(K.shape), [-100, -101, -102]) * (SLOTS >= 0)[:, None, :, None]
    k = torch.tensor(K, requires_grad=True)
    assert_close(torch.autograd.grad(cached(torch, k), k)[0], expected)
    assert_close(mx.grad(lambda k: cached(mx, k))(mx.array(K)), expected)


# The arguments for three tokens, the slots that they really take, and their positions.
PADDING = [
    ({"slots": [0, 7, 0], "reserved_slot": 0}, [-1, 7, -1], [100, 101, 102]),
    ({"slots": [99, 0, 99], "reserved_slot": 99}, [-1, 0, -1], [100, 101, 102]),
    ({"slots": [7, 0]}, [7, 0, -1], [100, 101, 102]),
    ({"slots": [[7]]}, [7, -1, -1], [100, 101, 102]),
    ({"slots": []}, [-1, -1, -1], [100, 101, 102]),
    ({"slots": [7, 7, 99], "cu_seqlens": [0, 1]}, [7, -1, -1], [100, 0, 0]),
    ({"slots": [7, 4, 5], "cu_seqlens": [0, 1, 2]}, [7, 4, -1], [100, 100, 0]),
    ({"slots": [7, 4, 5], "cu_seqlens": [0]}, [-1, -1, -1], [0, 0, 0]),
]


def with_nan(x, slots):
    """The first sequence of `x`, with NaN in its padding."""
    return np.where(np.array(slots)[:, None] < 0, np.float32("nan"), x[:1])


@pytest.mark.parametrize(("padding", "slots", "ids"), PADDING)
def test_padding_is_not_written(way, padding, slots, ids):
    given = arguments(way) | padding | {"q": way.array(Q[:1])}
    given |= {"k": way.array(with_nan(K, slots)), "v": way.array(with_nan(V, slots))}
    q, k = (rotated(rms_normed(x[:1], WEIGHT, 0.01), ids) for x in (Q, K))
    assert_close(way.values(LAYER.step_to_cache(**given)), q)
    assert_close(way.values(given["k_cache"]), filled(k, np.array([slots])))
    assert_close(way.values(given["v_cache"]), filled(V[:1], np.array([slots])), 0)


@pytest.mark.parametrize("slots", [[5], [[5]]])
def test_fewer_slots_than_sequences_in_decode(way, slots):
    given = arguments(way) | {"slots": slots}
    given |= {name: way.array(x[:, :, :1]) for name, x in zip("qkv", (Q, K, V), strict=True)}
    LAYER.step_to_cache(**given)
    assert_close(way.values(given["v_cache"]), filled(V[:, :, :1], np.array([[5], [-1]])), 0)


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("xp", [torch, mx])
def test_nan_in_the_padding_reaches_no_gradient(xp, is_compiled):
    def loss(k, weight, ends):
        cache = xp.zeros((PAGES, PAGE_SIZE, 2, 32))
        where = {"slots": [0, 7], "reserved_slot": 0, "cu_seqlens": ends}
        where |= {"k_cache": cache, "v_cache": None}
        LAYER.step_to_cache(xp.ones((1, 4, 3, 32)), k, None, 100, "bhtd", weight, weight, **where)
        return cache.sum()

    values = (with_nan(K, [-1, 7, -1]), WEIGHT)
    if xp is mx:
        gradients = mx.grad(loss, argnums=(0, 1))
        gradients = mx.compile(gradients) if is_compiled else gradients
        k_grad, weight_grad = gradients(*map(mx.array, values), mx.array([0, 2]))
    else:
        inputs = [torch.tensor(x, requires_grad=True) for x in values]
        run = torch.compile(loss, fullgraph=True, backend="aot_eager") if is_compiled else loss
        k_grad, weight_grad = torch.autograd.grad(run(*inputs, [0, 2]), inputs)
    live = rms_normed(K[:1, :, 1:2], 1, 0.01) * rotated(np.ones((1, 2, 1, 32)), [-101])
    assert_close(weight_grad, live.sum((0, 1, 2)), 2e-6)
    assert_close(np.array(k_grad.tolist())[:, :, ::2], np.zeros((1, 2, 2, 32)), 0)
