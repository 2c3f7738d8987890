"""From a path, a hub name, a dict or a transformers config to a Model."""

import json
import math
import numbers
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from ropekit import _native
from ropekit._framework import type_name
from ropekit._layer import length_of
from ropekit._model import Model
from ropekit._native import Error

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
FILE_SUFFIXES = (".json", ".gguf", ".safetensors")


class ConfigWarning(UserWarning):
    """Something in a checkpoint is in doubt, and `lenient` has let it pass."""


class TransformersConfig(Protocol):
    def to_json_string(self, use_diff: bool = ...) -> str: ...


Source = str | os.PathLike[str] | Mapping[str, Any] | TransformersConfig


def load(
    source: Source,
    *,
    revision: str | None = None,
    lenient: bool = False,
    like: str | None = None,
    ignore: str | Iterable[str] = (),
    theta: float | None = None,
    scaling: Mapping[str, Any] | None = None,
    pairing: Literal["half", "adjacent"] | None = None,
    numerics: Literal["exact", "transformers"] = "exact",
    length: int | None = None,
) -> Model:
    """Reads a checkpoint's RoPE. What it cannot honour raises Error, which names the key.

    Args:
        source: A config, a GGUF file or a folder; an "owner/name" on the Hugging Face hub, of
            which only config.json is fetched; a config as a dict; or a transformers config.
        revision: The branch, tag or commit of a hub name.
        lenient: Goes on past what is in doubt as transformers or llama.cpp would, with a
            ConfigWarning.
        like: Reads the model as this known model type or GGUF architecture.
        ignore: Keys to read as absent, each by its path: "rope_scaling.attn_factor".
        theta, scaling, pairing: These replace the file's. `scaling` is such as
            {"rope_type": "linear", "factor": 4}.
        numerics: "transformers" rounds each step as that library does, for comparing with it.
        length: Fixes the plan of LongRoPE or dynamic NTK as that of this many tokens.
    """
    check_choice("pairing", pairing, (None, "half", "adjacent"))
    check_choice("numerics", numerics, ("exact", "transformers"))
    if theta is not None and not (isinstance(theta, numbers.Real) and 0 < theta < math.inf):
        raise Error(f"theta is {theta!r}; it must be a positive number")
    keys = (
        list(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    )
    if not all(isinstance(key, str) for key in keys):
        raise Error(f"ignore is {ignore!r}; it must be the names of keys")
    if not isinstance(like, str | None):
        raise Error(f"like is {like!r}; it must be the name of a model type")
    options = _native.load_options(
        lenient=bool(lenient),
        exact=numerics == "exact",
        length=length_of(length),
        scaling=None if scaling is None else scheme_of(scaling),
        theta=None if theta is None else float(theta),
        adjacent=None if pairing is None else pairing == "adjacent",
        like=like or "",
        ignore=keys,
    )
    try:
        native = read(source, revision, options)
    except Error as error:
        # The library names its options as the command line spells them.
        if option := re.search(r" --(like|ignore|lenient|theta|scaling|pairing)\b", str(error)):
            raise Error(f"{error}. In Python, use ropekit.load(source, {option[1]}=...)") from None
        raise
    for warning in native.warnings():
        warnings.warn(warning, ConfigWarning, stacklevel=2)
    return Model(native)


def model_of(source: Model | Source) -> Model:
    return source if isinstance(source, Model) else load(source)


def check_choice(name: str, value: object, allowed: tuple[str | None, ...]) -> None:
    if value not in allowed:
        raise Error(f"{name} is {value!r}; it must be one of: {', '.join(map(repr, allowed))}")


def scheme_of(scaling: Mapping[str, Any]) -> tuple[str, dict[str, list[float]]]:
    if not isinstance(scaling, Mapping) or not isinstance(scaling.get("rope_type"), str):
        raise Error(f'scaling is {scaling!r}; it must be a dict with a "rope_type"')
    members = {}
    for key, value in scaling.items():
        if key == "rope_type":
            continue
        values = value if isinstance(value, (list, tuple, np.ndarray)) else [value]
        if not all(isinstance(number, numbers.Real) for number in values):
            raise Error(f"scaling's {key} is {value!r}; it must be a number, a flag or a list")
        members[str(key)] = [float(number) for number in values]
    return scaling["rope_type"], members


def read(source: Source, revision: str | None, options: _native.LoadOptions) -> _native.Model:
    if isinstance(source, str) and is_hub_name(source):
        return _native.load_path(fetch_config(source, revision), options)
    if revision is not None:
        raise Error("revision is only for a name on the hub, and source is none")
    if isinstance(source, (str, os.PathLike)):
        if "\0" in os.fsdecode(source):
            raise Error("source is a path with a NUL in it")
        return _native.load_path(os.path.expanduser(source), options)
    if isinstance(source, Mapping):
        return _native.parse_config(json_of(source), "the dict", options)
    if hasattr(source, "to_json_string"):
        text = source.to_json_string(use_diff=False)
        return _native.parse_config(text, type(source).__name__, options)
    raise Error(
        f"source is a {type_name(source)}; it must be a path, a name on the hub, a dict or a "
        "transformers config"
    )


def is_hub_name(source: str) -> bool:
    """What exists here is a path, and so is a missing file, which must not be sent to the hub."""
    return (
        HUB_NAME.fullmatch(source) is not None
        and not source.lower().endswith(FILE_SUFFIXES)
        and not os.path.exists(source)
    )


def fetch_config(name: str, revision: str | None) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise Error(
            f"there is no file or folder {name}; to look for it on the hub, install huggingface_hub"
        ) from None
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:  # Its errors have no common base, and differ between its versions.
        raise Error(
            f"there is no file or folder {name}, and the hub gave no config.json for it: {error}"
        ) from error


def json_of(config: Mapping[str, Any]) -> str:
    def plain(value: Any) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        # The reader names a value that is no number where it needs one, and passes over the rest.
        is_array = hasattr(value, "tolist") and not isinstance(value, type)
        return value.tolist() if is_array else str(value)

    try:
        return json.dumps(dict(config), default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"source cannot be written as JSON: {error}") from None
