"""Watches what a transformers model does between its Q and K projections and its softmax.

Every projection gives +3, -3, +3, ... and the rotation is left out. So whatever else changes the
size of Q or K shows in what reaches the attention function.
"""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from observe_transformers import ROTATE, TOKENS, HollowWeights, Json, build_model
from torch.overrides import TorchFunctionMode
from transformers import MODEL_MAPPING
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS, eager_mask

FIRST = 16380  # The tokens straddle a step of each default scale by position.
SIZE = 3.0
NORM = re.compile(r"(?<!indexer)\.(q|k|qk|query|key)_(layer_?)?norm$")


def rounded(value: Any) -> float:
    return float(f"{float(value):.6g}")


def signs_like(x: torch.Tensor) -> torch.Tensor:
    return (1.0 - 2 * (torch.arange(x.shape[-1]) % 2)).expand(x.shape).contiguous()


def probe_norm(norm: torch.nn.Module, x: torch.Tensor) -> Json:
    """Its facts, in the order of attention.json. It is left with weights that multiply by 1."""
    weights = [p for name, p in norm.named_parameters() if name.endswith("weight")]
    for parameter in norm.parameters():
        parameter.zero_()
    plus_one = bool(weights) and bool(norm.forward(x).any())
    for weight in weights:
        weight.fill_(0 if plus_one else 1)
    faint = 1e-12
    return {
        "kind": "layer" if torch.allclose(norm.forward(x + 1), norm.forward(x)) else "rms",
        "epsilon": float(f"{float(faint / norm.forward(signs_like(x) * faint).max()) ** 2:.5g}"),
        "weights": sum(weight.numel() for weight in weights),
        "plus_one": plus_one,
        "has_bias": len(list(norm.parameters())) > len(weights),
        "width": x.shape[-1],
    }


def probe_mask(mask: Callable[..., torch.Tensor]) -> Json:
    zero, keys = torch.tensor(0), torch.arange(1 << 18)
    if mask(zero, zero, zero, keys)[1:].any():
        raise TypeError("the model is not causal")
    # A chunk ends just before this token, which then sees only itself.
    last = 3 << 16
    full, next_one = (int(mask(zero, zero, torch.tensor(n), keys).sum()) for n in (last - 1, last))
    return (
        {} if full == last else {"window": full} | ({"is_chunked": True} if next_one == 1 else {})
    )


