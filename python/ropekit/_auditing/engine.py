"""What `audit` needs of an engine."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from ropekit._auditing.trials import Trial
from ropekit._call import Array
from ropekit._load import Source

if TYPE_CHECKING:
    from ropekit._auditing.watcher import Watcher

Values = npt.NDArray[np.float32]

EARLY_MULTIPLIERS = ("key_multiplier", "qk_scale_factor")


class NotOffered(Exception):
    """The engine takes no such input, so no fault can hide there."""


class Engine(ABC):
    """One live model. Its constructor raises Error for what is no model."""

    name: str
    array_type: type

    @abstractmethod
    def checkpoint(self) -> tuple[Source, str]:
        """The source to take if none is given, and its name."""

    @abstractmethod
    def stacks(self) -> list[list[Any]]:
        """Each list of modules that may be the model's layers."""

    @abstractmethod
    def named_modules(self, layer: Any) -> Iterable[tuple[str, Any]]:
        """The layer and all modules inside it, with their paths."""

    @abstractmethod
    def watched(self, watcher: "Watcher") -> contextlib.AbstractContextManager[None]:
        """Inside the block, calls go through the watcher. After it, the model is as it was."""

    @abstractmethod
    def prepare(self, trial: Trial) -> Callable[[], object]:
        """Fills the trial's cache, if it has one, and returns the run that is to be watched."""

    @abstractmethod
    def values_of(self, x: Array) -> Values:
        """A copy on the host."""

    @abstractmethod
    def array_like(self, values: Values, like: Array) -> Array:
        """A copy with the type and the device of `like`."""

    @abstractmethod
    def epsilon_of(self, x: Array) -> float:
        """The spacing of the numbers near 1 in the array's type; 0 if that is no float."""

    def early_multiplier(self, layer: Any) -> float:
        """The part of the softmax scale that is applied before the rotation, and so is not seen."""
        members = [vars(module) for _, module in self.named_modules(layer)]
        factors = (own.get(name) for own in members for name in EARLY_MULTIPLIERS)
        return math.prod(factor for factor in factors if isinstance(factor, (int, float)))

    def repeats_layers(self, count: int) -> bool:
        """Whether the model runs its layers again and again, to make `count` of them."""
        return False

    def reached_positions(self) -> bool:
        """Whether the rotation that has just run was given the trial's positions."""
        return True
