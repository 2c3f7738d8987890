"""Judges each layer from all that was seen of it."""

import math

import numpy as np

from ropekit._auditing.origins import early_factor, in_stored_order, misplaced_window
from ropekit._auditing.rotations import RotationJudge, Runs
from ropekit._auditing.scales import ScoreJudge, rotated_tensors, wanted_scale
from ropekit._auditing.scores import Scale, constant_for
from ropekit._auditing.seen import Seen, Step
from ropekit._auditing.trials import Aim, Trial
from ropekit._auditing.verdict import Verdict
from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._report import Fault

# What each trial showed of each layer, by its number.
Evidence = dict[Trial, dict[int, Seen]]


class ModelJudge:
    def __init__(
        self, model: Model, evidence: Evidence, folded_scale: float, verdict: Verdict
    ) -> None:
        self._model = model
        self._evidence = evidence
        self._folded_scale = folded_scale
        self._verdict = verdict
        self._rotations = RotationJudge(model, verdict)
        self._constant = constant_for(model)
        all_seen = [seen for run in evidence.values() for seen in run.values()]
        self._has_softmax = any(step.softmax for seen in all_seen for step in seen.steps)
        self._has_indexer = any(seen.indexer.rotations for seen in all_seen)

    def judge(self, layer_count: int) -> None:
        for number in range(layer_count):
            faults = []
            for index in range(self._attention_count(number)):
                faults += self._attention_faults(number, index)
            self._verdict.faults += dict.fromkeys(faults + self._indexer_faults(number))
        if self._model.indexer and not self._has_indexer:
            self._verdict.miss("the rotation of the indexer")

    def _seen(self, number: int, aim: Aim) -> dict[Trial, Seen]:
        return {trial: run[number] for trial, run in self._evidence.items() if trial.aim is aim}

    def _attention_count(self, number: int) -> int:
        layer = self._model.layers[number]
        known = layer._rope.known_attention
        least = int(layer.rotary_dim > 0 or bool(known and known.kind != "none"))
        # A padded batch may attend once for each sequence, so cached trials do not count.
        runs = (run for trial, run in self._evidence.items() if not trial.is_cached)
        return max([least, *(len(run[number].attentions()) for run in runs)])

    def _indexer_faults(self, number: int) -> list[Fault]:
        seen = self._seen(number, Aim.ROTATIONS)
        runs = {trial: own.indexer.rotations for trial, own in seen.items()}
        if not any(runs.values()):
            return []
        if self._model.indexer is None:
            self._verdict.miss("the indexer, of which the source says nothing", number)
            return []
        return self._rotations.faults(number, runs, is_indexer=True)

    def _attention_faults(self, number: int, index: int) -> list[Fault]:
        layer = self._model.layers[number]
        traced = next(iter(self._seen(number, Aim.ORIGINS).values()), Seen()).last_rotating(index)
        origins = [each.origin for each in traced.rotations[:2]]
        runs = {
            trial: in_stored_order(own.attention(index).rotations, origins)
            for trial, own in self._seen(number, Aim.ROTATIONS).items()
        }
        faults = self._rotations.faults(number, runs) or skipped_trials(number, layer, runs)
        faults += self._origin_faults(number, traced)
        known = layer._rope.known_attention
        if known and known.kind == "none":
            return faults

        factor = early_factor(origins or traced.attended) * self._folded_scale
        scores = ScoreJudge(layer, number, self._constant, factor, self._verdict)
        seen = self._seen(number, Aim.SCORES)
        if not any(own.attention(index).softmax for own in seen.values()):
            scores.note_lack_of_softmax(traced, self._has_softmax)
            return faults
        for trial, own in seen.items():
            scale, found = scores.read(trial, own.attention(index), own.last_rotating(index))
            if scale and holds_the_gain(layer, scale, runs):
                faults = [fault for fault in faults if fault.kind != "gain"]
            elif scale:
                found = scores.scale_faults(trial, scale)
            if found or scale is None:
                return faults + found
        return faults

    def _origin_faults(self, number: int, traced: Step) -> list[Fault]:
        layer = self._model.layers[number]
        for rotation in traced.rotations[:2] if layer.rotary_dim else []:
            if rotation.origin is None and rotation.before.shape[-1] == layer.head_dim:
                self._verdict.note("Q or K is taken to come in the order of its weights", number)
            elif rotation.origin is None:
                self._verdict.miss("which dims of a head are split off to be rotated", number)
            elif text := misplaced_window(layer, rotation.origin):
                return [Fault("window", number, text, "check which end of a head is split off")]
        return []


def skipped_trials(number: int, layer: Layer, runs: Runs) -> list[Fault]:
    """Models often rotate by other lines of code when they have a cache."""
    usual = min(rotated_tensors(layer), max(map(len, runs.values()), default=0))
    for trial, rotations in runs.items():
        if len(rotations) < usual:
            text = f"in {trial.name}, {'Q or K' if rotations else 'it'} was not rotated"
            return [Fault("unrotated", number, text, "rotate both, with a cache and without one")]
    return []


def holds_the_gain(layer: Layer, scale: Scale, runs: Runs) -> bool:
    """If whole heads rotate, an engine may put the gain's square into its softmax scale."""
    wanted = wanted_scale(layer)
    if wanted is None or layer.rotary_dim != layer.head_dim or scale.is_near(wanted) or not runs:
        return False
    for trial, rotations in runs.items():
        gains = [np.linalg.norm(each.after) / np.linalg.norm(each.before) for each in rotations]
        needed = wanted * layer.gain(layer._rope.length or trial.length) ** 2
        if len(gains) != 2 or not scale.times(float(math.prod(gains))).is_near(needed):
            return False
    return True
