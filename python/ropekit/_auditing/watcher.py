"""Stands between a model and its rotations and softmaxes, and notes what they do.

A rotation runs a second time, on random values, so that nothing depends on the model's weights.
"""

import contextlib
import inspect
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from ropekit._auditing.engine import Engine, Values
from ropekit._auditing.trials import Trial
from ropekit._call import Array

# Scores are kept for so few tokens that no window, chunk or scale of Q comes into play.
SCORED_TOKENS = 4


@dataclass
class Rotation:
    """One tensor, in the shape that the model gave it."""

    before: Values
    after: Values
    result: Array  # What the model got, by which a second rotation of it is recognised.
    is_one_of_two: bool  # The call rotated Q and K together.
    reached_positions: bool


@dataclass
class Softmax:
    scores: npt.NDArray[np.float64]  # [heads, queries, keys], of the first few tokens.
    epsilon: float  # That of the type in which they were computed.
    stated_scale: float | None  # What a fused attention was given.


@dataclass
class Step:
    """The rotations that lead up to one softmax. Most layers take one such step."""

    rotations: list[Rotation] = field(default_factory=list)
    has_attended: bool = False
    softmax: Softmax | None = None


@dataclass
class Seen:
    """One layer in one run."""

    steps: list[Step] = field(default_factory=list)
    indexer: Step = field(default_factory=Step)

    def open_step(self) -> Step:
        if not self.steps or self.steps[-1].has_attended:
            self.steps.append(Step())
        return self.steps[-1]

    def attentions(self) -> list[Step]:
        """A rotation after the last softmax is that of its output, and not of Q or K."""
        return [step for step in self.steps if step.has_attended] or self.steps


