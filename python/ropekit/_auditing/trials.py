"""Chooses the positions at which a model is run, so that no kind of fault stays hidden."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._native import max_position

# Past these, bfloat16 and float16 cannot hold every position, and then float16 overflows.
LONG_STARTS = (300, 4100, 66000)
USUAL_TRAINED_LENGTH = 2048


@dataclass(frozen=True, eq=False)
class Trial:
    """One run of the model."""

    name: str
    positions: npt.NDArray[np.int64]  # [axes, batch, tokens]
    is_cached: bool = False  # Each sequence decodes one token, after a prompt of that length.

    @property
    def length(self) -> int:
        return int(self.positions.max()) + 1

    @property
    def has_image(self) -> bool:
        return len(self.positions) > 1


def prompt_from(start: int, tokens: int) -> Trial:
    name = f"a prompt from position {start}" if start else "a short prompt"
    return Trial(name, np.arange(start, start + tokens)[None, None])


def changes_plan(layer: Layer) -> bool:
    return len(layer._rope.max_lengths or ()) != 1 and not layer._rope.length


def prompt_tokens(model: Model) -> int:
    """The tokens' dim is told from the heads' by its size, so this is no count of heads."""
    known = [layer._rope.known_attention for layer in model.layers]
    heads = {count for each in known if each for count in (each.query_heads, each.key_heads)}
    edges = [layer.max_length() for layer in model.layers if changes_plan(layer)]
    room = min([model.trained_length or USUAL_TRAINED_LENGTH, *edges])
    return next((count for count in (11, 13, 7, 5) if count < room and count not in heads), 3)


def long_starts(model: Model, tokens: int) -> set[int]:
    # An engine's table may end at the trained length, so only a change of plan leads past it.
    last = min(model.trained_length or USUAL_TRAINED_LENGTH, max_position) - tokens
    starts = {start for start in (*LONG_STARTS, last) if start <= last}
    for layer in filter(changes_plan, set(model.layers)):
        edge = layer.max_length()
        starts = {start for start in starts if not start <= edge < start + tokens}
        starts |= {edge - tokens, edge + 1}
        if layer._rope.max_lengths is None:
            starts.add(3 * edge)
    return {start for start in starts if 0 < start <= max_position - tokens}


def image_positions(axes: int, tokens: int, length: int) -> npt.NDArray[np.int64]:
    """The axes lie far apart, as in a long video, since the slowest pairs hide a small step."""
    spread = np.random.default_rng(0).integers(0, length, (axes, 1, tokens))
    spread[:, :, 0] = 0
    return spread


def choose_trials(model: Model, tokens: int) -> list[Trial]:
    """The shortest comes first, because dynamic NTK in transformers remembers the longest."""
    trials = [prompt_from(start, tokens) for start in (0, *long_starts(model, tokens))]
    trials.append(Trial("cached decoding", np.array([[[tokens]]]), is_cached=True))
    offsets = np.array([[[tokens], [tokens // 2]]])
    trials.append(Trial("a batch with different offsets", offsets, is_cached=True))
    axes = max(layer.axis_count for layer in model.layers)
    if axes > 1:
        length = min(model.trained_length or USUAL_TRAINED_LENGTH, max_position)
        trials.append(Trial("an image", image_positions(axes, tokens, length)))
    return sorted(trials, key=lambda trial: trial.length)
