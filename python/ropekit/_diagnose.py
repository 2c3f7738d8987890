"""The diagnosis of `ropekit check`, on NumPy's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from ropekit import _native
from ropekit._layer import Layer, is_int, length_of
from ropekit._model import Model
from ropekit._native import Error
from ropekit._report import Fault

# The usual cures of these kinds also doubt the dump, which is idle where ropekit took it itself.
CURES_WITHOUT_A_DUMP = {
    "unrotated": "rotate Q and K here, and pass each token's position",
    "layer": "this model's layers differ, so pick each layer's own plan",
    "position_offset": "a token's position counts those before it in its own sequence, cached "
    "ones included and padding left out",
    "unknown": "compare the engine's result with that of `layer.rotate`; look for swapped cos and "
    "sin, and for tokens and heads that have changed places",
}


@dataclass(frozen=True)
class Dump:
    """Q or K, before and after an engine's RoPE."""

    name: str
    before: npt.NDArray[np.float32]  #: [batch, tokens, heads, dims], at any strides.
    after: npt.NDArray[np.float32]
    #: [axes, batch, tokens]. With no axes, the tokens are the last of a longer K, which follows.
    positions: npt.NDArray[np.float64]


@dataclass(frozen=True)
class Findings:
    faults: tuple[Fault, ...]
    notes: tuple[str, ...]  #: Without the blind spots.
    blind_spots: tuple[str, ...]  #: What the dumps lack, if that makes the verdict inconclusive.
    chart: str  #: The SVG of `ropekit check --svg`.


def diagnose(
    model: Model, layer: int | str, dumps: Sequence[Dump], length: int | None = None
) -> Findings:
    """Judges tensors that met in one attention. `length` picks the plan, as in `Layer.rotate`."""
    layer_of(model, layer)
    if not dumps:
        raise Error("there is no tensor to check")
    faults, notes, blind_spots, chart = _native.diagnose(
        model._native, str(layer), [arrays_of(dump) for dump in dumps], length_of(length)
    )
    return Findings(
        tuple(Fault(kind, layer, text, cure, tuple(names)) for kind, text, cure, names in faults),
        tuple(note for note in notes if note not in blind_spots),
        tuple(blind_spots),
        chart,
    )


def without_a_dump(fault: Fault) -> Fault:
    return replace(fault, cure=CURES_WITHOUT_A_DUMP.get(fault.kind, fault.cure))


def layer_of(model: Model, layer: object) -> Layer:
    """The layer with this number, or with this word of `--layer`."""
    others = {"vision": model.vision, "indexer": model.indexer, "mtp": next(iter(model.mtp), None)}
    others |= {f"mtp.{number}": own for number, own in enumerate(model.mtp)}
    named = {word: own for word, own in others.items() if own is not None}
    if isinstance(layer, str) and layer in named:
        return named[layer]
    number = int(layer) if isinstance(layer, np.integer) else layer
    if is_int(number) and 0 <= number < len(model.layers):
        return model.layers[number]
    words = "".join(f', or "{word}"' for word in named)
    raise Error(f"layer is {layer!r}; it must be an int from 0 to {len(model.layers) - 1}{words}")


def arrays_of(dump: Dump) -> tuple[str, object, object, object]:
    """The module reads these without a further check."""
    before, after = (np.require(x, np.float32, "A") for x in (dump.before, dump.after))
    positions = np.require(dump.positions, np.float64, "A")
    if before.ndim != 4 or after.shape != before.shape or positions.shape[1:] != before.shape[:2]:
        raise Error(
            f"{dump.name} is {list(before.shape)} before the rotation and {list(after.shape)} "
            f"after it, with positions of {list(positions.shape)}; they need [batch, tokens, "
            "heads, dims] and [axes, batch, tokens]"
        )
    return dump.name, before, after, positions
