"""The Layer, whose methods turn their arguments into a Call."""

from typing import Any, Literal, TypeGuard, TypeVar, overload

import numpy as np
import numpy.typing as npt

from ropekit._attention import Attention
from ropekit._call import Array, Cache, Call, Positions
from ropekit._framework import framework_of
from ropekit._mlx_rope import MlxRope, mlx_rope_of
from ropekit._native import Error, max_position
from ropekit._rope import rope_of
from ropekit._table import TableLayout, table_of

Layout = Literal["bhtd", "bthd", "tbhd", "thd", "htd"]
Q = TypeVar("Q")
K = TypeVar("K")


class Layer:
    """One layer of a Model. Its methods take arrays of NumPy, PyTorch or MLX.

    Results have the kind, type and device of their inputs. Bad input raises Error, and nothing is
    written. Off the CPU and in MLX no array is read on the host, so there a bad value inside one
    gives NaN.
    """

    __slots__ = ("_rope",)

    def __init__(self, text: str) -> None:
        """Get a Layer from a Model."""
        self._rope = rope_of(text)

    def rotate(
        self,
        q: Q,
        k: K,
        positions: Array | int | None = None,
        layout: Layout = "bhtd",
        *,
        offsets: Array | int | None = None,
        cu_seqlens: Array | None = None,
        length: int | None = None,
        inplace: bool = False,
    ) -> tuple[Q, K]:
        """Returns Q and K after RoPE alone.

        Args:
            q, k: float32, float16 or bfloat16, at any strides. `k` may be None. A head has
                `head_dim` dims, or only the `rotary_dim` that rotate.
            positions: Ids as [tokens], [batch, tokens] or [axes, batch, tokens], which may be
                fractional; or an int, the position of the first token.
            layout: The order of the batch, heads, tokens and dims in `q` and `k`.
            offsets: In place of `positions`, the first position of each sequence.
            cu_seqlens: [sequences + 1], for sequences packed into a batch of one. Each counts from
                0, or from its offset. Tokens past the last length are padding, at position 0.
            length: The length for which LongRoPE and dynamic NTK choose their plan. The default is
                the call's largest position plus one.
            inplace: Writes the results over `q` and `k`, and returns those.
        """
        framework = framework_of("q", q)
        if offsets is None and cu_seqlens is None and length is None and not inplace:
            results = framework.try_rotate(self._rope, q, k, positions, layout)
            if results is not None:
                return results
        call = Call(q, k, layout, positions_of(positions, offsets, cu_seqlens, length), inplace)
        return framework.run(self._rope, call)  # type: ignore[return-value]

    def step(
        self,
        q: Q,
        k: K,
        positions: Array | int | None = None,
        layout: Layout = "bhtd",
        q_weight: Array | None = None,
        k_weight: Array | None = None,
        *,
        offsets: Array | int | None = None,
        cu_seqlens: Array | None = None,
        length: int | None = None,
        inplace: bool = False,
    ) -> tuple[Q, K]:
        """As `rotate`, with the layer's norms of Q and K, and its scale of Q by position.

        It takes what leaves the Q and K projections, and the norms' weights as the checkpoint
        stores them. Only `softmax_scale` is then left. It raises Error for a layer whose
        `attention` is not known, or has a LayerNorm or a clip.
        """
        at = positions_of(positions, offsets, cu_seqlens, length)
        call = Call(q, k, layout, at, inplace, True, q_weight, k_weight)
        return framework_of("q", q).run(self._rope, call)  # type: ignore[return-value]

    def step_to_cache(
        self,
        q: Q,
        k: Array,
        v: Array | None,
        positions: Array | int | None = None,
        layout: Layout = "bhtd",
        q_weight: Array | None = None,
        k_weight: Array | None = None,
        *,
        k_cache: Array,
        v_cache: Array | None,
        slots: Array,
        reserved_slot: int | None = None,
        cache_layout: Layout = "bthd",
        rotate_only: bool = False,
        offsets: Array | int | None = None,
        cu_seqlens: Array | None = None,
        length: int | None = None,
        inplace: bool = False,
    ) -> Q:
        """As `step`, but it writes K and V to a paged cache, and returns only Q.

        Args:
            k_cache, v_cache: In `cache_layout`, where b counts the pages and t the tokens of one.
                `v` and `v_cache` may both be None.
            slots: [batch, tokens], or as many in one dim. Slot s is token s % page size of page
                s // page size, and may not come twice. Padding is not written: a token whose slot
                is negative, or that lies past the end of `slots` or of `cu_seqlens`. The slots may
                end early for a batch of one, or for one token in each sequence.
            reserved_slot: A slot that also marks padding, as SGLang's 0. It may come many times.
            rotate_only: Does what `rotate` does, in place of `step`.
            inplace: Writes the result over `q`. `k` and `v` always stay as they are.
        """
        if rotate_only and (q_weight is not None or k_weight is not None):
            raise Error("with rotate_only there is no norm, so give neither q_weight nor k_weight")
        at = positions_of(positions, offsets, cu_seqlens, length)
        cache = Cache(v, k_cache, v_cache, slots, cache_layout, reserved_slot_of(reserved_slot))
        call = Call(q, k, layout, at, inplace, not rotate_only, q_weight, k_weight, cache)
        result: Q = framework_of("q", q).run(self._rope, call)[0]
        return result

    @overload
    def table(
        self,
        positions: Q,
        layout: Literal["halves_twice", "values_twice", "separate"] = ...,
        *,
        dtype: Any = ...,
        length: int | None = ...,
    ) -> tuple[Q, Q]: ...

    @overload
    def table(
        self,
        positions: Q,
        layout: Literal["cos_then_sin"],
        *,
        dtype: Any = ...,
        length: int | None = ...,
    ) -> Q: ...

    def table(
        self,
        positions: Array,
        layout: TableLayout = "halves_twice",
        *,
        dtype: Any = None,
        length: int | None = None,
    ) -> Any:
        """Returns cos and sin, with the gain, as a row for each token.

        Args:
            positions: An array of ids: [tokens], [batch, tokens] or [axes, batch, tokens].
            layout: "halves_twice" is transformers' (a, b, a, b), and "values_twice" Cohere's
                (a, a, b, b). "separate" is (a, b), for ONNX and flash-attn. "cos_then_sin" is
                vLLM's one array.
            dtype: A type of the same framework; float32 by default.
        """
        arrays = table_of(self._rope, positions, layout, dtype, length_of(length))
        return arrays[0] if layout == "cos_then_sin" else arrays

    def mlx_rope(
        self, length: int | None = None, *, text_only: bool = False, window_only: bool = False
    ) -> MlxRope:
        """The arguments with which `mx.fast.rope` does `rotate`, with float32 angles.

        It needs MLX, and raises Error for a layer that the op cannot do.

        Args:
            length: The largest position plus one. LongRoPE and dynamic NTK need it.
            text_only: Promises that each token has one position on all axes, as in MRoPE's decode.
            window_only: Promises that a head holds only the dims that rotate, as DeepSeek's `q_pe`.
        """
        return mlx_rope_of(self._rope, length_of(length), text_only, window_only)

    def inv_freq(self, length: int | None = None) -> npt.NDArray[np.float64]:
        """The radians per position of each pair, in a short sequence or in one of `length`."""
        return np.array(self._rope.native.plan(length_of(length)).inv_freq, np.float64)

    def gain(self, length: int | None = None) -> float:
        """What multiplies cos and sin; transformers calls it `attention_factor`."""
        return self._rope.native.plan(length_of(length)).gain

    def max_length(self, length: int | None = None) -> int:
        """The longest sequence that the same plan serves. One token on, cached keys are stale."""
        return self._rope.native.plan(length_of(length)).max_length

    @property
    def attention(self) -> Attention:
        """The heads, norms and scales. It raises Error for a family that was not observed."""
        return self._rope.attention

    @property
    def softmax_scale(self) -> float:
        """All that multiplies Q . K after `step`. It raises Error as `attention` does."""
        return self._rope.attention.softmax_scale

    @property
    def softmax_multiplier(self) -> float:
        """The part of `softmax_scale` that comes from the scheme, as in DeepSeek's YaRN."""
        return self._rope.softmax_multiplier

    @property
    def head_dim(self) -> int | None:
        """The dims of a head; None if the layer rotates nothing and the file does not say."""
        return self._rope.head_dim if self._rope.head_dim > 0 else None

    @property
    def rotary_dim(self) -> int:
        """How many dims of a head rotate, from `rotary_offset`; 0 if none does."""
        return self._rope.rotary_dim

    @property
    def rotary_offset(self) -> int:
        """The first dim of a head that rotates."""
        return self._rope.rotary_offset

    @property
    def pairing(self) -> Literal["half", "adjacent"]:
        """Whether dim i rotates with dim i + rotary_dim / 2, or dim 2i with dim 2i + 1."""
        return self._rope.pairing

    @property
    def axis_count(self) -> int:
        """The rows of positions: 1 for text, 3 for MRoPE. One row always serves for text."""
        return self._rope.axis_count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layer) and self._rope.text == other._rope.text

    def __hash__(self) -> int:
        return hash(self._rope.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layer, (self._rope.text,)

    def __repr__(self) -> str:
        if self.rotary_dim == 0:
            return "<ropekit.Layer: no rotation>"
        last = self.rotary_offset + self.rotary_dim - 1
        axes = f", {self.axis_count} axes" if self.axis_count > 1 else ""
        return (
            f"<ropekit.Layer: dims {self.rotary_offset}-{last} of {self.head_dim}, "
            f"{self.pairing} pairing{axes}>"
        )


def is_int(value: object) -> TypeGuard[int]:
    """PyTorch's tracers give a SymInt for an int that may change."""
    if isinstance(value, int):
        return not isinstance(value, bool)
    return type(value).__name__ == "SymInt"


def length_of(length: object) -> int:
    """Returns 0 for None."""
    if length is None:
        return 0
    length = int(length) if isinstance(length, np.integer) else length
    if not is_int(length) or not 0 < length <= max_position + 1:
        raise Error(f"length is {length!r}; it must be an int from 1 to {max_position + 1}")
    return length


def reserved_slot_of(slot: object) -> int:
    """Returns -1 for None."""
    if slot is None:
        return -1
    slot = int(slot) if isinstance(slot, np.integer) else slot
    if not is_int(slot) or not -(2**63) <= slot < 2**63:
        raise Error(f"reserved_slot is {slot!r}; it must be an int that fits int64, or None")
    return slot


def positions_of(positions: Any, offsets: Any, cu_seqlens: Any, length: object) -> Positions:
    plan_length = 0 if length is None else length_of(length)
    if positions is None:
        if offsets is None and cu_seqlens is None:
            raise Error("positions is missing; give it, offsets or cu_seqlens")
    elif offsets is not None:
        raise Error("give positions or offsets, not both")
    elif is_int(positions) or getattr(positions, "ndim", 1) == 0:
        offsets = positions
    elif cu_seqlens is not None:
        raise Error("positions already has an id for each token, so leave cu_seqlens out")
    else:
        return Positions(positions, 0, None, None, plan_length)
    if isinstance(offsets, np.integer):
        offsets = int(offsets)
    if is_int(offsets):
        return Positions(None, offsets, None, cu_seqlens, plan_length)
    return Positions(None, 0, offsets, cu_seqlens, plan_length)
