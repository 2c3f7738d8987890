"""Reads from a layer's scores what lies between its rotations and its softmax.

Each rotation gives zeros in the first sequence of a batch, a constant in the second, and that
constant with mixed signs in the third. If Q and K reach the softmax in the same order of dims, the
last two score alike, and exceed the first by the softmax scale times the constant's own product.
"""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from ropekit._auditing.seen import Softmax, Values, random_signs
from ropekit._model import Model

# Scores are kept for so few queries that a scale of Q by position does not come into play.
SCORED_QUERIES = 4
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


def filled(shape: tuple[int, ...], constant: float) -> Values:
    """What a rotation is taken to have returned."""
    signs = random_signs(shape[-1:], seed=0)
    rows = np.stack([0 * signs, np.abs(signs), signs])[np.arange(shape[0]) % 3] * np.float32(
        constant
    )
    return np.broadcast_to(np.expand_dims(rows, tuple(range(1, len(shape) - 1))), shape)


@dataclass(frozen=True)
class Scale:
    value: float
    tolerance: float = SCALE_TOLERANCE

    def is_near(self, other: float) -> bool:
        return math.isclose(self.value, other, rel_tol=self.tolerance)

    def times(self, factor: float, rounding: float = 0) -> "Scale":
        return Scale(self.value * factor, self.tolerance + rounding)


def visible_scores(softmax: Softmax) -> npt.NDArray[np.float64]:
    """[batch, heads, pairs of tokens]"""
    return softmax.scores[:, :, ~(softmax.scores < MASKED).any((0, 1))]


def is_still(softmax: Softmax) -> bool | None:
    """Whether all pairs of tokens score alike. It is None if the scores show nothing."""
    scores = visible_scores(softmax)
    if not np.isfinite(scores).all() or not scores.any():
        return None
    # A latent's scores are summed in the model's type, and tokens may be summed in other orders.
    allowed = max(4 * softmax.epsilon, 1e-4) * np.abs(scores).max()
    return bool(np.ptp(scores, axis=2).max() <= allowed)


def responses(softmax: Softmax, product: float) -> tuple[Scale, Scale]:
    """The scales by which `product` reached the scores: that of the constant, then with signs."""
    zeros, constant, signed = map(float, visible_scores(softmax).mean((1, 2)))

    def response(score: float) -> Scale:
        rounding = 2 * softmax.epsilon * (abs(score) + abs(zeros)) / (abs(score - zeros) or 1)
        return Scale(score - zeros).times(1 / product, min(rounding, LOOSEST_TOLERANCE))

    return response(constant), response(signed)
