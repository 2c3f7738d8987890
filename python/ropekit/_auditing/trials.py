"""Chooses the runs of a model, so that no kind of fault stays hidden."""

import enum
import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from ropekit._layer import Layer
from ropekit._model import Model
from ropekit._native import max_position

# bfloat16 cannot hold the first, float16 cannot hold the second, and it overflows at the third.
LONG_STARTS = (301, 4101, 66001)
USUAL_TRAINED_LENGTH = 2048
# So many signs tell any dim of a layer from all the others.
TRACING_BITS = 40


class Aim(enum.Enum):
    """The stretch of a layer that a run looks at."""

    ORIGINS = "from the projections to the rotation"
    ROTATIONS = "the rotation"
    SCORES = "from the rotation to the softmax"


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    positions: npt.NDArray[np.int64]  # [axes, batch, tokens]
    is_cached: bool = False  # Each sequence follows a prompt that ends just before it.
    aim: Aim = Aim.ROTATIONS

    @property
    def batch(self) -> int:
        return int(self.positions.shape[1])

    @property
    def tokens(self) -> int:
        return int(self.positions.shape[2])

    @property
    def length(self) -> int:
        return int(self.positions.max()) + 1

    @property
    def has_image(self) -> bool:
        return len(self.positions) > 1

    @property
    def is_prompt(self) -> bool:
        """Whether it is text at consecutive positions, with no tokens before it."""
        is_consecutive = bool((np.diff(self.positions) == 1).all())
        return is_consecutive and not self.is_cached and not self.has_image


def counting(starts: list[int], tokens: int) -> npt.NDArray[np.int64]:
    return np.add.outer([starts], np.arange(tokens))


def trained_length(model: Model) -> int:
    return min(model.trained_length or USUAL_TRAINED_LENGTH, max_position)


def changes_plan(layer: Layer) -> bool:
    return len(layer._rope.max_lengths or ()) != 1 and not layer._rope.length


def prompt_tokens(model: Model) -> int:
    """The tokens' dim is told from the heads' by its size, so this is no count of heads."""
    known = [layer._rope.known_attention for layer in model.layers]
    heads = {count for each in known if each for count in (each.query_heads, each.key_heads)}
    edges = [layer.max_length() for layer in model.layers if changes_plan(layer)]
    room = min([trained_length(model), *edges])
    return next((count for count in (11, 13, 7, 5) if 2 * count <= room and count not in heads), 3)


def long_starts(model: Model, tokens: int) -> set[int]:
    # An engine's table may end at the trained length, so only a change of plan leads past it.
    last = trained_length(model) - tokens
    starts = {start for start in (*LONG_STARTS, last) if start <= last}
    for layer in filter(changes_plan, set(model.layers)):
        edge = layer.max_length()
        starts = {start for start in starts if not start <= edge < start + tokens}
        starts |= {edge - tokens, edge + 1}
        if layer._rope.max_lengths is None:
            starts.add(3 * edge)
    return {start for start in starts if 0 < start <= max_position - tokens}


def choose_trials(model: Model, takes_position_ids: bool) -> list[Trial]:
    """The shortest comes first, because dynamic NTK in transformers remembers the longest."""
    tokens = prompt_tokens(model)
    prompt, decoding = "a short prompt", "cached decoding"
    trials = [
        Trial(prompt, counting([0], tokens)),
        Trial(decoding, counting([tokens], 1), is_cached=True),
        Trial("a prompt after a cached one", counting([tokens], tokens), is_cached=True),
        Trial("a batch with different offsets", counting([tokens, tokens // 2], 1), is_cached=True),
        Trial(prompt, counting([0] * math.ceil(TRACING_BITS / tokens), tokens), aim=Aim.ORIGINS),
        Trial(prompt, counting([0] * 3, tokens), aim=Aim.SCORES),
        Trial(decoding, counting([tokens] * 3, 1), is_cached=True, aim=Aim.SCORES),
    ]
    for start in long_starts(model, tokens):
        trials.append(Trial(f"a prompt from position {start}", counting([start], tokens)))
    if takes_position_ids:
        trials.append(Trial("packed sequences", counting([0], tokens) % (tokens // 2 + 1)))
    axes = max(layer.axis_count for layer in model.layers)
    if takes_position_ids and axes > 1:
        # The axes lie far apart, as in a long video, since the slowest pairs hide a small step.
        spread = np.random.default_rng(0).integers(0, trained_length(model), (axes, 1, tokens))
        trials.append(Trial("an image", spread))
    return sorted(trials, key=lambda trial: trial.length)
