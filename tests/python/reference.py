"""Tiny configs, and RoPE in float64 from its formula."""

import numpy as np

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "rope_theta": 10000.0,
    "max_position_embeddings": 4096,
}
QWEN3 = LLAMA | {"model_type": "qwen3", "rms_norm_eps": 0.01}
YARN = LLAMA | {
    "rope_scaling": {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 256}
}
DYNAMIC = LLAMA | {
    "max_position_embeddings": 64,
    "rope_scaling": {"rope_type": "dynamic", "factor": 2.0},
}
SHORT_FACTORS = np.linspace(1, 2, 16)
LONG_FACTORS = np.linspace(3, 9, 16)
LONGROPE = LLAMA | {
    "model_type": "phi3",
    "original_max_position_embeddings": 64,
    "rope_scaling": {
        "type": "longrope",
        "short_factor": SHORT_FACTORS.tolist(),
        "long_factor": LONG_FACTORS.tolist(),
    },
}
LONGROPE_GAIN = np.sqrt(1 + np.log(4096 / 64) / np.log(64))
MROPE = LLAMA | {
    "model_type": "qwen2_vl_text",
    "rope_scaling": {"rope_type": "default", "mrope_section": [4, 6, 6]},
}
MROPE_AXES = np.repeat([0, 1, 2], [4, 6, 6])

# The manual's bound of 4e-7 of a pair's length, for elements within 1, and a rounding of each type.
TOLERANCE = {"float32": 6e-7, "float16": 2**-11 + 6e-7, "bfloat16": 2**-8 + 6e-7}


def frequencies(width=32, theta=10000.0):
    return theta ** (-np.arange(0, width, 2) / width)


def heads(*shape, seed=0):
    """Values within 1, which all three types hold exactly."""
    return np.random.default_rng(seed).integers(-128, 129, shape).astype(np.float32) / 128


def rotated(x, positions, inv_freq=None, *, gain=1, adjacent=False, first=0, axes=None):
    """`x` is [batch, heads, tokens, dims]. With `axes`, `positions` has a row for each."""
    inv_freq = frequencies() if inv_freq is None else inv_freq
    positions = np.asarray(positions, np.float64)
    by_pair = positions[..., None] if axes is None else np.moveaxis(positions[axes], 0, -1)
    angles = by_pair * inv_freq
    angles = angles[:, None] if angles.ndim == 3 else angles
    pairs = np.arange(len(inv_freq))
    a = first + (2 * pairs if adjacent else pairs)
    b = a + (1 if adjacent else len(pairs))
    result = np.array(x, np.float64)
    turned = (result[..., a] + 1j * result[..., b]) * np.exp(1j * angles) * gain
    result[..., a], result[..., b] = turned.real, turned.imag
    return result


def rms_normed(x, weight, epsilon):
    x = np.asarray(x, np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weight


def assert_close(found, expected, tolerance=TOLERANCE["float32"]):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)
