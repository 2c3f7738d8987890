"""`audit` for transformers: runs the text model with the watcher in place."""

import contextlib
import inspect
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList, functional
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel
from transformers.utils.hub import cached_file

from ropekit._auditing.engine import Engine, NotOffered
from ropekit._auditing.seen import Values
from ropekit._auditing.trials import Trial
from ropekit._auditing.watcher import Watcher
from ropekit._engines.hooks import LOCK, global_hooks, restored, rotation_hooks, wrapped
from ropekit._engines.transformers import unwrapped
from ropekit._engines.transformers_probe import leaving_no_trace
from ropekit._load import Source

EAGER_ATTENTION = re.compile("^eager_attention_forward$")
# These get the same Q, K and scale as eager attention, but do not show what they do with them.
FUSED_KERNEL = re.compile("flash|flex_attention|paged|/")
SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads")
SOFTMAXES = (functional.softmax, torch.softmax, Tensor.softmax)


class SoftmaxMode(TorchFunctionMode):
    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.scaled_dot_product_attention:
            given = dict(zip(("query", "key", "value", "attn_mask"), args, strict=False)) | kwargs
            self._watcher.attend(
                given["query"], given["key"], given.get("scale"), given.get("attn_mask")
            )
        elif func in SOFTMAXES and args:
            self._watcher.softmax(args[0])
        return func(*args, **kwargs)


class Transformers(Engine):
    name = "transformers"
    array_type = Tensor
    takes_position_ids = True

    def __init__(self, live_model: Module) -> None:
        self._whole = unwrapped(live_model)
        text_config = self._whole.config.get_text_config()
        models = (each for each in self._whole.modules() if isinstance(each, PreTrainedModel))
        self._text: Any = next((each for each in models if each.config is text_config), self._whole)

    def checkpoint(self) -> tuple[Source, str]:
        config = self._whole.config
        name, revision = config.name_or_path, getattr(config, "_commit_hash", None)
        # transformers fills in and drops keys as it reads, so the file comes first.
        with contextlib.suppress(OSError):
            path = name and cached_file(
                name, "config.json", revision=revision, local_files_only=True
            )
            if path and self._has_the_sizes_of(json.loads(Path(path).read_bytes())):
                return path, f"the config of {name}"
        return config, "the config that it holds"

    def _has_the_sizes_of(self, file: dict[str, Any]) -> bool:
        """A model keeps its checkpoint's name if it is shrunk, or was loaded from a subfolder."""
        stated, own = file.get("text_config") or file, self._whole.config.get_text_config()
        return all(stated[key] == getattr(own, key, None) for key in SIZES if key in stated)

    def stacks(self) -> list[list[Any]]:
        def lists_in(module: Module) -> list[list[Any]]:
            if isinstance(module, ModuleList):
                return [list(module)]
            return [stack for child in module.children() for stack in lists_in(child)]

        return lists_in(self._text)

    @contextlib.contextmanager
    def watched(self, watcher: Watcher) -> Iterator[None]:
        def eager_attention(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(stock).bind(*args, **kwargs).arguments
            # Only transformers' own functions are taken at their word.
            is_stock = stock.__module__.startswith("transformers.")
            if not is_stock or not given.keys() >= {"query", "key", "scaling"}:
                return stock(*args, **kwargs)
            watcher.attend(given["query"], given["key"], given["scaling"], None)
            # Some subtract each row's largest score before their softmax.
            with watcher.looking_away():
                return stock(*args, **kwargs)

        def leave_module(_: Module, __: object, output: Any) -> Any:
            return watcher.module_output(output)

        modules = list(self._text.modules())
        classes = {type(module) for module in modules}
        configs = [vars(each.config) for each in modules if isinstance(each, PreTrainedModel)]
        with LOCK, leaving_no_trace(self._text), restored(configs), contextlib.ExitStack() as undo:
            for config in configs:
                config["return_dict"] = True
                kernel = config.get("_attn_implementation_internal") or ""
                if FUSED_KERNEL.search(kernel):
                    config["_attn_implementation_internal"] = "eager"
                    self.notes = (f"eager attention ran in place of {kernel}",)
            undo.enter_context(wrapped(rotation_hooks(classes, "forward"), watcher.rotate))
            undo.enter_context(wrapped(global_hooks(classes, EAGER_ATTENTION), eager_attention))
            for layer in watcher.layers:
                hook = layer.register_forward_pre_hook(
                    lambda _, args: watcher.layer_arguments(args)
                )
                undo.enter_context(hook)
                for module in list(layer.modules())[1:]:
                    undo.enter_context(module.register_forward_hook(leave_module))
            undo.enter_context(SoftmaxMode(watcher))
            yield

    def prepare(self, trial: Trial) -> Callable[[], object]:
        positions = torch.tensor(trial.positions, device=self._text.device)
        ids = positions.new_ones(positions.shape[1:])
        if not trial.is_cached:
            at = positions if trial.has_image else positions[0]
            return lambda: self._text(
                input_ids=ids, attention_mask=ids, position_ids=at, use_cache=False
            )

        # As in `generate`, shorter prompts are padded on the left.
        lengths = positions[0, :, :1]
        longest = int(lengths.max())
        counts = torch.arange(-longest, trial.tokens, device=ids.device) + lengths
        mask = (counts >= 0).long()

        def inputs(tokens: slice) -> dict[str, Any]:
            given = {"input_ids": torch.ones_like(mask[:, tokens]), "use_cache": True}
            given["attention_mask"] = mask[:, : tokens.stop]
            # Without padding, the model takes the positions from its cache.
            return given | ({} if mask.all() else {"position_ids": counts[:, tokens].clamp(0)})

        takes_cache = "cache" in inspect.signature(self._text.forward).parameters
        name = "cache" if takes_cache else "past_key_values"
        cache = getattr(self._text(**inputs(slice(longest))), name, None)
        if cache is None:
            raise NotOffered("the model returns no cache")
        return lambda: self._text(**inputs(slice(longest, None)), **{name: cache})

    def values_of(self, x: Tensor) -> Values:
        return x.to("cpu", torch.float32, copy=True).contiguous().numpy()

    def array_like(self, values: Values, like: Tensor) -> Tensor:
        return torch.tensor(values).to(like)

    def epsilon_of(self, x: Tensor) -> float:
        return torch.finfo(x.dtype).eps if x.is_floating_point() else 0.0

    def repeats_layers(self, count: int) -> bool:
        return getattr(self._text.config, "num_hidden_layers", None) == count
