"""All that is known of one layer, which equal layers share."""

import functools
import json

from ropekit import _native
from ropekit._attention import Attention, attention_from
from ropekit._native import Error


class Rope:
    """A layer by its text, which is what a pickle or a traced graph holds of it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.native = _native.Layer(text)
        state = json.loads(text)
        self.length: int = state["length"]
        self.known_attention: Attention | None = state["attention"] and attention_from(
            state["attention"]
        )
        self._attention_error: str = state["attention_error"]
        plan = self.native.plan(0)
        self.head_dim = plan.head_dim
        self.rotary_offset = plan.rotary_offset
        self.rotary_dim = plan.rotary_dim
        self.pairing = plan.pairing
        self.axis_count = plan.axis_count
        self.softmax_multiplier = plan.softmax_multiplier
        self.is_exact = plan.is_exact
        self.query_heads: int = self.known_attention.query_heads if self.known_attention else 0

    @property
    def attention(self) -> Attention:
        if self.known_attention is None:
            raise Error(self._attention_error)
        return self.known_attention

    @functools.cached_property
    def transposed(self) -> "Rope":
        """The rotation that gradients pass through. Unlike the inverse, it keeps the gain."""
        return rope_of(self.native.transposed())

    @functools.cached_property
    def max_lengths(self) -> tuple[int, ...] | None:
        """The `max_length` of each of the layer's plans; None if there are more than two."""
        lengths = [self.native.plan(1).max_length]
        while len(lengths) <= 2:
            try:
                lengths.append(self.native.plan(lengths[-1] + 1).max_length)
            except Error:  # No plan serves so long a sequence.
                return tuple(lengths)
        return None

    def length_of_same_plan(self, length: int) -> int:
        """One length for all that share a plan, so that caches and traced graphs hold it once."""
        known = self.max_lengths or (self.native.plan(1).max_length,)
        for longest in known:
            if length <= longest:
                return longest
        return int(length)


@functools.lru_cache(maxsize=256)
def rope_of(text: str) -> Rope:
    return Rope(text)
