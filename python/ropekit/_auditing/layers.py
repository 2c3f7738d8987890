"""Judges each layer from all that was seen of it."""

import math
from dataclasses import dataclass

import numpy as np

from ropekit._auditing.rotations import RotationJudge, Runs
from ropekit._auditing.scores import Scale, is_still, measured_scale, scale_faults, wanted_scale
from ropekit._auditing.trials import Trial
from ropekit._auditing.verdict import Verdict
from ropekit._auditing.watcher import Seen, Step
from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._report import Fault


@dataclass
class Evidence:
    """Each dict has the layers that showed anything, by their numbers."""

    trials: dict[Trial, dict[int, Seen]]
    filled: dict[int, Seen]  # Here every rotation gave `constant`.
    zeros: dict[int, Seen]
    constant: float
    key_multiplier: float


def judge_layers(model: Model, evidence: Evidence, verdict: Verdict) -> None:
    judge = RotationJudge(model, verdict)
    has_indexer = False
    for number, layer in enumerate(model.layers):
        seen = {trial: run[number] for trial, run in evidence.trials.items()}
        steps = {trial: each.attentions() for trial, each in seen.items()}
        scored = evidence.filled[number].attentions(), evidence.zeros[number].attentions()
        attention = layer._rope.known_attention
        needs_a_step = layer.rotary_dim > 0 or bool(attention and attention.kind != "none")
        faults = []
        for index in range(max(needs_a_step, *map(len, steps.values()))):
            runs = {trial: step_at(own, index).rotations for trial, own in steps.items()}
            found = judge.faults(number, runs)
            filled, zeros = (step_at(own, index) for own in scored)
            found += faults_of_skipped_trials(number, layer, runs, found)
            if attention is None or attention.kind != "none":
                found = with_scores(number, layer, found, runs, filled, zeros, evidence, verdict)
            faults += found
        indexed = {trial: each.indexer.rotations for trial, each in seen.items()}
        if any(indexed.values()):
            has_indexer = True
            if model.indexer:
                faults += judge.faults(number, indexed, is_indexer=True)
            else:
                verdict.miss("the indexer, of which the checkpoint says nothing", number)
        verdict.faults += dict.fromkeys(faults)
    if model.indexer and not has_indexer:
        verdict.miss("the rotation of the indexer")


def step_at(steps: list[Step], index: int) -> Step:
    return steps[index] if index < len(steps) else Step()


def faults_of_skipped_trials(
    number: int, layer: Layer, runs: Runs, found: list[Fault]
) -> list[Fault]:
    """Models often rotate by other lines of code when they have a cache."""
    usual = min(2, max(map(len, runs.values()), default=0))
    for trial, rotations in runs.items():
        if layer.rotary_dim and len(rotations) < usual and not found:
            text = f"in {trial.name}, {'Q or K' if rotations else 'it'} was not rotated"
            return [Fault("unrotated", number, text, "rotate both, with a cache and without one")]
    return []


def with_scores(
    number: int,
    layer: Layer,
    found: list[Fault],
    runs: Runs,
    filled: Step,
    zeros: Step,
    evidence: Evidence,
    verdict: Verdict,
) -> list[Fault]:
    """The faults that were `found` in the rotations, and those that the scores show."""
    attention = layer._rope.known_attention
    needed = 0 if not layer.rotary_dim else 1 if attention and attention.key_layers_back else 2
    if filled.softmax is None or zeros.softmax is None:
        lacks_rotation = len(filled.rotations) < needed
        verdict.miss(f"the {'rotation and the ' * lacks_rotation}softmax scale", number)
        return found
    stillness = is_still(filled.softmax)
    if stillness is False:
        verdict.miss(
            "a part of the scores that follows positions, by code that is not seen", number
        )
        return found
    # One call may rotate Q and K as the heads of one tensor, and then zeros leave no score.
    is_joint = len(filled.rotations) == 1 and stillness and has_both_heads(layer, filled)
    if len(filled.rotations) < needed and not is_joint:
        if stillness is None:
            verdict.miss("the rotation", number)
            return found
        text = f"{'Q or K' if filled.rotations else 'it'} was not rotated"
        return [*found, Fault("unrotated", number, text, "this layer must rotate Q and K")]
    scale = measured_scale(layer, filled, zeros, evidence.constant)
    if scale and scale.value == 0 and needed:
        text = "the rotated Q and K do not reach the softmax"
        return [*found, Fault("unrotated", number, text, "use what the rotation returns")]
    if scale and needed:
        scale = Scale(scale.value * evidence.key_multiplier, scale.tolerance)
    if scale and holds_the_gain(layer, scale, runs):
        return [fault for fault in found if fault.kind != "gain"]
    return found + scale_faults(number, layer, scale, verdict)


def has_both_heads(layer: Layer, step: Step) -> bool:
    attention = layer._rope.known_attention
    shape = step.rotations[0].after.shape[1:-1]
    return attention is not None and attention.query_heads + attention.key_heads in shape


def holds_the_gain(layer: Layer, scale: Scale, runs: Runs) -> bool:
    """If whole heads rotate, an engine may move the gain into its softmax scale, as its square."""
    wanted = wanted_scale(layer)
    if wanted is None or layer.rotary_dim != layer.head_dim or scale.is_near(wanted):
        return False
    for trial, rotations in runs.items():
        gains = [np.linalg.norm(each.after) / np.linalg.norm(each.before) for each in rotations]
        needed = wanted * layer.gain(layer._rope.length or trial.length) ** 2
        if len(gains) != 2 or not scale.is_near(needed / float(math.prod(gains))):
            return False
    return True
