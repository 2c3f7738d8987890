"""A call as plain data. Every method of Layer builds one, and every back end reads it."""

from dataclasses import dataclass
from typing import Any, Final

# An array of any framework.
Array = Any

# What is done to a tensor. The numbers are those of Role in python/native/layer.cpp.
ROTATED: Final = 0
QUERY: Final = 1
KEY: Final = 2
UNROTATED: Final = 3

# For each layout, the dims of the batch, the tokens and the heads. A batch of -1 is absent.
LAYOUTS: Final = {
    layout: (layout.find("b"), layout.find("t"), layout.find("h"))
    for layout in ("bhtd", "bthd", "tbhd", "thd", "htd")
}


@dataclass(slots=True)
class Positions:
    """Either `ids`, or else tokens that count up from `first` or from `offsets`."""

    ids: Array | None
    first: int
    offsets: Array | None  # [sequences], or 0-d for all alike
    cu_seqlens: Array | None
    length: int  # 0 leaves the choice of the plan to the positions.
    axes: int = 1  # The rows of `ids`, which the checks find.


@dataclass(slots=True)
class Cache:
    """Where K and V go."""

    v: Array | None
    k_cache: Array
    v_cache: Array | None
    slots: Array
    layout: str
    reserved_slot: int  # It is negative if there is none.


@dataclass(slots=True)
class Call:
    q: Array
    k: Array | None
    layout: str
    positions: Positions
    inplace: bool
    is_step: bool = False  # The norms and Q's scale are done too.
    q_weight: Array | None = None
    k_weight: Array | None = None
    cache: Cache | None = None

    def written(self) -> list[tuple[str, Array]]:
        """The caller's arrays that this call changes, by name."""
        named = [("q", self.q)] if self.inplace else []
        if self.cache is not None:
            named += [("k_cache", self.cache.k_cache), ("v_cache", self.cache.v_cache)]
        elif self.inplace:
            named += [("k", self.k)]
        return [(name, x) for name, x in named if x is not None]
