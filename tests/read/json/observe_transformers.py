"""Watches a transformers model rotate, at its real size but without memory for its weights."""

from __future__ import annotations

import copy
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from transformers import MODEL_MAPPING, PreTrainedModel
from transformers.initialization import no_init_weights

Json = dict[str, Any]

# One row for each axis. Seven tokens, since no model has seven heads to be taken for them.
POSITIONS = [[0, 1, 2, 5, 31, 200, 701], [3, 0, 7, 11, 23, 150, 611], [9, 4, 0, 17, 13, 90, 523]]
TOKENS = len(POSITIONS[0])
ROTATE = re.compile(r"_?apply_.*(rotary|rope)")


def is_hollow(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.numel() > 1 and not any(value.stride())


class HollowWeights(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Every large tensor is one zero with strides of 0, and products with it are skipped."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Json | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if func in (torch.empty, torch.zeros, torch.ones, torch.randn):
            sketch = func(*args, **(kwargs | {"device": "meta"}))
            if sketch.numel() > 100_000 and sys._getframe(1).f_code.co_name == "__init__":
                return torch.zeros((), dtype=sketch.dtype).expand(sketch.shape)
        elif name == "linear" and is_hollow(args[1]):
            return torch.zeros(*args[0].shape[:-1], args[1].shape[0])
        elif name in ("bmm", "matmul") and is_hollow(args[1]):
            return torch.zeros(func(args[0].to("meta"), args[1].to("meta")).shape)
        elif re.fullmatch("[a-z_]*[a-z]_", name):
            target = args[0] if args else kwargs.get("tensor")
            if is_hollow(target):
                return target
        return func(*args, **kwargs)


def probe(rotate: Callable[..., Any], args: tuple[Any, ...], kwargs: Json) -> Json:
    """Repeats a call with one known head in place of Q, for every token."""
    query = args[0]
    head = 0.5 + torch.arange(query.shape[-1]) * 37 % 101 / 64  # as in observed_test.cpp
    out = rotate(head.expand(query.shape).contiguous(), *args[1:], **kwargs)
    out = out[0] if isinstance(out, tuple) else out
    rows = out.movedim(list(query.shape).index(TOKENS), 0).reshape(TOKENS, -1, len(head))
    return {"x": head.tolist(), "y": rows[:, 0].tolist()}


def head_dim_of(attention: torch.nn.Module) -> int | None:
    names = ("qk_head_dim", "head_dim", "head_size", "attention_head_size")
    return next((getattr(attention, name) for name in names if hasattr(attention, name)), None)


def count_axes(rotary: torch.nn.Module | None) -> int:
    if hasattr(rotary, "mrope_section"):
        return 3
    is_axial = getattr(rotary, "rope_type", None) == "axial"
    return 2 if is_axial or type(rotary).__name__.startswith("NeoMME") else 1


def fill_gaps(config: Any) -> None:
    """Some default configs leave unset what their model needs. None of it concerns RoPE."""
    gaps = {
        "num_experts_per_tok": 2,
        "n_routed_experts": 8,
        "n_shared_experts": 1,
        "num_key_value_heads": getattr(config, "num_attention_heads", None),
        "mlp_layer_types": ["dense"] * (getattr(config, "num_hidden_layers", 0) or 0),
        "vocabulary_map": {"<image>": 2},
        "vocab_size": 64,
        "intermediate_size": 64,
        "moe_intermediate_size": 64,
        "num_experts": 8,
        "top_k_experts": 2,
        "layer_types": ["full_attention"] * (getattr(config, "num_hidden_layers", 0) or 0),
    }
    for key, value in gaps.items():
        if vars(config).get(key, 0) is None:
            setattr(config, key, value)
    if vars(config).get("head_dim", 0) is None:
        config.head_dim = config.hidden_size // config.num_attention_heads
    for key in ("dropout_rate", "attention_dropout"):  # set by the config round it
        vars(config).setdefault(key, 0.0)
    if hasattr(config, "attn_config"):
        vars(config.attn_config).update(rope_theta=None, clip_qkv=8.0)  # read, but not used


def build_model(config: Any, module: ModuleType) -> Any:
    classes: list[Any] = [
        value
        for value in vars(module).values()
        if inspect.isclass(value)
        and issubclass(value, PreTrainedModel)
        and isinstance(config, getattr(value, "config_class", None) or ())
        and "PreTrained" not in value.__name__
    ]
    classes = classes or [getattr(module, "T5GemmaEncoder", None) or MODEL_MAPPING[type(config)]]
    chosen = min(classes, key=lambda c: (not c.__name__.endswith("Model"), len(c.__name__)))
    config._attn_implementation = config._experts_implementation = "eager"
    for key in ("chunk_size", "mamba_chunk_size"):  # Mamba's scan is quadratic in it
        if hasattr(config, key):
            setattr(config, key, 8)
    fill_gaps(config)
    with no_init_weights():
        return chosen(config).eval()


def watch_layers(model: Any, module: ModuleType, axes: int) -> Json:
    """Runs the model, and notes the first rotation in each layer outside its indexer."""
    names = {part: name for name, part in model.named_modules()}
    layers: Json = {}

    def watched(rotate: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1).f_locals.get("self")
            name = names.get(caller, "")
            number = re.search(r"\.(\d+)(\.|$)", name)
            if number and not re.search("index|compress", name) and number[1] not in layers:
                assert caller is not None
                layers[number[1]] = probe(rotate, args, kwargs) | {"head_dim": head_dim_of(caller)}
            return rotate(*args, **kwargs)

        return call

    originals = {name: f for name, f in vars(module).items() if ROTATE.match(name)}
    accepted = inspect.signature(model.forward).parameters
    ids = torch.tensor(POSITIONS[:axes])
    inputs = {"position_ids": ids if axes == 1 else ids[:, None], "use_cache": False}
    if "position_ids" not in accepted:
        raise TypeError("the model takes no positions")
    if "input_ids" in accepted:
        inputs["input_ids"] = torch.ones(1, TOKENS, dtype=torch.long)
    else:
        inputs["inputs_embeds"] = torch.zeros(1, TOKENS, model.config.hidden_size)
    if "Gemma" in type(model).__name__ and "encoder_hidden_states" in accepted:
        inputs["encoder_hidden_states"] = torch.zeros(1, TOKENS, model.config.hidden_size)
    vars(module).update({name: watched(f) for name, f in originals.items()})
    try:
        model(**inputs, **({"attention_mask": torch.ones(1, TOKENS)} if axes == 1 else {}))
    finally:
        vars(module).update(originals)
    if model.config.model_type in ("csm_depth_decoder_model", "hrm_text"):
        raise TypeError("the model makes its own positions, or runs each layer several times")
    return layers


def call_rotary_alone(model: Any, module: ModuleType, rotary: Any, axes: int) -> Json:
    """For a model that does not run on plain tokens: its rotation, but not its layers."""
    ids = torch.tensor(POSITIONS[:axes])
    is_tower = getattr(rotary, "rope_type", None) == "axial"
    ids = ids.T if is_tower else ids if axes == 1 else ids[:, None]
    cos, sin = rotary(torch.zeros(1), ids, *getattr(rotary, "layer_types", ())[:1])
    attention, name = next(
        (part, name)
        for part in model.modules()
        for name in inspect.unwrap(type(part).forward).__code__.co_names
        if ROTATE.match(name) and hasattr(module, name)
    )
    width = head_dim_of(attention) or cos.shape[-1]
    query = torch.zeros((TOKENS, 1, width) if is_tower else (1, 1, TOKENS, width))
    return probe(getattr(module, name), (query, query, cos, sin), {}) | {"head_dim": width}


def observe(config: Any) -> Json:
    """Returns the number of axes, and either "layers" by number or one "every_layer"."""
    name = type(config).__module__.replace("configuration_", "modeling_")
    if importlib.util.find_spec(name) is None:  # a config for another family's model
        name = MODEL_MAPPING[type(config)].__module__
    module = importlib.import_module(name)
    with HollowWeights(), torch.no_grad():
        model = build_model(copy.deepcopy(config), module)
        tables = [p for p in model.modules() if re.search("Rotary|Rope|RoPE", type(p).__name__)]
        axes = count_axes(tables[0] if tables else None)
        try:
            return {"axes": axes, "layers": watch_layers(model, module, axes)}
        except Exception:
            if len(set(getattr(config, "layer_types", None) or ())) > 1 and axes != 2:
                raise
            return {"axes": axes, "every_layer": call_rotary_alone(model, module, tables[0], axes)}
