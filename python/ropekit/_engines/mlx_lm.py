"""`patch` for mlx-lm: holds a model's rotations against the source's, and replaces them."""

import contextlib
import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from ropekit._engines.mlx_probe import (
    Offset,
    Rotate,
    Rotation,
    Site,
    StandInRoPE,
    find_sites,
    pairing_at,
    probe,
    replaced,
)
from ropekit._layer import Layer
from ropekit._load import Source, load
from ropekit._model import Model
from ropekit._native import Error


def config_of(live_model: Any) -> Source:
    """The keys that mlx-lm parsed. It keeps no others, and not the checkpoint's path."""
    advice = "give the checkpoint, as in patch(model, path)"
    args = getattr(live_model, "args", None) or getattr(live_model, "config", None)
    if not dataclasses.is_dataclass(args) or isinstance(args, type):
        raise Error(f"live_model holds no parsed config; {advice}")
    config = dataclasses.asdict(args)
    # A key at mlx-lm's default was most likely not in the file, so one may give way to the rest.
    defaults = [key.name for key in dataclasses.fields(args) if config[key.name] == key.default]
    errors = []
    for absent in [None, *defaults]:
        keys = {key: value for key, value in config.items() if key != absent}
        try:
            load(keys)
            return keys
        except Error as error:
            errors.append(error)
    raise Error(f"the keys that mlx-lm parsed do not serve; {advice}. In {errors[0]}")


@contextlib.contextmanager
def patched(live_model: Any, model: Model) -> Iterator[None]:
    if not hasattr(live_model, "layers"):
        raise Error("live_model has no layers; give the whole model, as mlx_lm.load returns it")
    if len(live_model.layers) != len(model.layers):
        raise Error(
            f"live_model has {len(live_model.layers)} layers, and source has {len(model.layers)}"
        )
    sites = find_sites(live_model)
    layers = layers_at(sites, model)
    passes = probe(live_model, sites)
    for rotations in passes:
        check_all_rotate(rotations, model)
        for rotation in rotations:
            check_width(rotation, layers[rotation.site])
    widths = {rotation.site: rotation.width for rotations in passes for rotation in rotations}
    with contextlib.ExitStack() as stack:
        for site, layer in layers.items():
            if site in widths:
                check_pairing(site, widths[site], layer)
                if not site.is_indexer and (layer.rotary_offset or layer.softmax_multiplier != 1):
                    stack.enter_context(replaced_softmax_scale(site, layer))
            stack.enter_context(replaced(site.owner, site.key, StandInRoPE(rotation_by(layer))))
        yield


def layers_at(sites: list[Site], model: Model) -> dict[Site, Layer]:
    layers = {}
    by_place: dict[tuple[int, str], Layer] = {}
    for site in sites:
        layer = model.indexer if site.is_indexer else model.layers[site.layer]
        if layer is None:
            raise Error(f"{site} is an indexer's rotation, and source describes none")
        if by_place.setdefault((id(site.owner), site.key), layer) != layer:
            raise Error(f"{site} is also an earlier layer's, which source rotates differently")
        layers[site] = layer
    return layers


def check_all_rotate(rotations: list[Rotation], model: Model) -> None:
    if not rotations:
        raise Error("live_model calls no RoPE module, so there is nothing to replace")
    if model.indexer and not any(rotation.site.is_indexer for rotation in rotations):
        raise Error("source has an indexer, but live_model calls no RoPE module of one")
    calls = Counter(each.site.layer for each in rotations if not each.site.is_indexer)
    for number, layer in enumerate(model.layers):
        if calls[number] and not layer.rotary_dim:
            raise Error(f"live_model rotates in layer {number}, and source does not")
        attention = layer._rope.known_attention
        tensors = ["Q"] if attention and attention.key_layers_back else ["Q", "K"]
        if layer.rotary_dim and calls[number] < len(tensors):
            raise Error(
                f"source rotates {' and '.join(tensors)} in layer {number}, but there live_model "
                f"makes {calls[number]} calls to a RoPE module"
            )


def check_width(rotation: Rotation, layer: Layer) -> None:
    """A module gets whole heads, or only the dims that rotate. Attention shows which."""
    seen = rotation.attention_width
    # Latent attention may score the dims that rotate apart from those before them.
    is_whole = seen in (None, layer.head_dim, layer.rotary_offset)
    if rotation.width not in (layer.head_dim, layer.rotary_dim) or not is_whole:
        heads = f" of heads of {seen}" if seen else ""
        raise Error(
            f"{rotation.site} is given {rotation.width} dims{heads}, but source has heads of "
            f"{layer.head_dim}, of which {layer.rotary_dim} rotate"
        )


def check_pairing(site: Site, width: int, layer: Layer) -> None:
    """The pairing belongs to the order of the weights, which nothing in a live model records."""
    own = pairing_at(site, width, layer.rotary_offset if width == layer.head_dim else 0)
    if own != layer.pairing and layer.rotary_dim > 2:
        raise Error(
            f"{site} has {own} pairing, and source has {layer.pairing}. If the weights were "
            f'reordered to suit the model, give ropekit.load(source, pairing="{own}"); if not, '
            "the model is wrong, so change the `traditional` of its RoPE modules"
        )


def replaced_softmax_scale(site: Site, layer: Layer) -> contextlib.AbstractContextManager[None]:
    """In latent attention, a part of YaRN's gain stands beside the module, in the softmax scale."""
    members = vars(site.owner)
    key = "softmax_scale" if "softmax_scale" in members else "scale"
    scale = members.get(key)
    if not isinstance(scale, float):
        raise Error(f"source sets the softmax scale, but there is no `scale` beside {site}")
    if attention := layer._rope.known_attention:
        return replaced(members, key, attention.softmax_scale)
    plain = (layer.head_dim or 1) ** -0.5
    wanted = plain * layer.softmax_multiplier
    if not math.isclose(scale, plain) and not math.isclose(scale, wanted):
        raise Error(f"the softmax scale beside {site} is {scale}, and source implies {wanted}")
    return replaced(members, key, wanted)


def rotation_by(layer: Layer) -> Rotate:
    def rotate(x: mx.array, offset: Offset) -> mx.array:
        # As in mx.fast.rope, an array of one offset serves every sequence.
        if isinstance(offset, mx.array) and offset.size == 1:
            offset = offset.reshape(())
        length = plan_length(layer, offset, x.shape[2])
        return layer.rotate(x, None, layout="bhtd", offsets=offset, length=length)[0]

    return rotate


def plan_length(layer: Layer, offset: Offset, tokens: int) -> int | None:
    """The length that chooses the plan of LongRoPE or dynamic NTK. Only they read the offsets."""
    plans = layer._rope.max_lengths
    if layer._rope.length or (plans and len(plans) == 1):
        return None
    firsts: Any = offset.reshape(-1).tolist() if isinstance(offset, mx.array) else [offset]
    ends = [first + tokens for first in firsts]
    # Dynamic NTK's plans are near each other, and engines keep its cached keys. LongRoPE's are not.
    edge = layer.max_length()
    if plans and len({length > edge for length in firsts + ends if length > 0}) > 1:
        raise Error(
            f"this model has another plan past {edge} tokens, and one cache or batch would hold "
            f"keys of both; to fix the plan, patch with ropekit.load(source, length={max(ends)})"
        )
    return max(1, *ends)
