"""Stands between a model and its modules, rotations and softmaxes, and notes what they do.

It feeds them values of its own, so that nothing depends on the model's weights.
"""

import contextlib
import inspect
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ropekit._auditing.engine import Engine
from ropekit._auditing.origins import Tracer
from ropekit._auditing.scores import SCORED_QUERIES, filled
from ropekit._auditing.seen import Origin, Rotation, Seen, Softmax, Step, Values, random_values
from ropekit._auditing.trials import Aim, Trial
from ropekit._call import Array

# An argument's index or keyword, and its array.
Operands = dict[int | str, Array]


class Watcher:
    _trial: Trial
    _tracer: Tracer
    _tokens: int  # Those of the running call, which may be a cached trial's prompt.

    def __init__(
        self,
        engine: Engine,
        stacks: Sequence[Sequence[Any]],
        constant: float,
        on_layer: Callable[[int], None],
    ) -> None:
        self.layers = [layer for stack in stacks for layer in stack]
        self._engine = engine
        self._constant = constant
        self._on_layer = on_layer
        self._thread = threading.get_ident()
        places = defaultdict(set)
        for stack in stacks:
            for number, layer in enumerate(stack):
                for path, module in layer.named_modules():
                    places[id(module)].add((number, "index" in path))
        # A module that layers share says nothing of which one is running.
        self._places = {key: own.pop() for key, own in places.items() if len(own) == 1}
        self._distinct: dict[tuple[Any, ...], Values] = {}
        self._seen: dict[int, Seen] | None = None
        self._is_looking = True

    def run(self, trial: Trial) -> dict[int, Seen]:
        self._trial, self._tracer = trial, Tracer(trial)
        try:
            # The keys in the cache must be the watcher's own too.
            if trial.aim is Aim.SCORES:
                self._seen, self._tokens = defaultdict(Seen), trial.length - trial.tokens
            watched_call = self._engine.prepare(trial)
            self._seen, self._tokens = defaultdict(Seen), trial.tokens
            watched_call()
            return self._seen
        finally:
            self._seen = None

    @property
    def is_watching(self) -> bool:
        return self._seen is not None and threading.get_ident() == self._thread

    def _aims_at(self, aim: Aim) -> bool:
        return self.is_watching and self._trial.aim is aim

    @contextlib.contextmanager
    def looking_away(self) -> Iterator[None]:
        """For the inside of a call that has been noted as a whole."""
        if not self.is_watching or not self._is_looking:
            yield
            return
        self._is_looking = False
        try:
            yield
        finally:
            self._is_looking = True

    def _running_layer(self) -> tuple[Seen, bool] | None:
        """Also says whether its indexer runs. Not every model calls its layers as modules."""
        if self._seen is None or not self.is_watching or not self._is_looking:
            return None
        frame = inspect.currentframe()
        while frame:
            if "self" in frame.f_code.co_varnames[:1] and (
                place := self._places.get(id(frame.f_locals.get("self")))
            ):
                self._on_layer(place[0])
                return self._seen[place[0]], place[1]
            frame = frame.f_back
        return None

    def _is_float(self, x: object) -> bool:
        return isinstance(x, self._engine.array_type) and self._engine.epsilon_of(x) > 0

    def layer_arguments(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """What a layer is called with. For the scores, all tokens get the same hidden state."""
        if self._aims_at(Aim.ORIGINS):
            self._tracer.forget()
        if not self._aims_at(Aim.SCORES) or not args or not self._is_float(args[0]):
            return tuple(args)
        token = random_values(tuple(args[0].shape[-1:]), seed=0)
        return self._engine.array_like(np.broadcast_to(token, args[0].shape), args[0]), *args[1:]

    def module_output(self, output: Any) -> Any:
        """What a module inside a layer is taken to have returned."""
        if not self._aims_at(Aim.ORIGINS) or not self._is_looking or not self._is_float(output):
            return output
        marked = self._tracer.marked_output(tuple(output.shape))
        return output if marked is None else self._engine.array_like(marked, output)

    def _origin_of(self, x: Array) -> Origin | None:
        is_tracing = self._aims_at(Aim.ORIGINS)
        return self._tracer.origin_of(self._engine.values_of(x)) if is_tracing else None

    def rotate(self, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Makes a call that may be a rotation. It is one if its results have operands' shapes."""
        running = self._running_layer()
        if running is None:
            return stock(*args, **kwargs)
        seen, is_indexer = running
        # An indexer's RoPE module may belong to the attention itself.
        is_indexer |= bool(args) and self._places.get(id(args[0]), (0, False))[1]

        def call(replacements: Operands) -> Any:
            with self.looking_away():
                return stock(
                    *[replacements.get(index, x) for index, x in enumerate(args)],
                    **{name: replacements.get(name, x) for name, x in kwargs.items()},
                )

        arguments: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        given = {key: x for key, x in arguments if self._is_float(x) and x.ndim > 2}
        # The call may write over its operands.
        origins = {key: self._origin_of(x) for key, x in given.items()}
        result = call({})
        operands = self._operands(listed(result), given)
        if not operands:
            return result
        rotations = (seen.indexer if is_indexer else seen.open_step()).rotations
        earlier = [next((r for r in rotations if r.result is x), None) for x in operands.values()]
        # A further rotation that is not known as the second of a tensor must show in the scores.
        if self._aims_at(Aim.SCORES) and not is_indexer and (len(rotations) < 2 or any(earlier)):
            fills = [
                self._engine.array_like(filled(tuple(x.shape), self._constant), x)
                for x in listed(result)
            ]
            result = tuple(fills) if isinstance(result, (tuple, list)) else fills[0]
        probed = self._probe(call, operands, earlier, seed=len(rotations))
        for key, (before, after), own, first in zip(
            operands, probed, listed(result), earlier, strict=True
        ):
            if first:
                first.after, first.result = after, own
            else:
                is_one_of_two, reached = len(operands) == 2, self._engine.reached_positions()
                rotations.append(Rotation(before, after, own, is_one_of_two, reached, origins[key]))
        return result

    def _operands(self, results: list[Any], given: Operands) -> Operands:
        """The argument that each result comes from; empty unless each has one."""
        operands, unused = {}, dict(given)
        for result in results:
            shape = result.shape if self._is_float(result) else None
            key = next((key for key, x in unused.items() if x.shape == shape), None)
            if key is None:
                return {}
            operands[key] = unused.pop(key)
        return operands

    def _probe(
        self,
        call: Callable[[Operands], Any],
        operands: Operands,
        earlier: list[Rotation | None],
        seed: int,
    ) -> list[tuple[Values, Values]]:
        """Repeats a rotation on random values, or on what an earlier rotation made of them."""
        probes: Operands = {}
        for (key, x), first in zip(operands.items(), earlier, strict=True):
            values = first.after if first else random_values(tuple(x.shape), seed + len(probes))
            probes[key] = self._engine.array_like(values, x)
        befores = [self._kept(x) for x in probes.values()]
        return list(zip(befores, map(self._kept, listed(call(probes))), strict=True))

    def _kept(self, x: Array) -> Values:
        """Layers that rotate alike share one copy, which bounds the memory of a large model."""
        values = self._engine.values_of(x)
        return self._distinct.setdefault((values.shape, values.tobytes()), values)

    def attend(self, q: Array, k: Array, scale: float | None, mask: object) -> None:
        """Notes a fused attention, whose Q and K are [batch, heads, tokens, dims]."""
        step = self._attending_step() if q.ndim == 4 else None
        if step and not step.rotations:
            step.attended = [self._origin_of(q), self._origin_of(k)]
        if step is None or not self._aims_at(Aim.SCORES):
            return
        queries = self._engine.values_of(q[:, :, :SCORED_QUERIES]).astype(np.float64)
        keys = self._engine.values_of(k).repeat(q.shape[1] // k.shape[1], 1)
        scale = 1 / math.sqrt(q.shape[-1]) if scale is None else float(scale)
        scores = scale * queries @ keys.swapaxes(2, 3)
        # Latent attention may bring the scores of its rotated dims as the mask.
        if self._is_float(mask):
            scores += self._engine.values_of(mask)[..., :SCORED_QUERIES, :]
        step.softmax = Softmax(scores, self._engine.epsilon_of(q), scale, self._is_float(mask))

    def softmax(self, x: Array) -> None:
        """Notes a softmax, which is an attention's if it is [batch, heads, queries, keys]."""
        has_queries = self.is_watching and x.ndim >= 4 and x.shape[-2] == self._tokens
        step = self._attending_step() if has_queries else None
        if step and self._aims_at(Aim.SCORES):
            # A sink's score may follow those of the keys.
            scores = self._engine.values_of(x[..., :SCORED_QUERIES, : self._trial.length])
            scores = scores.reshape(len(scores), -1, *scores.shape[-2:])
            step.softmax = Softmax(scores.astype(np.float64), self._engine.epsilon_of(x))

    def _attending_step(self) -> Step | None:
        running = self._running_layer()
        if running is None or running[1]:
            return None
        step = running[0].open_step()
        step.has_attended = True
        return step


def listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]
