"""Traces what an engine does to Q and K between their projections and their rotation.

Each module's output is replaced by random signs. The signs that a dim has in all tokens then name
it, wherever it is moved and whatever it is multiplied by.
"""

import dataclasses
import itertools
import math

import numpy as np
import numpy.typing as npt

from ropekit._auditing.seen import Origin, Rotation, Values, as_bthd, random_signs, token_dim
from ropekit._auditing.trials import Trial
from ropekit._layer import Layer


class Tracer:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._outputs: list[npt.NDArray[np.int64]] = []

    def forget(self) -> None:
        self._outputs.clear()

    def marked_output(self, shape: tuple[int, ...]) -> Values | None:
        if token_dim(shape, self._trial) is None:
            return None
        signs = random_signs(shape, seed=len(self._outputs))
        self._outputs.append(self._names(signs).ravel())
        return signs

    def origin_of(self, x: Values) -> Origin | None:
        if token_dim(x.shape, self._trial) is None:
            return None
        names = self._names(x)[0]
        for output in reversed(self._outputs):
            (found,) = np.isin(output, names).nonzero()
            if len(found) == len(names) == len(set(names)):
                dims = found[np.argsort(output[found])][np.argsort(np.argsort(names))]
                sizes = np.abs(as_bthd(x, self._trial)[0, 0, 0])
                # Sizes that differ are the weights of a norm that is no module.
                return Origin(dims, len(output), 1.0 if np.ptp(sizes) else float(sizes[0]))
        return None

    def _names(self, x: Values) -> npt.NDArray[np.int64]:
        """The signs of each head's dims, as the bits of a number."""
        is_negative = np.concatenate(list(as_bthd(x, self._trial) < 0))
        names: npt.NDArray[np.int64] = np.tensordot(
            1 << np.arange(len(is_negative)), is_negative, 1
        )
        return names


def early_factor(origins: list[Origin | None]) -> float:
    return math.prod(origin.factor for origin in origins if origin)


def in_stored_order(rotations: list[Rotation], origins: list[Origin | None]) -> list[Rotation]:
    """The checkpoint's pairing is that of the dims as they leave the projection."""

    def reordered(rotation: Rotation, origin: Origin | None) -> Rotation:
        if origin is None or len(origin.dims) != rotation.before.shape[-1]:
            return rotation
        order = np.argsort(origin.dims)
        if (order == np.arange(len(order))).all():
            return rotation
        before, after = rotation.before[..., order], rotation.after[..., order]
        return dataclasses.replace(rotation, before=before, after=after)

    return list(map(reordered, rotations, itertools.chain(origins, itertools.repeat(None))))


def misplaced_window(layer: Layer, origin: Origin) -> str | None:
    """Describes a slice that has the width of the layer's window, but lies elsewhere."""
    width, head_dim = len(origin.dims), layer.head_dim
    if head_dim is None or width != layer.rotary_dim or width == head_dim:
        return None
    first = int(origin.dims.min())
    # The rotated part of a latent key has a projection of its own, or ends that of the latent.
    if origin.output_width == width or (
        layer.rotary_offset and first + width == origin.output_width
    ):
        return None
    if first % head_dim == layer.rotary_offset:
        return None
    return (
        f"dims {first} to {first + width - 1} of the projection were rotated; the model says "
        f"{layer.rotary_offset} to {layer.rotary_offset + width - 1} of each head"
    )
