"""What a layer does beside the rotation. The fields are those of the C++ structs."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Norm:
    """The norm of Q or of K: x / sqrt(mean(x^2) + epsilon) * w, if its kind is "rms"."""

    kind: Literal["none", "rms", "layer"]
    epsilon: float
    weights: Literal["none", "shared", "per_head"]  #: [head_dim], or [heads x head_dim].
    plus_one: bool  #: w is 1 + what the checkpoint stores.
    has_bias: bool
    whole_projection: bool  #: One mean over all heads of a token.
    after_rotation: bool


@dataclass(frozen=True)
class QueryScale:
    """Multiplies Q at position p by 1 + beta x ln(1 + floor((p + offset) / period))."""

    beta: float  #: 0 if the layer has no such scale.
    period: int
    offset: int


@dataclass(frozen=True)
class Attention:
    """One layer, from its Q and K projections to its softmax."""

    kind: Literal["none", "full", "sliding", "latent"]
    query_heads: int
    key_heads: int
    head_dim: int
    window: int  #: The tokens that one sees in a sliding layer, itself included.
    is_chunked: bool  #: The window does not slide: a token sees only its own block.
    key_layers_back: int  #: If not 0, the layer takes the keys of the layer so many before it.
    clip: float  #: If not 0, Q and K are first clamped to [-clip, clip].
    query_norm: Norm
    key_norm: Norm
    query_scale: QueryScale
    softmax_scale: float
    softcap: float  #: If not 0, each score s becomes softcap x tanh(s / softcap).


def attention_from(fields: dict[str, Any]) -> Attention:
    parts = {"query_norm": Norm, "key_norm": Norm, "query_scale": QueryScale}
    return Attention(**fields | {name: kind(**fields[name]) for name, kind in parts.items()})
