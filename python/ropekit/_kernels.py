"""The back end for arrays in the host's memory: the compiled kernels."""

from abc import abstractmethod
from typing import NamedTuple

from ropekit._call import KEY, QUERY, ROTATED, UNROTATED, Array, Call, Positions
from ropekit._framework import Framework
from ropekit._native import Error, Host
from ropekit._rope import Rope


class Operand(NamedTuple):
    """One tensor of a call. python/native/layer.cpp reads the fields by their order."""

    role: int
    x: Array
    out: Array | None  # None writes over `x`.
    weight: Array | None
    cache_layout: str | None = None
    slots: Array | None = None  # With these, `out` is a cache.
    reserved_slot: int = -1


class HostFramework(Framework):
    host: Host

    @abstractmethod
    def empty_like(self, x: Array) -> Array: ...

    @abstractmethod
    def dense_copy(self, x: Array) -> Array: ...

    @abstractmethod
    def threads(self) -> int: ...

    def run_kernels(self, rope: Rope, call: Call) -> tuple[Array, Array | None]:
        """Does a call that has been checked."""
        q, k, cache = call.q, call.k, call.cache
        q_role, k_role = (QUERY, KEY) if call.is_step else (ROTATED, ROTATED)
        q_out = k_out = None
        if not call.inplace:
            q_out = self.empty_like(q)
        operands = [Operand(q_role, q, q_out, call.q_weight)]
        if cache is not None:
            place = (cache.layout, cache.slots, cache.reserved_slot)
            operands.append(Operand(k_role, k, cache.k_cache, call.k_weight, *place))
            if cache.v is not None:
                operands.append(Operand(UNROTATED, cache.v, cache.v_cache, None, *place))
            k = None
        elif k is not None:
            if not call.inplace:
                k_out = self.empty_like(k)
            operands.append(Operand(k_role, k, k_out, call.k_weight))
        self.apply(rope, operands, call.layout, call.positions)
        return (q, k) if call.inplace else (q_out, k_out)

    def apply(self, rope: Rope, operands: list[Operand], layout: str, at: Positions) -> None:
        try:
            if not self._try_apply(rope, operands, layout, at):
                self._apply_to_copies(rope, operands, layout, at)
        except Error as error:  # C++ has another name for that argument.
            raise Error(str(error).replace("cumulative_lengths", "cu_seqlens")) from None

    def _try_apply(self, rope: Rope, operands: list[Operand], layout: str, at: Positions) -> bool:
        return rope.native.apply(
            self.host,
            operands,
            layout,
            at.ids,
            at.axes,
            at.first,
            at.offsets,
            at.cu_seqlens,
            at.length,
            self.threads(),
        )

    def _apply_to_copies(
        self, rope: Rope, operands: list[Operand], layout: str, at: Positions
    ) -> None:
        """The kernels need the dims of a head side by side. Other arrays go through a copy."""

        def copy(x: Array | None) -> Array | None:
            return None if x is None else self.dense_copy(x)

        copies = [
            own._replace(
                x=copy(own.x),
                out=None if own.slots is None else own.out,
                weight=copy(own.weight),
                slots=copy(own.slots),
            )
            for own in operands
        ]
        dense = Positions(
            copy(at.ids), at.first, copy(at.offsets), copy(at.cu_seqlens), at.length, at.axes
        )
        if not self._try_apply(rope, copies, layout, dense):
            raise Error("the last dim of k_cache and v_cache must have a stride of one element")
        for own, result in zip(operands, copies, strict=True):
            if own.slots is None:
                (own.x if own.out is None else own.out)[...] = result.x
