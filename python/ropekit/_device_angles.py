"""Cos and sin from a framework's own operations, without reading any array on the host.

So a bad position cannot raise an error here. Its token gets NaN.
"""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ropekit._attention import QueryScale
from ropekit._call import Array, Positions
from ropekit._framework import Framework
from ropekit._native import Error, max_position
from ropekit._rope import Rope

OUT_OF_RANGE = 1 << 40


@dataclass(frozen=True, eq=False)
class PlanArrays:
    """A plan with its lists as [pairs] arrays."""

    inv_freq: Array
    phase_whole: Array
    phase_fraction: Array
    axis: Array
    gain: Array  # 0-d
    last_position: Array  # 0-d

    def fields(self) -> list[Array]:
        return list(vars(self).values())


@functools.lru_cache(maxsize=64)
def host_plan(rope: Rope, length: int) -> PlanArrays:
    plan = rope.native.plan(length)
    return PlanArrays(
        np.array(plan.inv_freq, np.float32),
        # As signed numbers these are the same modulo 2^32, and no product overflows int64.
        np.array(plan.phase_whole, np.uint32).view(np.int32).astype(np.int64),
        np.array(plan.phase_fraction, np.float32),
        np.array(plan.axis, np.int32),
        np.array(plan.gain, np.float32),
        np.array(plan.max_length - 1, np.int64),
    )


class DeviceFramework(Framework):
    @abstractmethod
    def arange(self, count: int, like: Array) -> Array:
        """As int64, on the device of `like`."""

    @abstractmethod
    def detached(self, x: Array) -> Array:
        """The same values, through which no gradient passes."""

    def split(self, ids: Array) -> tuple[Array, Array]:
        """Fractional ids as int64, rounded down, and what that leaves as float32."""
        xp = self.xp
        ids = xp.where(xp.abs(ids) < OUT_OF_RANGE, ids, float(OUT_OF_RANGE))
        whole = xp.floor(ids)
        return self.astype(whole, xp.int64), self.astype(ids - whole, xp.float32)

    def may_read(self, x: Array) -> bool:
        """Whether the values lie ready on the host."""
        return False

    def plan_on_device(self, plan: PlanArrays, like: Array) -> PlanArrays:
        return PlanArrays(*(self.from_host(values, like) for values in plan.fields()))


def token_ids(
    framework: DeviceFramework, at: Positions, tokens: int, like: Array
) -> tuple[Array, Array | None]:
    """Whole positions as int64 [axes, batch or 1, tokens], and the fractions that they leave."""
    xp = framework.xp
    if at.ids is not None:
        rows = at.ids.shape[-2] if at.ids.ndim == 3 or (at.ids.ndim == 2 and at.axes == 1) else 1
        shape = (at.axes, rows, tokens)
        if not framework.type_names[at.ids.dtype].startswith("float"):
            return framework.astype(at.ids, xp.int64).reshape(shape), None
        whole, fractions = framework.split(at.ids)
        return whole.reshape(shape), fractions.reshape(shape)

    ids = framework.arange(tokens, like)
    offsets: Array = at.first if at.offsets is None else framework.astype(at.offsets, xp.int64)
    has_one_offset = at.offsets is None or at.offsets.ndim == 0
    if at.cu_seqlens is None:
        return (ids[None] + (offsets if has_one_offset else offsets[:, None]))[None], None
    ends = framework.astype(at.cu_seqlens, xp.int64)
    is_live = ids < ends[-1]
    if ends.shape[0] > 1:
        sequence = framework.astype(xp.searchsorted(ends, ids, side="right"), xp.int64) - 1
        sequence = xp.clip(sequence, 0, ends.shape[0] - 2)
        ids = ids - ends[sequence] + (offsets if has_one_offset else offsets[sequence])
    ids = xp.where(is_live, ids, 0)
    is_valid = (ends[0] == 0) & (ends[-1] <= tokens) & xp.all(ends[1:] >= ends[:-1])
    return xp.where(is_valid, ids, OUT_OF_RANGE)[None, None], None


def choose_plan(
    framework: DeviceFramework, rope: Rope, at: Positions, ids: Array, like: Array
) -> PlanArrays:
    lengths = rope.max_lengths
    if at.length or rope.length or 0 in ids.shape:
        lengths = (rope.length_of_same_plan(at.length or rope.length),)
    elif lengths is None:
        if at.ids is not None or at.offsets is not None or at.cu_seqlens is not None:
            raise Error(
                "this layer has another plan for each length, and the positions are not read on "
                "the host; give length, which is the largest position plus one"
            )
        lengths = (rope.length_of_same_plan(at.first + ids.shape[-1]),)
    chosen, *longer = (framework.plan_on_device(host_plan(rope, n), like) for n in lengths)
    for plan in longer:
        # A position that no plan serves must not change the plan of the others.
        is_past = framework.xp.any((ids > chosen.last_position) & (ids <= plan.last_position))
        pairs = zip(plan.fields(), chosen.fields(), strict=True)
        chosen = PlanArrays(*(framework.xp.where(is_past, *pair) for pair in pairs))
    return chosen


def cos_and_sin(
    framework: DeviceFramework, rope: Rope, plan: PlanArrays, ids: Array, fractions: Array | None
) -> tuple[Array, Array]:
    """As float32 [batch or 1, tokens, 1, pairs], with the gain."""
    xp = framework.xp

    def by_pair(rows: Array) -> Array:
        rows = framework.permute(rows, (1, 2, 0))
        return rows if rows.shape[-1] == 1 else rows[..., plan.axis]

    def real(x: Array) -> Array:
        return framework.astype(x, xp.float32)

    position = by_pair(ids)
    if rope.is_exact:
        # A phase is a 32-bit fraction of a turn, so whole turns fall away in the cast to int32.
        rest = framework.astype(real(position) * plan.phase_fraction, xp.int64)
        phase = framework.astype(position * plan.phase_whole + rest, xp.int32)
        angle = real(phase) * (2 * math.pi / 2**32)
        if fractions is not None:
            angle = angle + by_pair(fractions) * plan.inv_freq
    else:
        angle = (real(position) + (0 if fractions is None else by_pair(fractions))) * plan.inv_freq
    is_served = xp.all((ids >= -max_position) & (ids <= plan.last_position), axis=0)
    gain = xp.where(is_served, plan.gain, math.nan)[..., None]
    return (xp.cos(angle) * gain)[:, :, None], (xp.sin(angle) * gain)[:, :, None]


def query_factors(framework: Framework, scale: QueryScale, ids: Array) -> Array:
    """Q's scale by position, as float32 [batch or 1, tokens, 1, 1]."""
    xp = framework.xp
    periods = framework.astype((ids[0] + scale.offset) // scale.period, xp.float32)
    has_position = xp.all(ids == ids[0], axis=0) & (ids[0] >= 0) & (ids[0] <= max_position)
    return xp.where(has_position, 1 + scale.beta * xp.log1p(periods), math.nan)[..., None, None]
