"""What one run shows of one layer."""

from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

from ropekit._auditing.trials import Trial
from ropekit._call import Array

Values = npt.NDArray[np.float32]


@dataclass(frozen=True)
class Origin:
    """Where the first head of a tensor lay in the output of a projection or a norm."""

    dims: npt.NDArray[np.int64]  # For each of its dims, the one of that output.
    output_width: int
    factor: float  # What it was multiplied by on the way.


@dataclass
class Rotation:
    """One tensor, in the shape that the model gave it."""

    before: Values
    after: Values
    result: Array  # What the model got, by which a second rotation of it is recognised.
    is_one_of_two: bool  # The call rotated Q and K together.
    reached_positions: bool
    origin: Origin | None


@dataclass
class Softmax:
    scores: npt.NDArray[np.float64]  # [batch, heads, queries, keys], of a few tokens.
    epsilon: float  # That of the type in which they were computed.
    stated_scale: float | None = None  # What a fused attention was given.
    has_bias: bool = False  # That attention adds scores that were computed outside it.


@dataclass
class Step:
    """The rotations that lead up to one softmax. Most layers take one such step."""

    rotations: list[Rotation] = field(default_factory=list)
    has_attended: bool = False
    softmax: Softmax | None = None
    attended: list[Origin | None] = field(default_factory=list)  # Those of a fused Q and K.


@dataclass
class Seen:
    steps: list[Step] = field(default_factory=list)
    indexer: Step = field(default_factory=Step)

    def open_step(self) -> Step:
        if not self.steps or self.steps[-1].has_attended:
            self.steps.append(Step())
        return self.steps[-1]

    def attentions(self) -> list[Step]:
        """A rotation after the last softmax is that of its output, and not of Q or K."""
        return [step for step in self.steps if step.has_attended] or self.steps

    def attention(self, index: int) -> Step:
        steps = self.attentions()
        return steps[index] if index < len(steps) else Step()

    def last_rotating(self, index: int) -> Step:
        """An attention may reuse the Q and K of the one before it."""
        steps = reversed(self.attentions()[: index + 1])
        return next((step for step in steps if step.rotations), self.attention(index))


def token_dim(shape: tuple[int, ...], trial: Trial) -> int | None:
    """It is None unless the shape shows which dim counts the trial's tokens."""
    dims = [dim for dim in range(1, len(shape) - 1) if shape[dim] == trial.tokens]
    is_clear = len(dims) == 1 or (dims and trial.tokens == 1)
    return dims[0] if is_clear and shape[0] == trial.batch else None


def as_bthd(x: Values, trial: Trial) -> Values:
    moved = np.moveaxis(x, token_dim(x.shape, trial) or 1, 1)
    return moved.reshape(*moved.shape[:2], -1, x.shape[-1])


def random_values(shape: tuple[int, ...], seed: int) -> Values:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def random_signs(shape: tuple[int, ...], seed: int) -> Values:
    """Every float type holds these exactly."""
    return np.where(random_values(shape, seed) < 0, np.float32(-1), np.float32(1))
