"""Finds the RoPE faults of a live model."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ropekit._auditing.engine import Engine, NotOffered
from ropekit._auditing.layers import Evidence, ModelJudge
from ropekit._auditing.scores import constant_for
from ropekit._auditing.trials import choose_trials
from ropekit._auditing.verdict import Verdict
from ropekit._auditing.watcher import Watcher
from ropekit._framework import type_name
from ropekit._load import Source, model_of
from ropekit._model import Model
from ropekit._native import Error
from ropekit._report import Report

QUIET_SECONDS = 3.0


def audit(live_model: Any, source: Model | Source | None = None) -> Report:
    """Runs a model of transformers, mlx-lm or mlx-vlm on a few tokens, and names its RoPE faults.

    It judges the text layers and their softmax scale. The weights need not mean anything, and the
    model stays as it was. A run that takes over three seconds shows its progress on stderr.

    It raises Error if the source cannot be read, or has another number of layers.

    Args:
        source: The checkpoint, as `load` takes it or returns it. The default is the config.json
            that the model was loaded from, or else a transformers model's config. A model of
            mlx-lm knows neither, so there it must be given.
    """
    engine = engine_of(live_model)
    against = "the source that was given"
    if source is None:
        source, against = engine.checkpoint()
    model = model_of(source)
    stacks = stacks_of(engine, model, against)
    verdict = Verdict()
    if evidence := gather(engine, stacks, model, verdict):
        ModelJudge(model, evidence, engine.folded_scale, verdict).judge(len(stacks[0]))
    for note in engine.notes:
        verdict.note(note)
    if not engine.takes_position_ids and any(layer.axis_count > 1 for layer in model.layers):
        verdict.note(f"no image was tried, as this model of {engine.name} takes only text")
    if model.vision:
        verdict.note('the vision tower is not audited; give its dump to check, as layer="vision"')
    layers = f"{len(model.layers)} layer{'s' * (len(model.layers) != 1)}"
    return verdict.report(f"{layers} of {model.model_type} in {engine.name}, against {against}")


def stacks_of(engine: Engine, model: Model, against: str) -> list[list[Any]]:
    """The lists of modules that hold the source's layers."""
    count, longest = len(model.layers), max(map(len, engine.stacks()), default=0)
    if longest < count and len(set(model.layers)) == 1 and engine.repeats_layers(count):
        count = longest
    if stacks := [stack for stack in engine.stacks() if len(stack) == count]:
        return stacks
    raise Error(
        f"live_model has {longest} layers, but {against} has {count}; give a source that "
        "describes this model"
    )


def engine_of(live_model: Any) -> Engine:
    if "torch" in sys.modules and isinstance(live_model, sys.modules["torch"].nn.Module):
        from ropekit._engines.transformers_audit import Transformers

        return Transformers(live_model)
    if "mlx.nn" in sys.modules and isinstance(live_model, sys.modules["mlx.nn"].Module):
        from ropekit._engines.mlx_audit import Mlx

        return Mlx(live_model)
    raise Error(
        f"live_model is a {type_name(live_model)}; it must be a model of transformers, mlx-lm or "
        "mlx-vlm. For any other engine there is ropekit.check"
    )


class Progress:
    """One line on stderr, which shows only once the audit has taken a while."""

    def __init__(self, runs: int, layers: int) -> None:
        self.run = 0
        self._runs, self._layers = runs, layers
        self._next_time = time.monotonic() + QUIET_SECONDS
        self._width = 0

    def show(self, layer: int) -> None:
        if time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + QUIET_SECONDS / 6
            self._write(
                f"audit: run {self.run} of {self._runs}, layer {layer + 1} of {self._layers}"
            )

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._width:
                self._write("")

    def _write(self, text: str) -> None:
        self._width = max(self._width, len(text))
        print(f"\r{text:{self._width}}", end="" if text else "\r", file=sys.stderr, flush=True)


def gather(engine: Engine, stacks: list[list[Any]], model: Model, verdict: Verdict) -> Evidence:
    trials = choose_trials(model, engine.takes_position_ids)
    progress = Progress(len(trials), len(stacks[0]))
    watcher = Watcher(engine, stacks, constant_for(model), progress.show)
    evidence, failures = {}, defaultdict(list)
    with progress.shown(), engine.watched(watcher):
        for trial in trials:
            progress.run += 1
            try:
                evidence[trial] = watcher.run(trial)
            except NotOffered as reason:
                verdict.note(f"{trial.name} was not tried, as {reason}")
            except Exception as error:  # A model's own code may raise anything.
                first_line = str(error).strip().partition("\n")[0]
                failures[f"{type(error).__name__}: {first_line:.200}"].append(trial.name)
    for text, names in failures.items():
        verdict.miss(f"{', '.join(dict.fromkeys(names))}: the model raised {text}")
    return evidence
