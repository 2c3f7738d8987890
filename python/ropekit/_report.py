"""What `audit` and `check` found, as values, as a table and as a picture."""

import html
import itertools
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field

TEXT_WIDTH = 100


@dataclass(frozen=True)
class Fault:
    """One mistake of an engine, in one layer."""

    kind: str  #: A kind of `ropekit check`, or "softmax_scale".
    layer: int | str  #: Its number, or a word such as "vision".
    message: str  #: What the engine did, with its numbers.
    cure: str  #: Where to look.
    tensors: tuple[str, ...] = ()  #: Those that show it, such as "q" and "k".


@dataclass(frozen=True, repr=False)
class Report:
    """A verdict. It prints as a table, and draws the measured wavelengths in a notebook."""

    subject: str  #: What was judged, and against what.
    faults: tuple[Fault, ...] = ()
    unobserved: tuple[str, ...] = ()  #: What could not be seen, and so may hide a fault.
    notes: tuple[str, ...] = ()
    charts: tuple[str, ...] = field(default=(), compare=False)  #: SVG pictures of the wavelengths.

    @property
    def ok(self) -> bool:
        """Whether there is no fault, and nothing went unobserved."""
        return not self.faults and not self.unobserved

    def raise_if_not_ok(self) -> None:
        """Raises AssertionError with the table, unless `ok`."""
        __tracebackhide__ = True  # pytest then points at the caller.
        if not self.ok:
            raise AssertionError(repr(self))

    def __bool__(self) -> bool:
        """It is `ok`, so that `assert report` can fail."""
        return self.ok

    def __repr__(self) -> str:
        verdict = "wrong" if self.faults else "inconclusive" if self.unobserved else "ok"
        lines = [f"{verdict}: {self.subject}", *table_of(self.faults)]
        for label, texts in (("not observed: ", self.unobserved), ("note: ", self.notes)):
            lines += [wrapped(label, text) for text in texts]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>{''.join(self.charts)}"


def table_of(faults: Iterable[Fault]) -> list[str]:
    """Layers with the same fault share a row."""
    layers: dict[tuple[str, str, str], list[int | str]] = {}
    for fault in faults:
        shown_by = f"in {fault.tensors[0]}, " if len(fault.tensors) == 1 else ""
        row = fault.kind, shown_by + fault.message, fault.cure
        layers.setdefault(row, []).append(fault.layer)
    if not layers:
        return []
    rows = [("fault", "layers", "what the engine does", "")]
    rows += [(kind, ranges_of(own), text, cure) for (kind, text, cure), own in layers.items()]
    kind_width, layers_width = (max(len(row[column]) for row in rows) + 2 for column in (0, 1))
    lines = []
    for kind, own, text, cure in rows:
        lines.append(wrapped(kind.ljust(kind_width) + own.ljust(layers_width), text))
        if cure:
            lines.append(wrapped(" " * (kind_width + layers_width) + "try: ", cure))
    return lines


def wrapped(label: str, text: str) -> str:
    indent = " " * len(label)
    return textwrap.fill(
        text, TEXT_WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )


def ranges_of(layers: Iterable[int | str]) -> str:
    """Such as "0-4, 6-10". A long list keeps its start and its end."""
    distinct = dict.fromkeys(layers)
    numbers = sorted(layer for layer in distinct if isinstance(layer, int))
    parts = []
    for _, members in itertools.groupby(enumerate(numbers), lambda each: each[1] - each[0]):
        run = [number for _, number in members]
        parts.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]))
    parts += [layer for layer in distinct if isinstance(layer, str)]
    return ", ".join(parts if len(parts) <= 4 else [*parts[:2], "...", parts[-1]])