class Watcher(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Gathers the facts of each layer while its model runs."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers: dict[Any, int] = {}  # the layer of each module outside an indexer
        self.layers: Json = {}
        self.norms: dict[int, list[Json]] = defaultdict(list)
        self.rotated: dict[int, int] = defaultdict(int)  # 1 after Q, and 2 after K
        self.clips: dict[int, float] = {}
        self.keys: list[tuple[int, torch.Tensor]] = []
        self.masks: dict[int, tuple[torch.Tensor, Json]] = {}  # by address, which a slice keeps

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Json | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name not in ("arange", "clamp", "clamp_"):
            return result
        caller = sys._getframe(1).f_locals.get("self")
        kind = type(caller).__name__
        if name == "arange":  # Llama 4 takes positions from the length of its cache
            return result + FIRST if kind == "Llama4TextAttention" else result
        if kind.endswith("Attention") and (kwargs or {}).get("max"):
            self.clips[self.numbers[caller]] = (kwargs or {})["max"]
        return result

    def watch(self, model: torch.nn.Module) -> None:
        for name, part in model.named_modules():
            number = re.search(r"\.(\d+)\.", name)
            if not number or "index" in name:
                continue
            self.numbers[part] = int(number[1])
            if isinstance(part, torch.nn.Linear) and "router" not in name:
                part.register_forward_hook(lambda _, __, out: signs_like(out) * SIZE)
            elif NORM.search(name):
                part.register_forward_pre_hook(self.see_norm)
            elif hasattr(part, "_attn"):
                part._attn = self.own_attention(part, part._attn)

    def see_norm(self, norm: torch.nn.Module, args: tuple[torch.Tensor]) -> None:
        number = self.numbers[norm]
        is_after = self.rotated[number] > len(self.norms[number])
        self.norms[number].append(probe_norm(norm, args[0]) | {"after_rotation": is_after})

    def skipped(self, rotate: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            is_pair = isinstance(rotate(*args, **kwargs), tuple)
            if (caller := sys._getframe(1).f_locals.get("self")) in self.numbers:
                self.rotated[self.numbers[caller]] += 2 if is_pair else 1
            return args[:2] if is_pair else args[0]

        return call

    def make_mask(self, **kwargs: Any) -> Any:
        mask = eager_mask(**kwargs)
        self.masks[mask.data_ptr()] = mask, probe_mask(kwargs["mask_function"])
        return mask

    def own_attention(self, part: Any, attend: Callable[..., Any]) -> Callable[..., Any]:
        """For old models, which hide their scale: it follows from the odds of two keys."""

        def call(q: Any, k: Any, v: Any, mask: Any = None, **_: Any) -> Any:
            one = torch.eye(q.shape[-1])[None, None, :2]
            odds = attend(one, one, one, torch.zeros(1, 1, 2, 2))[1].flatten().double()
            self.attend(part, q, k, v, mask, scaling=float((odds[0] / odds[1]).log()))
            return attend(q, k, v, mask)

        return call

    def attend(self, part: Any, q: Any, k: Any, v: Any, attention_mask: Any, **given: Any) -> Any:
        number = self.numbers[part]
        layer: Json = {"heads": [q.shape[1], k.shape[1]], "head_dim": q.shape[-1]}
        if "indices" not in given:  # an indexer makes a mask of its own
            layer |= self.masks[attention_mask.data_ptr()][1]
        layer |= {"is_latent": True} if hasattr(part, "kv_b_proj") else {}
        layer |= {"softcap": given["softcap"]} if given.get("softcap") else {}
        layer |= {"clip": self.clips[number]} if number in self.clips else {}
        maker = next((n for n, keys in self.keys if keys.data_ptr() == k.data_ptr()), number)
        layer |= {"key_layers_back": number - maker} if maker != number else {}
        self.keys.append((number, k))

        scale = given["scaling"] * torch.ones(TOKENS, dtype=torch.float64)
        norms = [*self.norms[number][:1], *self.norms[maker][1:2]] or [{}, {}]
        for name, x, norm in zip(("query_norm", "key_norm"), (q, k), norms, strict=True):
            size = SIZE / (SIZE**2 + norm["epsilon"]) ** 0.5 if norm else SIZE
            scale *= x[0].double().square().mean((0, 2)).sqrt() / size
            layer |= {name: list(norm.values())} if norm and (x is q or maker == number) else {}
        scales = [rounded(value) for value in scale]
        self.layers[str(number)] = layer | {"scale": scales if len(set(scales)) > 1 else scales[0]}
        return torch.zeros(1, TOKENS, q.shape[1], v.shape[-1]), None


def observe(config: Any) -> Json:
    """Returns the facts of each layer that attends, by its number."""
    name = type(config).__module__.replace("configuration_", "modeling_")
    if importlib.util.find_spec(name) is None:  # a config for another family's model
        name = MODEL_MAPPING[type(config)].__module__
    module = importlib.import_module(name)
    config.allow_global_per_layer_attribute_access = True  # build_model asks for the head count
    with HollowWeights(), torch.no_grad(), ExitStack() as patches:
        model = build_model(config, module)
        watcher = patches.enter_context(Watcher())
        watcher.watch(model)
        spies = {key: watcher.skipped(f) for key, f in vars(module).items() if ROTATE.match(key)}
        spies["eager_attention_forward"] = watcher.attend
        patches.enter_context(patch.dict(vars(module), spies))
        masks = ALL_MASK_ATTENTION_FUNCTIONS._global_mapping
        patches.enter_context(patch.dict(masks, eager=watcher.make_mask))
        first = 0 if hasattr(config, "n_positions") else FIRST  # their tables are shorter
        model(
            input_ids=torch.ones(1, TOKENS, dtype=torch.long),
            position_ids=torch.arange(first, first + TOKENS)[None],
            attention_mask=torch.ones(1, TOKENS, dtype=torch.long),
            use_cache=False,
        )
    layers: Json = watcher.layers
    return layers
