"""`patch` for transformers: holds a model's rotations against the source's, and replaces them."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor
from torch.nn import Module, ModuleList
from transformers import PreTrainedModel

from ropekit._engines.transformers_hooks import Handler, Parts, angles_in, intercepted, parts_of
from ropekit._engines.transformers_probe import Form, Observed, Rotation, form_of, observe
from ropekit._framework import type_name
from ropekit._layer import Layer
from ropekit._load import Source
from ropekit._model import Model
from ropekit._native import Error


def config_of(live_model: Module) -> Source:
    live = unwrapped(live_model)
    parts_of(live)  # Without RoPE, load's advice on the config would lead nowhere.
    config: Source = live.config
    return config


@contextlib.contextmanager
def patched(live_model: Module, model: Model) -> Iterator[None]:
    live = unwrapped(live_model)
    parts = parts_of(live)
    seen = observe(live, parts)
    check_all_ran(live, parts, seen)
    layers = layers_of_callers(live, parts, seen, model)
    handlers = {
        caller: handler_for(path, layers.get(caller), seen.rotations[caller])
        for caller, path in parts.callers.items()
    }
    tables = {module: no_tables(seen.table_counts[type(module)]) for module in parts.embeddings}
    with intercepted(parts, tables, handlers):
        yield


def models_in(module: Module) -> list[Any]:
    """The outermost models of transformers, which may be the module itself."""
    if isinstance(module, PreTrainedModel):
        return [module]
    return [model for child in module.children() for model in models_in(child)]


def unwrapped(live_model: Module) -> Any:
    models = set(models_in(live_model))
    if len(models) != 1:
        raise Error(
            f"live_model is a {type_name(live_model)} that holds {len(models)} models of "
            "transformers; it must be one, or hold one"
        )
    return models.pop()


def check_all_ran(live: Module, parts: Parts, seen: Observed) -> None:
    # A spare embedding of a class that ran is taken over as the others are.
    ran = {*seen.rotations, *(m for m in parts.embeddings if type(m) in seen.table_counts)}
    idle = {m: path for m, path in (parts.embeddings | parts.callers).items() if m not in ran}
    if not idle:
        return
    advice = ""
    for path, module in live.named_modules():
        inside = set(module.modules()) if isinstance(module, PreTrainedModel) else set()
        if inside >= ran and inside.isdisjoint(idle):
            advice = f". Patch its language model instead: {type(live).__name__}.{path}"
            break
    raise Error(
        f"live_model cannot be patched wholly: {next(iter(idle.values()))} has a rotation that "
        f"text does not reach{advice}"
    )


def stack_of(live: Module, paths: list[str]) -> tuple[str, int]:
    """The path and the length of the one list of layers that holds all of `paths`."""
    stacks = {re.split(r"\.\d+(?:\.|$)", path)[0] for path in paths}
    stack = live.get_submodule(min(stacks)) if len(stacks) == 1 else None
    if not isinstance(stack, ModuleList):
        raise Error(
            "live_model cannot be patched: it must rotate in one list of layers, and rotates in "
            + (" and ".join(sorted(stacks)) or "none")
        )
    return min(stacks), len(stack)


def layers_of_callers(
    live: Module, parts: Parts, seen: Observed, model: Model
) -> dict[Module, Layer]:
    """For the callers that rotate. Raises Error unless the source rotates in the same layers."""
    paths = {caller: path for caller, path in parts.callers.items() if seen.rotations[caller]}
    stack, count = stack_of(live, list(paths.values()))
    if count != len(model.layers):
        raise Error(f"source has {len(model.layers)} layers, but live_model has {count}")
    layers = {}
    missing = {number for number, layer in enumerate(model.layers) if layer.rotary_dim > 0}
    for caller, path in paths.items():
        if "Index" in type(caller).__name__:
            if model.indexer is None:
                raise Error(f"live_model's {path} rotates, but source has no indexer that does")
            layers[caller] = model.indexer
            continue
        number = int(path.removeprefix(stack).split(".")[1])
        layers[caller] = model.layers[number]
        if layers[caller].rotary_dim == 0:
            raise Error(f"live_model's {path} rotates, but layer {number} of source does not")
        check_softmax_scale(path, caller, layers[caller])
        missing.discard(number)
    if missing:
        raise Error(
            f"layer {min(missing)} of source rotates, but that of live_model does not, or not in a "
            "way that can be patched"
        )
    return layers


def check_softmax_scale(path: str, caller: Module, layer: Layer) -> None:
    """Latent attention, which rotates a head's last dims, has a part of YaRN in this scale."""
    if layer.head_dim is None or (layer.rotary_offset == 0 and layer.softmax_multiplier == 1):
        return
    try:
        needed = layer.softmax_scale
    except Error:  # The family's attention is not described.
        needed = layer.softmax_multiplier / math.sqrt(layer.head_dim)
    own = getattr(caller, "scaling", needed)
    if not math.isclose(own, needed, rel_tol=1e-5):
        raise Error(
            f"source needs a softmax scale of {needed:.6g}, but live_model's {path} has "
            f"{own:.6g}, and patch replaces only the rotation"
        )


