import io

import mlx.core as mx
import numpy as np
import pytest
from reference import (
    LLAMA,
    LONG_FACTORS,
    LONGROPE,
    LONGROPE_GAIN,
    MROPE,
    MROPE_AXES,
    SHORT_FACTORS,
    assert_close,
    frequencies,
    heads,
    rotated,
)

import ropekit

Q = heads(2, 4, 3, 32)
COUNT = np.arange(3)


def test_one_compiled_function_serves_both_plans_of_longrope():
    layer = ropekit.load(LONGROPE).layers[0]
    traces = []
    mx.eval(mx.zeros(1))  # MLX traces any function twice if no operation has run before it.

    @mx.compile
    def rotate(q, offsets):
        traces.append(q)
        return layer.rotate(q, None, offsets=offsets)[0]

    for first, factors in ((61, SHORT_FACTORS), (2**24 - 3, LONG_FACTORS)):
        found = rotate(mx.array(Q), mx.array([0, first]))
        ids = [COUNT, first + COUNT]
        assert_close(found, rotated(Q, ids, frequencies() / factors, gain=LONGROPE_GAIN), 1e-6)
    assert len(traces) == 1


def test_a_compiled_gradient_with_several_axes():
    layer = ropekit.load(MROPE).layers[0]
    rows = np.arange(18).reshape(3, 2, 3) * 1000
    weights = heads(*Q.shape, seed=1)

    def loss(q, positions):
        return (layer.rotate(q, None, positions)[0] * mx.array(weights)).sum()

    found = mx.compile(mx.grad(loss))(mx.array(Q), mx.array(rows))
    assert_close(found, rotated(weights, -rows, axes=MROPE_AXES))


@pytest.mark.parametrize("config", [LLAMA, LONGROPE])
def test_nothing_is_evaluated(config):
    q, ends, slots = (
        mx.tan(mx.array(Q[:1, :2])),
        mx.abs(mx.array([0, 1, 3])),
        mx.square(mx.arange(3)),
    )
    cache = mx.zeros((2, 4, 2, 32))
    layer = ropekit.load(config).layers[0]
    layer.step_to_cache(q, q, None, cu_seqlens=ends, k_cache=cache, v_cache=None, slots=slots)
    graph = io.StringIO()
    mx.export_to_dot(graph, cache)
    assert all(f'"{pending}"' in graph.getvalue() for pending in ("Tan", "Abs", "Square"))
