import numpy as np
import pytest
from reference import (
    LLAMA,
    LONG_FACTORS,
    LONGROPE,
    LONGROPE_GAIN,
    MROPE,
    MROPE_AXES,
    assert_close,
    frequencies,
)

import ropekit

IDS = np.array([[0, 3, 2**24], [7, 64, 99]])
# This is the manual's bound for the kernels. Other devices' cos and sin take a rounded angle.
BOUND = {True: 1.5e-7, False: 3.5e-7}


@pytest.mark.parametrize("pairing", ["half", "adjacent"])
@pytest.mark.parametrize(
    ("layout", "arrange"),
    [
        ("halves_twice", lambda x: np.tile(x, 2)),
        ("values_twice", lambda x: np.repeat(x, 2, axis=-1)),
        ("separate", lambda x: x),
    ],
)
def test_two_arrays(way, pairing, layout, arrange):
    cos, sin = ropekit.load(LLAMA, pairing=pairing).layers[0].table(way.array(IDS), layout)
    angles = IDS[..., None] * frequencies()
    assert_close(way.values(cos), arrange(np.cos(angles)), BOUND[way.reads_values])
    assert_close(way.values(sin), arrange(np.sin(angles)), BOUND[way.reads_values])


def test_one_array_with_a_gain_and_a_type(way):
    dtype = way.array([1.0], "bfloat16").dtype
    table = ropekit.load(LONGROPE).layers[0].table(way.array(IDS[1]), "cos_then_sin", dtype=dtype)
    angles = IDS[1, :, None] * frequencies() / LONG_FACTORS
    assert table.dtype == dtype
    expected = LONGROPE_GAIN * np.concatenate([np.cos(angles), np.sin(angles)], -1)
    assert_close(way.values(table), expected, 2**-8)


def test_several_axes(way):
    rows = np.stack([IDS, IDS // 2, IDS // 3])
    _, sin = ropekit.load(MROPE).layers[0].table(way.array(rows), "separate")
    with pytest.raises(ropekit.Error, match="may be axes or sequences"):
        ropekit.load(MROPE).layers[0].table(way.array(rows[:, 0]))
    expected = np.sin(np.moveaxis(rows[MROPE_AXES], 0, -1) * frequencies())
    assert_close(way.values(sin), expected, BOUND[way.reads_values])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layout": "vllm"}, "layout is 'vllm'"),
        ({"dtype": int}, "dtype is"),
        ({"dtype": "nonsense"}, "dtype is"),
        ({"positions": 8}, "positions is a int"),
    ],
)
def test_bad_arguments(way, changes, message):
    with pytest.raises(ropekit.Error, match=message):
        ropekit.load(LLAMA).layers[0].table(**{"positions": way.array(IDS)} | changes)
