"""Holds the rotations that were seen in a layer against the checkpoint's."""

import dataclasses
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from ropekit._auditing.seen import Rotation, Values, as_bthd, random_signs, token_dim
from ropekit._auditing.trials import Trial
from ropekit._auditing.verdict import Verdict
from ropekit._diagnose import Dump, Findings, diagnose, without_a_dump
from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._report import Fault

# The rotations that lead up to one softmax, in each trial.
Runs = dict[Trial, list[Rotation]]


class RotationJudge:
    def __init__(self, model: Model, verdict: Verdict) -> None:
        self._model = model
        self._verdict = verdict
        self._findings: dict[object, Findings] = {}

    def faults(self, number: int, runs: Runs, is_indexer: bool = False) -> list[Fault]:
        """Prompts decide first, because one decoded token can have many explanations."""
        layer = self._model.indexer if is_indexer else self._model.layers[number]
        assert layer is not None
        runs = self._placed(number, runs)
        for rotation in (each for rotations in runs.values() for each in rotations):
            if layer.rotary_dim and rotation.before.shape[-1] > (layer.head_dim or 0):
                text = f"its heads have {rotation.before.shape[-1]} dims; the model says "
                cure = "read head_dim, and do not work it out from hidden_size"
                return [Fault("window", number, text + str(layer.head_dim), cure)]

        def findings_of(trials: list[Trial]) -> Findings:
            return self._diagnosis("indexer" if is_indexer else number, layer, trials, runs)

        by_plan = [of_prompts(trials, findings_of) for trials in prompts_by_plan(layer, runs)]
        wrong = [each for each in by_plan if each.faults]
        named = [each for each in wrong if all(fault.kind != "unknown" for fault in each.faults)]
        faults: list[Fault] = []
        if by_plan:
            shown = (named or wrong or by_plan)[0]
            faults += shown.faults
            if layer.rotary_dim or faults:
                self._verdict.draw((layer, *(fault.message for fault in faults)), shown.chart)
            for blind_spot in by_plan[0].blind_spots:
                if not faults and "needs an image" not in blind_spot:
                    self._verdict.miss(blind_spot.replace("this dump", "the trials"), number)
        for trial in runs:
            if not trial.is_prompt:
                faults += further_faults(trial, findings_of([trial]), faults)
        place = "in the indexer, " * is_indexer
        return [
            dataclasses.replace(without_a_dump(fault), layer=number, message=place + fault.message)
            for fault in faults
        ]

    def _placed(self, number: int, runs: Runs) -> Runs:
        """Keeps Q and K where the position of each of their heads is known."""
        kept = {
            trial: [each for each in rotations[:2] if token_dim(each.before.shape, trial)]
            for trial, rotations in runs.items()
        }
        if any(len(kept[trial]) < len(rotations) for trial, rotations in runs.items()):
            self._verdict.miss("a rotation of something else, such as pooled keys", number)
            # One pooled key looks like one decoded token.
            kept = {trial: own for trial, own in kept.items() if not trial.is_cached}
        for trial, rotations in kept.items():
            if not all(each.reached_positions for each in rotations):
                self._verdict.miss("long positions, as the rotation takes no `offset`", number)
                kept[trial] = []
        return {trial: rotations for trial, rotations in kept.items() if rotations}

    def _diagnosis(
        self, name: int | str, layer: Layer, trials: list[Trial], runs: Runs
    ) -> Findings:
        dumps = list(dumps_of(layer, {trial: runs[trial] for trial in trials}))
        key = layer, *trials, *(hashlib.sha256(dump.after.tobytes()).digest() for dump in dumps)
        if key not in self._findings:
            self._findings[key] = diagnose(self._model, name, dumps)
        return self._findings[key]


def of_prompts(trials: list[Trial], findings_of: Callable[[list[Trial]], Findings]) -> Findings:
    """Together the prompts measure best. If they differ, the longest wrong one speaks for all."""
    joint = findings_of(trials)
    if len(trials) == 1 or not any(re.search(r"sequences? \d", f.message) for f in joint.faults):
        return joint
    for trial in reversed(trials):
        if (own := findings_of([trial])).faults:
            return dataclasses.replace(own, faults=tuple(placed(f, trial) for f in own.faults))
    return joint


def placed(fault: Fault, trial: Trial) -> Fault:
    return dataclasses.replace(fault, message=f"in {trial.name}, {fault.message}")


def prompts_by_plan(layer: Layer, runs: Runs) -> list[list[Trial]]:
    """The longest come first, since they measure best."""
    groups = defaultdict(list)
    for trial, rotations in runs.items():
        if trial.is_prompt:
            shapes = tuple(each.before.shape for each in rotations)
            groups[layer.max_length(layer._rope.length or trial.length), shapes].append(trial)
    return sorted(groups.values(), key=lambda trials: -trials[-1].length)


def further_faults(trial: Trial, findings: Findings, known: list[Fault]) -> Iterator[Fault]:
    """What a trial that is no plain prompt adds to the `known` faults."""
    own_kind = "axes" if trial.has_image else "position_offset"
    kinds = {fault.kind for fault in known}
    for fault in findings.faults:
        # Prompts are rotated rightly, so a decoded token that stands still was given position 0.
        if fault.kind == "unrotated" and trial.tokens == 1 and not known:
            text = "the token got position 0, as if the cache's offset were dropped"
            yield placed(dataclasses.replace(fault, kind="position_offset", message=text), trial)
        elif not known or (fault.kind == own_kind and own_kind not in kinds):
            yield placed(fault, trial)


def names_of(rotations: list[Rotation]) -> list[str]:
    sizes = [each.before.size for each in rotations]
    if len(sizes) == 2 and (rotations[0].is_one_of_two or sizes[0] != sizes[1]):
        return ["q", "k"] if sizes[0] >= sizes[1] else ["k", "q"]
    return [f"rotation {index + 1} of {len(sizes)}" for index in range(len(sizes))]


def dumps_of(layer: Layer, runs: Runs) -> Iterator[Dump]:
    """Each trial gives its own sequences."""
    positions = np.concatenate([trial.positions for trial in runs], 1).astype(np.float64)
    for index, name in enumerate(names_of(next(iter(runs.values())))):
        before = np.concatenate([as_bthd(own[index].before, trial) for trial, own in runs.items()])
        after = np.concatenate([as_bthd(own[index].after, trial) for trial, own in runs.items()])
        yield Dump(name, *whole_heads(layer, before, after), positions)


def whole_heads(layer: Layer, before: Values, after: Values) -> tuple[Values, Values]:
    """A slice of the wrong width gets the rest of its head, which the engine leaves as it is."""
    width = before.shape[-1]
    if not layer.rotary_dim or width in (layer.head_dim, layer.rotary_dim):
        return before, after
    rest = random_signs((*before.shape[:-1], (layer.head_dim or 0) - width), seed=0)
    order = -1 if layer.rotary_offset else 1
    return np.concatenate([before, rest][::order], -1), np.concatenate([after, rest][::order], -1)
