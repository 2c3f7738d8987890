"""Judges what lies between a layer's rotations and its softmax, from the scores of two runs.

In one run every rotation gives zeros, and in the other a constant. The scores then differ by the
softmax scale times that constant's own product, wherever the engine applies the scale.
"""

import math
from dataclasses import dataclass

import numpy as np

from ropekit._auditing.verdict import Verdict
from ropekit._auditing.watcher import Softmax, Step
from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._report import Fault

# A score below this has been masked.
MASKED = -1e4
# A scale is a float32, which engines work out in several steps.
SCALE_TOLERANCE = 1e-4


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
    visible = np.tri(*softmax.scores.shape[1:], dtype=bool) & ~(softmax.scores < MASKED).any(0)
    scores = softmax.scores[:, visible]
    if not np.isfinite(scores).all() or not scores.any():
        return None
    # A latent's scores are summed in the model's type, and tokens may be summed in other orders.
    allowed = max(4 * softmax.epsilon, 1e-4) * np.abs(scores).max()
    return bool(np.ptp(scores, axis=1).max() <= allowed)


def measured_scale(layer: Layer, filled: Step, zeros: Step, constant: float) -> Scale | None:
    assert filled.softmax and zeros.softmax
    attention = layer._rope.known_attention
    norms = (attention.query_norm, attention.key_norm) if attention else ()
    is_normed_after = any(norm.kind != "none" and norm.after_rotation for norm in norms)
    if not layer.rotary_dim or is_normed_after:
        stated = filled.softmax.stated_scale
        return None if stated is None else Scale(stated, SCALE_TOLERANCE)
    high, low = (float(step.softmax.scores[:, 0, 0].mean()) for step in (filled, zeros))
    if not math.isfinite(high - low):
        return None
    rounding = 2 * filled.softmax.epsilon * (abs(high) + abs(low)) / (abs(high - low) or 1)
    product = constant**2 * filled.rotations[0].after.shape[-1]
    return Scale((high - low) / product, SCALE_TOLERANCE + rounding)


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
