"""`audit` for mlx-lm and mlx-vlm. MLX is lazy, so a run computes only what the watcher reads."""

import contextlib
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt
from mlx.nn.layers.base import Module

from ropekit._auditing.engine import Engine, NotOffered
from ropekit._auditing.seen import Values
from ropekit._auditing.trials import Trial, counting
from ropekit._auditing.watcher import Watcher
from ropekit._engines.hooks import LOCK, Hook, restored, rotation_hooks, wrapped
from ropekit._load import Source
from ropekit._native import Error

# The keys that pad a cache are never computed, unless a model evaluates its own arrays.
LONGEST_CACHE = 8192


class Mlx(Engine):
    array_type = mx.array

    def __init__(self, live_model: Any) -> None:
        is_vlm = any(type(each).__module__.startswith("mlx_vlm.") for each in live_model.modules())
        self.name = "mlx-vlm" if is_vlm else "mlx-lm"
        self._path = getattr(live_model, "model_path", None)
        self._text = getattr(live_model, "language_model", live_model) if is_vlm else live_model
        if not hasattr(self._text, "layers"):
            raise Error("live_model has no layers; give the whole model, as it was loaded")
        self._caches = importlib.import_module(f"{self.name.replace('-', '_')}.models.cache")
        # In mlx-vlm, models with several axes take position ids in place of an offset.
        has_embedding = any("rotary_emb" in module for module in self._text.modules())
        self.takes_position_ids = has_embedding and hasattr(self._text, "get_rope_index")
        # On loading, mlx-lm folds this one into the weights of K.
        self.folded_scale = getattr(getattr(self._text, "args", None), "key_multiplier", 1.0)
        # Adding to a rotation's offset reaches any position without a long cache.
        self._shift = 0
        self._is_shifting = self._has_shifted = False

    def checkpoint(self) -> tuple[Source, str]:
        if self._path:
            return self._path, str(self._path)
        raise Error(
            f"a model of {self.name} holds only the keys that it parsed, and most of its faults "
            "are keys that it dropped; give the checkpoint, as in audit(model, path)"
        )

    def stacks(self) -> list[list[Any]]:
        return [list(self._text.layers)]

    @contextlib.contextmanager
    def watched(self, watcher: Watcher) -> Iterator[None]:
        def rotate(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if not watcher.is_watching:
                return stock(*args, **kwargs)
            if not self._is_shifting:
                self._has_shifted = False
            try:
                return watcher.rotate(self._shifted(stock), *args, **kwargs)
            except (TypeError, ValueError) as error:
                offset = kwargs.get("offset", args[-1] if args else None)
                if isinstance(offset, mx.array) and offset.ndim == 1 and offset.size > 1:
                    raise NotOffered(f"the rotation refuses several offsets: {error}") from error
                raise

        def attend(stock: Callable[..., Any], q: Any, k: Any, *args: Any, **kwargs: Any) -> Any:
            watcher.attend(q, k, kwargs.get("scale"), kwargs.get("mask"))
            return stock(q, k, *args, **kwargs)

        def softmax(stock: Callable[..., Any], scores: Any, *args: Any, **kwargs: Any) -> Any:
            watcher.softmax(scores)
            return stock(scores, *args, **kwargs)

        def enter_layer(stock: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
            return stock(layer, *watcher.layer_arguments(args), **kwargs)

        def leave_module(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return watcher.module_output(stock(*args, **kwargs))

        modules = self._text.modules()
        inner = [module for layer in watcher.layers for module in layer.modules()]
        module_calls = {(type(module), "__call__") for module in inner if callable(module)}
        layer_calls = {(type(layer), "__call__") for layer in watcher.layers if callable(layer)}
        with (
            LOCK,
            restored([*modules, *(vars(module) for module in modules)]),
            compilation_disabled(),
            wrapped(rope_hooks(modules), rotate),
            wrapped([(mx.fast, "scaled_dot_product_attention")], attend),
            wrapped([(mx, "softmax")], softmax),
            wrapped(layer_calls, enter_layer),
            wrapped(module_calls - layer_calls, leave_module),
        ):
            # Dropout would draw from the caller's random numbers.
            for module in modules:
                module._training = False
            yield

    def _shifted(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        """The outermost function that takes an offset gets the shift."""

        def call(*args: Any, **kwargs: Any) -> Any:
            given = with_offset(stock, args, kwargs, self._shift) if self._shift else None
            if self._is_shifting or given is None:
                return stock(*args, **kwargs)
            self._is_shifting = True
            try:
                return stock(*given[0], **given[1])
            finally:
                self._is_shifting, self._has_shifted = False, True

        return call

    def reached_positions(self) -> bool:
        return self._has_shifted or not self._shift

    def prepare(self, trial: Trial) -> Callable[[], object]:
        starts = trial.positions[0, :, 0].tolist()
        self._shift = 0
        if trial.is_cached:
            cache = self._cache_after(starts)
            ids = mx.ones((trial.batch, trial.tokens), mx.int32)
            deltas = {"rope_deltas": ids[:, :1] * 0} if self.takes_position_ids else {}
            return lambda: self._text(ids, cache=cache, **deltas)
        if self.takes_position_ids or starts[0] == 0:
            return lambda: self._run(trial.positions, None)
        long_cache = self._padded_cache(starts[0])
        if long_cache is None:
            long_cache, self._shift = self._new_cache(), starts[0]
        return lambda: self._run(trial.positions, long_cache)

    def _run(self, positions: npt.NDArray[np.int64], cache: list[Any] | None) -> None:
        given = {}
        if self.takes_position_ids:
            shape = (max(len(positions), 3), *positions.shape[1:])
            given["position_ids"] = mx.array(np.broadcast_to(positions, shape), mx.int32)
        self._text(mx.ones(positions.shape[1:], mx.int32), cache=cache, **given)

    def _new_cache(self) -> list[Any]:
        return list(self._caches.make_prompt_cache(self._text))

    def _cache_after(self, lengths: list[int]) -> list[Any]:
        cache = self._new_cache()
        if len(set(lengths)) == 1:
            self._run(counting([0] * len(lengths), lengths[0]), cache)
            return cache
        if not all(hasattr(part, "merge") for part in cache):
            raise NotOffered(f"{self.name} cannot batch this model")
        caches = [self._cache_after([length]) for length in lengths]
        return [parts[0].merge(list(parts)) for parts in zip(*caches, strict=True)]

    def _padded_cache(self, length: int) -> list[Any] | None:
        """A cache of one token and then zeros, so that the model works out a long offset itself."""
        if length > LONGEST_CACHE:
            return None
        cache = self._cache_after([1])
        parts = [part for entry in cache for part in getattr(entry, "caches", [entry])]
        for part in parts if length > 1 else []:
            if not getattr(part, "offset", 0):
                continue
            if not isinstance(getattr(part, "keys", None), mx.array):
                return None
            part.update_and_fetch(
                *(
                    mx.zeros((*x.shape[:2], length - 1, x.shape[3]), x.dtype)
                    for x in (part.keys, part.values)
                )
            )
        return cache if any(getattr(part, "offset", 0) == length for part in parts) else None

    def values_of(self, x: mx.array) -> Values:
        return np.array(x.astype(mx.float32), order="C")

    def array_like(self, values: Values, like: mx.array) -> mx.array:
        return mx.array(values).astype(like.dtype)

    def epsilon_of(self, x: mx.array) -> float:
        return float(mx.finfo(x.dtype).eps) if mx.issubdtype(x.dtype, mx.floating) else 0.0


def rope_hooks(modules: list[Module]) -> list[Hook]:
    hooks = {(mx.fast, "rope"), *rotation_hooks({type(module) for module in modules}, "__call__")}
    functions = []
    for module in modules:
        rope = getattr(module, "rope", None)
        if inspect.isroutine(rope):
            functions.append((module, "rope"))
        elif callable(rope) and isinstance(rope, Module):
            hooks.add((type(rope), "__call__"))
    return [*hooks, *functions]


def with_offset(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], shift: int
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The arguments with `shift` added to the offset; None if the function takes none."""
    if kwargs.get("offset") is not None:
        return args, kwargs | {"offset": kwargs["offset"] + shift}
    if not inspect.isroutine(function) or not hasattr(inspect.unwrap(function), "__code__"):
        return None
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    if given.arguments.get("offset") is None:
        return None
    given.arguments["offset"] = given.arguments["offset"] + shift
    return given.args, given.kwargs


@contextlib.contextmanager
def compilation_disabled() -> Iterator[None]:
    """A compiled function would pass the watcher by, or else keep its values for good."""
    traces: list[None] = []

    def traced(x: mx.array) -> mx.array:
        traces.append(None)
        return x

    # MLX does not say whether it compiles, but then it traces a function only once.
    compiled = mx.compile(traced)
    compiled(compiled(mx.zeros(1)))
    mx.disable_compile()
    try:
        yield
    finally:
        if len(traces) == 1:
            mx.enable_compile()
