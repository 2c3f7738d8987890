"""What `audit` needs of an engine."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ropekit._auditing.seen import Values
from ropekit._auditing.trials import Trial
from ropekit._call import Array
from ropekit._load import Source

if TYPE_CHECKING:
    from ropekit._auditing.watcher import Watcher


class NotOffered(Exception):
    """The engine takes no such input, so no fault can hide there."""


class Engine(ABC):
    """One live model. Its constructor raises Error for what is no model."""

    name: str
    array_type: type
    takes_position_ids: bool  # If it does not, it takes an offset for each sequence.
    folded_scale = 1.0  # A part of the softmax scale that the engine has put into the weights.
    notes: tuple[str, ...] = ()

    @abstractmethod
    def checkpoint(self) -> tuple[Source, str]:
        """The source to take if none is given, and its name."""

    @abstractmethod
    def stacks(self) -> list[list[Any]]:
        """Each list of modules that may be the model's layers."""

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

    def repeats_layers(self, count: int) -> bool:
        """Whether the model runs its layers again and again, to make `count` of them."""
        return False

    def reached_positions(self) -> bool:
        """Whether the rotation that has just run was given the trial's positions."""
        return True