class Watcher:
    def __init__(
        self, engine: Engine, stacks: Sequence[Sequence[Any]], on_layer: Callable[[int], None]
    ) -> None:
        self.layers = [layer for stack in stacks for layer in stack]
        self._engine = engine
        self._on_layer = on_layer
        self._thread = threading.get_ident()
        places = defaultdict(set)
        for stack in stacks:
            for number, layer in enumerate(stack):
                for path, module in engine.named_modules(layer):
                    places[id(module)].add((number, "index" in path))
        # A module that layers share says nothing of which one is running.
        self._places = {key: own.pop() for key, own in places.items() if len(own) == 1}
        self._distinct: dict[tuple[Any, ...], Values] = {}
        self._seen: dict[int, Seen] | None = None
        self._tokens = 0
        self._constant: float | None = None
        self._is_looking = True

    def run(self, trial: Trial, constant: float | None = None) -> dict[int, Seen]:
        """With a `constant`, every rotation gives just that, and the scores are kept.

        All tokens then also enter each layer alike, so nothing should tell their scores apart.
        """
        step = self._engine.prepare(trial)
        seen: dict[int, Seen] = defaultdict(Seen)
        self._seen, self._tokens, self._constant = seen, trial.positions.shape[2], constant
        try:
            step()
        finally:
            self._seen = None
        return seen

    @property
    def is_watching(self) -> bool:
        return self._seen is not None and threading.get_ident() == self._thread

    @contextlib.contextmanager
    def looking_away(self) -> Iterator[None]:
        """For the inside of a call that has been noted as a whole."""
        was_looking = self._is_looking
        if not self.is_watching:
            yield
            return
        self._is_looking = False
        try:
            yield
        finally:
            self._is_looking = was_looking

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

    def layer_arguments(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """What a layer is to be called with, whose hidden states come first."""
        if (
            not self.is_watching
            or self._constant is None
            or not args
            or not self._is_float(args[0])
        ):
            return tuple(args)
        token = random_values(args[0].shape[-1:], seed=0)
        return self._engine.array_like(np.broadcast_to(token, args[0].shape), args[0]), *args[1:]

    def rotate(self, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Makes a call that may be a rotation. It is one if its results have operands' shapes."""
        running = self._running_layer()
        if running is None:
            return stock(*args, **kwargs)
        seen, is_indexer = running
        # An indexer's RoPE module may belong to the attention itself.
        is_indexer |= bool(args) and self._places.get(id(args[0]), (0, False))[1]

        def call(replacements: dict[int | str, Array]) -> Any:
            with self.looking_away():
                return stock(
                    *[replacements.get(index, x) for index, x in enumerate(args)],
                    **{name: replacements.get(name, x) for name, x in kwargs.items()},
                )

        result = call({})
        operands = self._operands(listed(result), {**dict(enumerate(args)), **kwargs})
        if not operands:
            return result
        step = seen.indexer if is_indexer else seen.open_step()
        # A rotation that is not recognised as the second of a tensor must show in the scores.
        is_known = len(step.rotations) < 2 or any(
            each.result is x for each in step.rotations for x in operands.values()
        )
        if self._constant is not None and not is_indexer and is_known:
            filled = [
                self._engine.array_like(np.full(x.shape, self._constant, np.float32), x)
                for x in listed(result)
            ]
            result = tuple(filled) if isinstance(result, (tuple, list)) else filled[0]
        self._probe(call, operands, listed(result), step.rotations)
        return result

    def _is_float(self, x: object) -> bool:
        return isinstance(x, self._engine.array_type) and self._engine.epsilon_of(x) > 0

    def _operands(self, results: list[Any], given: dict[Any, Any]) -> dict[int | str, Array]:
        """The argument that each result comes from; empty unless each has one."""
        operands: dict[int | str, Array] = {}
        unused = {key: x for key, x in given.items() if self._is_float(x) and x.ndim > 2}
        for result in results:
            shape = result.shape if self._is_float(result) else None
            key = next((key for key, x in unused.items() if x.shape == shape), None)
            if key is None:
                return {}
            operands[key] = unused.pop(key)
        return operands

    def _probe(
        self,
        call: Callable[[dict[int | str, Array]], Any],
        operands: dict[int | str, Array],
        results: list[Array],
        rotations: list[Rotation],
    ) -> None:
        engine = self._engine
        earlier = [next((r for r in rotations if r.result is x), None) for x in operands.values()]
        probes = {
            key: engine.array_like(
                first.after if first else random_values(x.shape, len(rotations) + index), x
            )
            for index, ((key, x), first) in enumerate(zip(operands.items(), earlier, strict=True))
        }
        befores = [self._kept(x) for x in probes.values()]
        afters = [self._kept(x) for x in listed(call(probes))]
        for before, after, result, first in zip(befores, afters, results, earlier, strict=True):
            if first:
                first.after, first.result = after, result
            else:
                is_one_of_two, reached = len(results) == 2, engine.reached_positions()
                rotations.append(Rotation(before, after, result, is_one_of_two, reached))

    def _kept(self, x: Array) -> Values:
        """Layers that rotate alike share one copy, and so one diagnosis."""
        values = self._engine.values_of(x)
        return self._distinct.setdefault((values.shape, values.tobytes()), values)

    def attend(self, q: Array, k: Array, scale: float | None, mask: object) -> None:
        """Notes a fused attention, whose Q and K are [batch, heads, tokens, dims]."""
        step = self._attending_step(q)
        if step is None or self._constant is None:
            return
        queries, keys = (self._engine.values_of(x[0, :, :SCORED_TOKENS]) for x in (q, k))
        keys = keys.repeat(len(queries) // len(keys), 0).astype(np.float64)
        scale = 1 / math.sqrt(q.shape[-1]) if scale is None else float(scale)
        scores = scale * queries @ keys.swapaxes(1, 2)
        # Latent attention may bring the scores of its rotated dims as the mask.
        if self._is_float(mask):
            scores += self._corner(mask)
        step.softmax = Softmax(scores, self._engine.epsilon_of(q), scale)

    def softmax(self, scores: Array) -> None:
        """Notes a softmax, which is an attention's if it is [batch, heads, queries, keys]."""
        step = self._attending_step(scores)
        if step is not None and self._constant is not None:
            epsilon = self._engine.epsilon_of(scores)
            step.softmax = Softmax(self._corner(scores), epsilon, None)

    def _attending_step(self, x: Array) -> Step | None:
        if x.ndim < 4 or x.shape[-2] != self._tokens or x.shape[-1] < min(self._tokens, 2):
            return None
        running = self._running_layer()
        if running is None or running[1]:
            return None
        step = running[0].open_step()
        step.has_attended = True
        return step

    def _corner(self, scores: Array) -> npt.NDArray[np.float64]:
        count = min(SCORED_TOKENS, self._tokens)
        corner = self._engine.values_of(scores[..., :count, :count]).astype(np.float64)
        return corner.reshape(-1, *corner.shape[-2:])


def listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def random_values(shape: Sequence[int], seed: int) -> Values:
    return np.random.default_rng(seed).standard_normal(tuple(shape), np.float32)
