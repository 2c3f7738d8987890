"""The extension module, from python/native."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

version: str
max_axes: int
max_position: int

class Error(ValueError):
    """Bad input. The message names the key or argument, and what is allowed."""

class Plan:
    @property
    def head_dim(self) -> int: ...
    @property
    def rotary_offset(self) -> int: ...
    @property
    def rotary_dim(self) -> int: ...
    @property
    def axis_count(self) -> int: ...
    @property
    def gain(self) -> float: ...
    @property
    def softmax_multiplier(self) -> float: ...
    @property
    def max_length(self) -> int: ...
    @property
    def pairing(self) -> Literal["half", "adjacent"]: ...
    @property
    def is_exact(self) -> bool: ...
    @property
    def inv_freq(self) -> list[float]: ...
    @property
    def axis(self) -> list[int]: ...
    @property
    def phase_whole(self) -> list[int]: ...
    @property
    def phase_fraction(self) -> list[float]: ...
    def mlx_rope(
        self, text_only: bool, window_only: bool, /
    ) -> tuple[int, bool, float | None, float, list[float], float]: ...

class Host:
    def __init__(self, export: Callable[[Any], object], parallel_for: int, /) -> None: ...

class Layer:
    def __init__(self, text: str, /) -> None: ...
    def plan(self, length: int, /) -> Plan: ...
    def transposed(self) -> str: ...
    def try_rotate(
        self,
        host: Host,
        q: Any,
        q_out: Any,
        k: Any,
        k_out: Any,
        layout: str,
        ids: Any,
        first: int,
        threads: int,
        /,
    ) -> bool: ...
    def apply(
        self,
        host: Host,
        operands: Sequence[tuple[Any, ...]],
        layout: str,
        ids: Any,
        axes: int,
        first: int,
        offsets: Any,
        cu_seqlens: Any,
        length: int,
        threads: int,
        /,
    ) -> bool: ...

class LoadOptions: ...

class Model:
    def text(self) -> str: ...
    def layers(self) -> list[str]: ...
    def other_layers(self) -> dict[str, str]: ...
    def warnings(self) -> list[str]: ...
    def model_type(self) -> str: ...
    def trained_length(self) -> int: ...
    def fingerprint(self) -> int: ...
    def summary(self) -> str: ...
    def chart(self) -> str: ...
    def differences(self, other: Model, length: int, /) -> str: ...

def diagnose(
    model: Model, layer: str, dumps: Sequence[tuple[str, object, object, object]], length: int, /
) -> tuple[list[tuple[str, str, str, list[str]]], list[str], list[str], str]: ...
def load_options(
    lenient: bool,
    exact: bool,
    length: int,
    scaling: tuple[str, dict[str, list[float]]] | None,
    theta: float | None,
    adjacent: bool | None,
    like: str,
    ignore: list[str],
) -> LoadOptions: ...
def load_path(path: str | os.PathLike[str], options: LoadOptions, /) -> Model: ...
def parse_config(text: str, label: str, options: LoadOptions, /) -> Model: ...
def place_samples(
    model: Model,
    *,
    ids: npt.NDArray[np.int64],
    mask: npt.NDArray[np.int64],
    bounds: npt.NDArray[np.int64],
    images: npt.NDArray[np.int64],
    videos: npt.NDArray[np.int64],
    seconds: npt.NDArray[np.float64],
    audio: npt.NDArray[np.int64],
    merge_size: int | None,
    audio_in_video: bool | None,
    positions: npt.NDArray[np.float64],
    next_positions: npt.NDArray[np.float64],
) -> bool: ...
def restore_model(text: str, /) -> Model: ...
