"""Holds the rotations that were seen in a layer against the checkpoint's."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ropekit._auditing.engine import Values
from ropekit._auditing.trials import Trial
from ropekit._auditing.verdict import Verdict
from ropekit._auditing.watcher import Rotation, random_values
from ropekit._diagnose import Dump, Findings, diagnose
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

        by_plan = [findings_of(trials) for trials in prompts_by_plan(layer, runs)]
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
            if trial.is_cached or trial.has_image:
                faults += further_faults(trial, findings_of([trial]), faults)
        place = "in the indexer, " * is_indexer
        return [dataclasses.replace(f, layer=number, message=place + f.message) for f in faults]

    def _placed(self, number: int, runs: Runs) -> Runs:
        """Keeps Q and K where the position of each of their heads is known."""
        placed = {
            trial: [each for each in rotations[:2] if token_dim(each.before, trial)]
            for trial, rotations in runs.items()
        }
        if any(len(placed[trial]) < len(rotations) for trial, rotations in runs.items()):
            self._verdict.miss("a rotation of something else, such as pooled keys", number)
            # One pooled key looks like one decoded token.
            placed = {trial: own for trial, own in placed.items() if not trial.is_cached}
        for trial, rotations in placed.items():
            if not all(each.reached_positions for each in rotations):
                self._verdict.miss("long positions, as the rotation takes no `offset`", number)
                placed[trial] = []
        return {trial: rotations for trial, rotations in placed.items() if rotations}

    def _diagnosis(
        self, name: int | str, layer: Layer, trials: list[Trial], runs: Runs
    ) -> Findings:
        key = layer, *((trial, *(id(each.after) for each in runs[trial])) for trial in trials)
        if key not in self._findings:
            dumps = list(dumps_of(layer, {trial: runs[trial] for trial in trials}))
            found = diagnose(self._model, name, dumps)
            faults = tuple(with_starts(fault, dumps[0]) for fault in found.faults)
            self._findings[key] = dataclasses.replace(found, faults=faults)
        return self._findings[key]


def with_starts(fault: Fault, dump: Dump) -> Fault:
    """The reader did not choose the sequences, so a message that numbers them must place them."""
    if not re.search(r"sequences? \d", fault.message):
        return fault
    starts = ", ".join(f"{start:.0f}" for start in dump.positions[0, :, 0])
    return dataclasses.replace(fault, message=f"{fault.message} (sequences start at {starts})")


def prompts_by_plan(layer: Layer, runs: Runs) -> list[list[Trial]]:
    """The longest come first, since they measure best."""
    groups = defaultdict(list)
    for trial, rotations in runs.items():
        if not trial.is_cached and not trial.has_image:
            shapes = tuple(each.before.shape for each in rotations)
            groups[layer.max_length(layer._rope.length or trial.length), shapes].append(trial)
    return sorted(groups.values(), key=lambda trials: -trials[-1].length)


def further_faults(trial: Trial, findings: Findings, known: list[Fault]) -> Iterator[Fault]:
    """What a trial of decoding or of an image adds to the `known` faults."""
    own_kind = "position_offset" if trial.is_cached else "axes"
    kinds = {fault.kind for fault in known}
    for fault in findings.faults:
        # Prompts are rotated rightly, so a decoded token that stands still was given position 0.
        is_dropped = fault.kind == "unrotated" and trial.is_cached and not known
        kind = "position_offset" if is_dropped else fault.kind
        if not known or (kind == own_kind and kind not in kinds):
            yield dataclasses.replace(fault, kind=kind, message=f"in {trial.name}, {fault.message}")


def token_dim(x: Values, trial: Trial) -> int | None:
    batch, tokens = trial.positions.shape[1:]
    dims = [dim for dim in range(1, x.ndim - 1) if x.shape[dim] == tokens]
    return dims[0] if len(x) == batch and (len(dims) == 1 or (dims and tokens == 1)) else None


def as_bthd(x: Values, trial: Trial) -> Values:
    moved = np.moveaxis(x, token_dim(x, trial) or 1, 1)
    return moved.reshape(*moved.shape[:2], -1, x.shape[-1])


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
    # Signs alone fit every type, so the dump's type is still told from its values.
    rest = np.sign(random_values((*before.shape[:-1], (layer.head_dim or 0) - width), seed=0))
    order = -1 if layer.rotary_offset else 1
    return np.concatenate([before, rest][::order], -1), np.concatenate([after, rest][::order], -1)