def check_pairs(path: str, layer: Layer, rotation: Rotation) -> None:
    """The weights fix which dims rotate together, so no source may change that."""
    width, count = len(rotation.partners), layer.rotary_dim
    first = 0 if width == count else layer.rotary_offset
    partners = list(range(width))
    partners[first : first + count] = [
        first + (dim ^ 1 if layer.pairing == "adjacent" else (dim + count // 2) % count)
        for dim in range(count)
    ]
    if width not in (count, layer.head_dim) or partners != rotation.partners:
        dims = [dim for dim, partner in enumerate(rotation.partners) if partner != dim] or [0]
        raise Error(
            f"live_model's {path} rotates dims {dims[0]}-{dims[-1]} of {width}, with dim {dims[0]} "
            f"and dim {rotation.partners[dims[0]]} as a pair, but source has {layer}"
        )


def replacement(path: str, layer: Layer, rotation: Rotation) -> Callable[..., Any]:
    """Returns a function from positions and operands to what the stock function would return."""
    check_pairs(path, layer, rotation)
    layout, result_count = rotation.layout, rotation.result_count
    heads = rotation.operands[0].shape[layout.find("h")]
    if heads > layer._rope.query_heads > 0:
        raise Error(f"live_model's {path} has {heads} heads; source has {layer._rope.query_heads}")
    # The order changes no score, but a cache may be used both inside and outside the block.
    order = None if rotation.order == sorted(rotation.order) else rotation.order
    # Only the kernels find the plan of dynamic NTK from the positions.
    needs_length = layer._rope.max_lengths is None and not layer._rope.length

    def rotate(positions: Tensor, q: Tensor, k: Tensor | None = None) -> Any:
        length = max(int(positions.max()) + 1, 1) if needs_length and not q.is_cpu else None
        q, k = layer.rotate(q, k, positions.to(q.device), layout, length=length)
        if order is not None:
            q, k = q[..., order], None if k is None else k[..., order]
        return q if result_count is None else (q, k)[:result_count]

    try:
        rotate(rotation.positions, *rotation.operands)
    except Error as error:
        raise Error(f"live_model's {path} cannot be patched: {error}") from None
    return rotate


def handler_for(path: str, layer: Layer | None, rotations: dict[Form, Rotation]) -> Handler:
    replacements = [
        (form, replacement(path, layer, rotation)) for form, rotation in rotations.items() if layer
    ]

    def handler(name: str, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for form, rotate in replacements:
            if form == form_of(name, args, kwargs):
                operands = [x for x in args if isinstance(x, Tensor)]
                return rotate(angles_in(args, kwargs)[0].positions, *operands)
        raise Error(f"live_model calls {name} in a way that it did not when it was patched")

    return handler


def no_tables(count: int | None) -> Callable[..., Any]:
    return lambda *_, **__: None if count is None else (None,) * count
