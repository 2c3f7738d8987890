"""Judges what lies between a layer's rotations and its softmax, from the scores of two runs.

In one run every rotation gives zeros, and in the other a constant. The scores then differ by the
softmax scale times that constant's own product, wherever the engine applies the scale.
"""

import math
from dataclasses import dataclass

import numpy as np

from ropekit._auditing.verdict import Verdict
from ropekit._auditing.watcher import Softmax
from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._report import Fault

# A score below this has been masked.
MASKED = -1e4
# A scale is a float32, which engines work out in several steps.
SCALE_TOLERANCE = 1e-4
# Scores that are rounded by more than this share of their difference must not excuse any scale.
LOOSEST_TOLERANCE = 0.1


def constant_for(model: Model) -> float:
    """A soft cap leaves small scores as they are. Large ones stand out from a latent's part."""
    known = (layer._rope.known_attention for layer in model.layers)
    return 1 / 128 if any(each and each.softcap for each in known) else 1.0


@dataclass(frozen=True)
class Scale:
    value: float
    tolerance: float

    def is_near(self, other: float) -> bool:
        return math.isclose(self.value, other, rel_tol=self.tolerance)


def is_still(softmax: Softmax) -> bool | None:
    """Whether all pairs of tokens score alike. It is None if the scores show nothing."""
    queries, keys = np.tril_indices(softmax.scores.shape[1], m=softmax.scores.shape[2])
    scores = softmax.scores[:, queries, keys]
    scores = scores[:, ~(scores < MASKED).any(0)]
    if not np.isfinite(scores).all() or not scores.any():
        return None
    # A latent's scores are summed in the model's type, and tokens may be summed in other orders.
    allowed = max(4 * softmax.epsilon, 1e-4) * np.abs(scores).max()
    return bool(np.ptp(scores, axis=1).max() <= allowed)


def response(filled: Softmax, zeros: Softmax, product: float) -> Scale | None:
    """The scale by which `product`, that of the constant with itself, reached the scores."""
    high, low = (float(softmax.scores[:, 0, 0].mean()) for softmax in (filled, zeros))
    if not math.isfinite(high - low):
        return None
    rounding = 2 * filled.epsilon * (abs(high) + abs(low)) / (abs(high - low) or 1)
    return Scale((high - low) / product, SCALE_TOLERANCE + min(rounding, LOOSEST_TOLERANCE))


def scale_of(layer: Layer, softmax: Softmax, measured: Scale | None) -> Scale | None:
    """Without a rotation, or with a norm after it, only the attention's own argument tells."""
    stated = None if softmax.stated_scale is None else Scale(softmax.stated_scale, SCALE_TOLERANCE)
    attention = layer._rope.known_attention
    if attention is None:
        is_usual = stated and stated.is_near(wanted_scale(layer) or 0)
        return stated if is_usual else measured or stated
    norms = attention.query_norm, attention.key_norm
    is_normed_after = any(norm.kind != "none" and norm.after_rotation for norm in norms)
    return stated if is_normed_after or not layer.rotary_dim else measured


def wanted_scale(layer: Layer) -> float | None:
    """For a family whose attention is not known, this is the usual one."""
    if attention := layer._rope.known_attention:
        return attention.softmax_scale
    return layer.softmax_multiplier / math.sqrt(layer.head_dim) if layer.head_dim else None


def scale_faults(number: int, layer: Layer, scale: Scale | None, verdict: Verdict) -> list[Fault]:
    wanted = wanted_scale(layer)
    if scale is None or wanted is None:
        verdict.miss("the softmax scale", number)
        return []
    multiplier = layer.softmax_multiplier
    lacks_multiplier = multiplier != 1 and scale.is_near(wanted / multiplier)
    if layer._rope.known_attention is None and not lacks_multiplier:
        if scale.is_near(wanted):
            verdict.note("the softmax scale is the usual one; this family's own is not known")
        else:
            verdict.miss(f"whether {scale.value:.4g} is this family's softmax scale", number)
        return []
    if scale.is_near(wanted):
        return []
    message = f"the softmax scale is {scale.value:.4g}; the model says {wanted:.4g}"
    if lacks_multiplier:
        cure = f"multiply it by {multiplier:.6g}, which comes from YaRN's mscale_all_dim"
    else:
        cure = "take `layer.softmax_scale`, which is not always 1 / sqrt(head_dim)"
    return [Fault("softmax_scale", number, message, cure)]
