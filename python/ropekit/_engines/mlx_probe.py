"""Finds the RoPE modules of an mlx-lm model, and watches how they are called.

An attention module calls its own as `rope(x, offset)`.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.utils import tree_flatten
from mlx_lm.models.cache import make_prompt_cache

from ropekit._engines.hooks import LOCK, ROPE_CLASS
from ropekit._native import Error

Offset = int | mx.array
Rotate = Callable[[mx.array, Offset], mx.array]

PROMPT_TOKENS = 3


@dataclass(frozen=True, eq=False)
class Site:
    """A place in a layer that holds a RoPE module. Several may hold the same one."""

    layer: int
    path: str  # Within the layer.
    owner: Module
    key: str
    rope: Module

    @property
    def is_indexer(self) -> bool:
        return "index" in self.path

    def __str__(self) -> str:
        return f"layer {self.layer}'s {self.path}"


@dataclass
class Rotation:
    """One call at a site."""

    site: Site
    width: int
    attention_width: int | None = None  # That of Q in the fused attention that follows, if any.


class StandInRoPE(Module):
    """It has none of a stock module's attributes, so code that would rotate by them fails."""

    def __init__(self, rotate: Rotate) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._rotate = rotate

    def __call__(self, x: mx.array, offset: Offset = 0) -> mx.array:
        return self._rotate(x, offset)


@contextlib.contextmanager
def replaced(holder: MutableMapping[str, Any], key: str, value: object) -> Iterator[None]:
    before = holder[key]
    holder[key] = value
    try:
        yield
    finally:
        holder[key] = before


def is_rope(module: object) -> bool:
    return (
        isinstance(module, Module)
        and ROPE_CLASS.search(type(module).__name__) is not None
        and not tree_flatten(module.parameters())  # type: ignore[no-untyped-call]
    )


def find_sites(live_model: Any) -> list[Site]:
    sites = [
        Site(number, f"{path}.{key}".lstrip("."), owner, key, child)
        for number, layer in enumerate(live_model.layers)
        for path, owner in layer.named_modules()
        for key, child in owner.items()
        if is_rope(child)
    ]
    found = {id(site.rope) for site in sites}
    for path, module in live_model.named_modules():
        if is_rope(module) and id(module) not in found:
            raise Error(f"live_model's {path} is a rotation that belongs to none of its layers")
    return sites


def probe(live_model: Any, sites: list[Site]) -> list[list[Rotation]]:
    """The calls in each of a few forward passes. Their results are never evaluated."""
    tokens = mx.zeros((1, PROMPT_TOKENS), mx.int32)
    with LOCK, contextlib.ExitStack() as stack:
        # Dropout would draw from the caller's random numbers.
        for module in live_model.modules():
            stack.enter_context(replaced(vars(module), "_training", False))
        try:
            cache = make_prompt_cache(live_model)
            # The second pass shows code that is compiled, and so calls a module only once.
            prompts = [watch_pass(live_model, sites, tokens, kv, 0) for kv in (None, None, cache)]
            return [*prompts, watch_pass(live_model, sites, tokens[:, :1], cache, PROMPT_TOKENS)]
        except Error:
            raise
        except Exception as error:  # A model's own code may raise anything.
            raise Error(
                "live_model does not run with modules that take only (x, offset) in place of its "
                f"RoPE modules: {error}"
            ) from error


def watch_pass(
    live_model: Any, sites: list[Site], tokens: mx.array, cache: object, first: int
) -> list[Rotation]:
    rotations: list[Rotation] = []
    thread = threading.get_ident()
    is_at_site = False
    fast_rope, fast_attention = mx.fast.rope, mx.fast.scaled_dot_product_attention

    def watcher(site: Site) -> StandInRoPE:
        def rotate(x: mx.array, offset: Offset) -> mx.array:
            nonlocal is_at_site
            has_first = isinstance(offset, mx.array) or offset == first
            if x.ndim != 4 or x.shape[2] != tokens.shape[1] or not has_first:
                raise Error(
                    f"for {tokens.shape[1]} tokens from position {first}, {site} is given the "
                    f"shape {list(x.shape)} and the offset {offset}"
                )
            rotations.append(Rotation(site, x.shape[-1]))
            is_at_site = True
            result: mx.array = site.rope(x, offset)
            is_at_site = False
            return result

        return StandInRoPE(rotate)

    def rope(*args: Any, **kwargs: Any) -> mx.array:
        if threading.get_ident() == thread and not is_at_site:
            raise Error("live_model calls mx.fast.rope outside the RoPE modules of its layers")
        return fast_rope(*args, **kwargs)

    def attention(q: mx.array, *args: Any, **kwargs: Any) -> mx.array:
        # For one token, latent attention works in the latent, whose width says nothing of a head.
        if threading.get_ident() == thread and tokens.shape[1] > 1:
            last = next((each for each in reversed(rotations) if not each.site.is_indexer), None)
            if last and not last.attention_width:
                last.attention_width = q.shape[-1]
        return fast_attention(q, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(replaced(vars(mx.fast), "rope", rope))
        stack.enter_context(replaced(vars(mx.fast), "scaled_dot_product_attention", attention))
        for site in sites:
            stack.enter_context(replaced(site.owner, site.key, watcher(site)))
        live_model(tokens, cache=cache)
    return rotations


def pairing_at(site: Site, width: int, first_dim: int) -> str:
    """Where the stock module moves the first dim that rotates, in the token at position 1."""
    x = mx.zeros((1, 1, 2, width))
    x[..., first_dim] = 1
    return "adjacent" if site.rope(x, 0)[0, 0, 1, first_dim + 1].item() else "half"
