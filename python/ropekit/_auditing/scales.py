"""Judges whether the rotated Q and K reach the softmax, and by what scale."""

import math

from ropekit._auditing.scores import Scale, is_still, responses
from ropekit._auditing.seen import Softmax, Step
from ropekit._auditing.trials import Trial
from ropekit._auditing.verdict import Verdict
from ropekit._layer import Layer
from ropekit._report import Fault


def rotated_tensors(layer: Layer) -> int:
    known = layer._rope.known_attention
    return 0 if not layer.rotary_dim else 1 if known and known.key_layers_back else 2


def wanted_scale(layer: Layer) -> float | None:
    """For a family whose attention is not known, this is the usual one."""
    if known := layer._rope.known_attention:
        return known.softmax_scale
    return layer.softmax_multiplier / math.sqrt(layer.head_dim) if layer.head_dim else None


class ScoreJudge:
    def __init__(
        self, layer: Layer, number: int, constant: float, early_factor: float, verdict: Verdict
    ) -> None:
        """`early_factor` is the part of the scale that is applied before the rotation."""
        self._layer = layer
        self._known = layer._rope.known_attention
        self._wanted = wanted_scale(layer) or math.nan
        self._number = number
        self._constant = constant
        self._early_factor = early_factor
        self._verdict = verdict

    def _miss(self, text: str) -> tuple[None, list[Fault]]:
        self._verdict.miss(text, self._number)
        return None, []

    def _fault(self, kind: str, trial: Trial, message: str, cure: str) -> list[Fault]:
        place = f"in {trial.name}, " * trial.is_cached
        return [Fault(kind, self._number, place + message, cure)]

    def note_lack_of_softmax(self, step: Step, others_have_one: bool) -> None:
        if len(step.rotations) < rotated_tensors(self._layer):
            self._miss("the rotation and the softmax scale")
        elif self._known is None and others_have_one:
            self._verdict.note("there is no softmax, as in linear attention", self._number)
        else:
            self._miss("the softmax scale")

    def read(self, trial: Trial, step: Step, rotating: Step) -> tuple[Scale | None, list[Fault]]:
        """The scale, or else the faults that hide it. Q and K were rotated in `rotating`."""
        softmax = step.softmax
        if softmax is None or len(softmax.scores) != trial.batch:
            return self._miss(f"the scores in {trial.name}")
        stillness = is_still(softmax)
        if stillness is False:
            place = f" in {trial.name}" * trial.is_cached
            return self._miss(f"code that makes the scores depend on positions{place}")
        stated = self._stated_scale(softmax)
        if not self._layer.rotary_dim:
            return (stated, []) if stated else self._miss("the softmax scale")
        # One call may rotate Q and K together, so a lack of calls alone proves nothing.
        lacks_rotation = len(rotating.rotations) < rotated_tensors(self._layer)
        if stillness is None:
            is_settled = stated and not lacks_rotation
            return (stated, []) if is_settled else self._miss("whether Q and K reach the softmax")

        width = rotating.rotations[0].after.shape[-1] if rotating.rotations else 1
        plain, signed = responses(softmax, self._constant**2 * width)
        measured = self._with_early_factor(plain, softmax).times(1 / self._query_scale(trial))
        if plain.value != 0 and plain.times(1, signed.tolerance).is_near(signed.value):
            return stated or self._latent_scale(softmax) or measured, []
        if lacks_rotation:
            text = f"{'Q or K' if rotating.rotations else 'it'} was not rotated"
            return None, self._fault("unrotated", trial, text, "this layer must rotate Q and K")
        if measured.is_near(self._wanted):
            text = "Q and K reach the softmax with their dims in different orders"
            return None, self._fault("pairing", trial, text, "reorder both, or neither")
        text = "the rotated Q or K does not reach the softmax"
        cure = "attend to what the rotation returns, and store that in the cache"
        return None, self._fault("unrotated", trial, text, cure)

    def _with_early_factor(self, scale: Scale, softmax: Softmax) -> Scale:
        return scale.times(self._early_factor, 2 * softmax.epsilon * (self._early_factor != 1))

    def _query_scale(self, trial: Trial) -> float:
        if self._known is None or not self._known.query_scale.beta:
            return 1.0
        scale, position = self._known.query_scale, int(trial.positions.min())
        return 1 + scale.beta * math.log1p((position + scale.offset) // scale.period)

    def _stated_scale(self, softmax: Softmax) -> Scale | None:
        """Without a rotation, or with a norm after it, only the attention's own argument tells."""
        if softmax.stated_scale is None:
            return None
        stated = Scale(softmax.stated_scale)
        if self._known is None:
            return stated if stated.is_near(self._wanted) or not self._layer.rotary_dim else None
        if not self._layer.rotary_dim:
            return self._with_early_factor(stated, softmax)
        norms = self._known.query_norm, self._known.key_norm
        return (
            stated if any(norm.kind != "none" and norm.after_rotation for norm in norms) else None
        )

    def _latent_scale(self, softmax: Softmax) -> Scale | None:
        """The scale of the dims that do not rotate, if those are scored apart, and wrongly."""
        if (
            not softmax.has_bias
            or not self._layer.rotary_offset
            or softmax.stated_scale in (None, 1)
        ):
            return None
        stated = self._with_early_factor(Scale(softmax.stated_scale or 1), softmax)
        return None if stated.is_near(self._wanted) else stated

    def scale_faults(self, trial: Trial, scale: Scale) -> list[Fault]:
        multiplier = self._layer.softmax_multiplier
        lacks_multiplier = multiplier != 1 and scale.is_near(self._wanted / multiplier)
        if self._known is None and not lacks_multiplier:
            if scale.is_near(self._wanted):
                self._verdict.note("the softmax scale is the usual one; the model's is not known")
            else:
                self._miss(f"whether {scale.value:.4g} is this model's softmax scale")
            return []
        if scale.is_near(self._wanted):
            return []
        text = f"the softmax scale is {scale.value:.4g}; the model says {self._wanted:.4g}"
        if lacks_multiplier:
            cure = f"multiply it by {multiplier:.6g}, which comes from YaRN's mscale_all_dim"
        else:
            cure = "apply `layer.softmax_scale` once; it is not always 1 / sqrt(head_dim)"
        return self._fault("softmax_scale", trial, text, cure)
