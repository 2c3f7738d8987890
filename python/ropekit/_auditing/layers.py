"""Judges each layer from all that was seen of it."""

import math
from dataclasses import dataclass

import numpy as np

from ropekit._auditing.rotations import RotationJudge, Runs
from ropekit._auditing.scores import Scale, is_still, response, scale_faults, scale_of, wanted_scale
from ropekit._auditing.trials import Trial
from ropekit._auditing.verdict import Verdict
from ropekit._auditing.watcher import Seen, Softmax, Step
from ropekit._model import Model
from ropekit._report import Fault


@dataclass
class Evidence:
    """Each run has what was seen of every layer, by its number."""

    trials: dict[Trial, dict[int, Seen]]
    filled: dict[int, Seen]  # In this run every rotation gave `constant`.
    zeros: dict[int, Seen]
    constant: float
    early_multipliers: list[float]  # There is one for each layer that the model holds.

    def has_softmax(self) -> bool:
        return any(step.softmax for seen in self.filled.values() for step in seen.steps)


def judge_layers(model: Model, evidence: Evidence, verdict: Verdict) -> None:
    rotations = RotationJudge(model, verdict)
    has_indexer = False
    for number in range(len(evidence.early_multipliers)):
        faults = LayerJudge(model, number, evidence, verdict).faults(rotations)
        indexed = {trial: run[number].indexer.rotations for trial, run in evidence.trials.items()}
        if any(indexed.values()):
            has_indexer = True
            if model.indexer:
                faults += rotations.faults(number, indexed, is_indexer=True)
            else:
                verdict.miss("the indexer, of which the source says nothing", number)
        verdict.faults += dict.fromkeys(faults)
    if model.indexer and not has_indexer:
        verdict.miss("the rotation of the indexer")


class LayerJudge:
    def __init__(self, model: Model, number: int, evidence: Evidence, verdict: Verdict) -> None:
        self._layer = model.layers[number]
        self._number = number
        self._evidence = evidence
        self._verdict = verdict
        self._attention = self._layer._rope.known_attention
        shares_keys = self._attention and self._attention.key_layers_back
        self._rotated_tensors = 0 if not self._layer.rotary_dim else 1 if shares_keys else 2

    def faults(self, rotations: RotationJudge) -> list[Fault]:
        evidence, number = self._evidence, self._number
        steps = {trial: run[number].attentions() for trial, run in evidence.trials.items()}
        attends = self._attention is not None and self._attention.kind != "none"
        faults = []
        for index in range(max(attends or self._rotated_tensors > 0, *map(len, steps.values()))):
            runs = {trial: step_at(own, index).rotations for trial, own in steps.items()}
            # A padded batch may attend once for each sequence.
            if index and not any(runs.values()) and index >= len(evidence.filled[number].steps):
                continue
            found = rotations.faults(number, runs) or self._skipped_trials(runs)
            if attends or self._attention is None:
                found = self._with_scores(found, runs, index)
            faults += found
        return faults

    def _unrotated(self, message: str, cure: str) -> Fault:
        return Fault("unrotated", self._number, message, cure)

    def _skipped_trials(self, runs: Runs) -> list[Fault]:
        """Models often rotate by other lines of code when they have a cache."""
        usual = min(self._rotated_tensors, max(map(len, runs.values())))
        for trial, rotations in runs.items():
            if len(rotations) < usual:
                text = f"in {trial.name}, {'Q or K' if rotations else 'it'} was not rotated"
                return [self._unrotated(text, "rotate both, with a cache and without one")]
        return []

    def _with_scores(self, found: list[Fault], runs: Runs, index: int) -> list[Fault]:
        """The faults that were `found` in the rotations, with those that the scores show."""
        layer, number, evidence = self._layer, self._number, self._evidence
        steps = evidence.filled[number].attentions()
        filled = step_at(steps, index)
        zeros = step_at(evidence.zeros[number].attentions(), index)
        lacks_rotation = len(filled.rotations) < self._rotated_tensors
        if filled.softmax is None or zeros.softmax is None:
            self._note_lack_of_softmax(lacks_rotation)
            return found
        stillness = is_still(filled.softmax)
        if stillness is False:
            self._verdict.miss("code that makes the scores depend on positions", number)
            return found

        measured = self._response(steps[: index + 1], filled.softmax, zeros.softmax)
        scale = scale_of(layer, filled.softmax, measured)
        # One call may rotate Q and K together, and an attention may reuse those of the last.
        if lacks_rotation and not (measured and measured.is_near(wanted_scale(layer) or math.nan)):
            if stillness is None:
                self._verdict.miss("the rotation", number)
                return found
            text = f"{'Q or K' if filled.rotations else 'it'} was not rotated"
            return [*found, self._unrotated(text, "this layer must rotate Q and K")]
        if stillness and measured and measured.value == 0 and layer.rotary_dim:
            text = "the rotated Q and K do not reach the softmax"
            return [*found, self._unrotated(text, "use what the rotation returns")]
        if scale:
            scale = Scale(scale.value * evidence.early_multipliers[number], scale.tolerance)
            if self._holds_the_gain(scale, runs):
                return [fault for fault in found if fault.kind != "gain"]
        return found + scale_faults(number, layer, scale, self._verdict)

    def _note_lack_of_softmax(self, lacks_rotation: bool) -> None:
        if lacks_rotation:
            self._verdict.miss("the rotation and the softmax scale", self._number)
        elif self._attention is None and self._evidence.has_softmax():
            self._verdict.note("there is no softmax, as in linear attention", self._number)
        else:
            self._verdict.miss("the softmax scale", self._number)

    def _response(self, steps: list[Step], filled: Softmax, zeros: Softmax) -> Scale | None:
        widths = [step.rotations[0].after.shape[-1] for step in steps if step.rotations]
        return response(filled, zeros, self._evidence.constant**2 * widths[-1]) if widths else None

    def _holds_the_gain(self, scale: Scale, runs: Runs) -> bool:
        """If whole heads rotate, an engine may put the gain's square into its softmax scale."""
        layer, wanted = self._layer, wanted_scale(self._layer)
        if wanted is None or layer.rotary_dim != layer.head_dim or scale.is_near(wanted):
            return False
        for trial, rotations in runs.items():
            gains = [np.linalg.norm(each.after) / np.linalg.norm(each.before) for each in rotations]
            needed = wanted * layer.gain(layer._rope.length or trial.length) ** 2
            if len(gains) != 2 or not math.isclose(
                scale.value * math.prod(gains), needed, rel_tol=scale.tolerance
            ):
                return False
        return True


def step_at(steps: list[Step], index: int) -> Step:
    return steps[index] if index < len(steps) else Step()
