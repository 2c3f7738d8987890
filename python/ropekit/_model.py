"""A checkpoint's layers, and how two checkpoints differ."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ropekit import _native
from ropekit._call import Array
from ropekit._layer import Layer, length_of
from ropekit._multimodal import multimodal_positions
from ropekit._native import Error


class Model:
    """All that a checkpoint says about RoPE. Get one from `load`.

    It prints as `ropekit plan` does, and draws its chart in a notebook. A pickle of it, or of a
    layer, does not need the checkpoint.
    """

    layers: tuple[Layer, ...]  #: Those of the text model.
    vision: Layer | None  #: The vision tower's rotation, if ropekit knows it.
    indexer: Layer | None  #: That of sparse attention's indexers.
    mtp: tuple[Layer, ...]  #: Those of the multi-token-prediction layers.
    model_type: str
    trained_length: int | None  #: `max_position_embeddings`.
    fingerprint: str  #: A hash of every text layer's rotation, as the command line prints it.

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self.layers = tuple(map(Layer, native.layers()))
        others = {name: Layer(text) for name, text in native.other_layers().items()}
        self.vision = others.pop("vision", None)
        self.indexer = others.pop("indexer", None)
        self.mtp = tuple(others[f"mtp.{number}"] for number in range(len(others)))
        self.model_type = native.model_type()
        self.trained_length = native.trained_length() or None
        self.fingerprint = f"{native.fingerprint():016x}"

    def positions(
        self, inputs: Mapping[str, Any], *, cu_seqlens: Array | None = None
    ) -> tuple[Array, Array]:
        """Returns the positions of prompts with images, video or audio, and where each goes on.

        The first is [3, batch, tokens], for `Layer.rotate`, with 0 for padding. The second is
        [samples]: the position of each sample's next token, for `offsets`. Less the sample's
        unpadded tokens, that is transformers' `rope_deltas`. Both have the kind and device of
        `input_ids`, and are int64. Where a model's positions have fractions they are float32, and
        `next_positions[:, None]` serves as `positions`.

        It raises Error if the model has no rule, or if the tokens do not match the grids.

        Args:
            inputs: What a transformers processor or collator returns. It is read on the host.
            cu_seqlens: [samples + 1], for samples packed into one row, which padding may follow.
                Each counts from 0. A collator's `cu_seq_lens_q`, `seq_idx` or `position_ids` in
                `inputs` does the same.
        """
        return multimodal_positions(self._native, inputs, cu_seqlens)

    def chart(self) -> str:
        """The wavelength of every pair, as an SVG picture."""
        return self._native.chart()

    def __repr__(self) -> str:
        return self._native.summary().rstrip()

    def _repr_html_(self) -> str:
        return f"{self.chart()}<pre>{html.escape(repr(self))}</pre>"

    def _repr_svg_(self) -> str:
        return self.chart()

    def __getstate__(self) -> str:
        return self._native.text()

    def __setstate__(self, text: str) -> None:
        Model.__init__(self, _native.restore_model(text))


@dataclass(frozen=True)
class Difference:
    """One way in which two models differ, with the fields of `ropekit diff --json`."""

    kind: str
    message: str  #: It states all of the below, the first model's values first.
    layers: list[int]
    pairs: list[int]
    ratio: float | None  #: The worst ratio of frequencies, gains or softmax scales.
    from_position: int  #: About where an angle is first 0.1 radians off.
    from_length: int  #: It shows only in sequences of this many tokens or more.

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def diff(a: Model, b: Model, *, length: int | None = None) -> list[Difference]:
    """How two models rotate differently, at any length or at this one. Empty if they do not.

    Heads, norms and scales are compared too, if both models' are known.
    """
    for name, model in (("a", a), ("b", b)):
        if not isinstance(model, Model):
            raise Error(f"{name} is a {type(model).__name__}; it must be a Model, from load")
    found: list[dict[str, Any]] = json.loads(a._native.differences(b._native, length_of(length)))
    return [Difference(**fields) for fields in found]


# A pickle names the public module, so that files may move within the package.
Model.__module__ = Layer.__module__ = "ropekit"
