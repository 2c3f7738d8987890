"""Gathers what is found, layer by layer, into a Report."""

from collections import defaultdict

from ropekit._report import Fault, Report, ranges_of

MAX_CHARTS = 4


class Verdict:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self._unobserved: dict[str, list[int]] = defaultdict(list)
        self._notes: dict[str, list[int]] = defaultdict(list)
        self._charts: dict[object, str] = {}

    def miss(self, text: str, layer: int | None = None) -> None:
        """Names what could not be observed."""
        self._unobserved[text] += [] if layer is None else [layer]

    def note(self, text: str, layer: int | None = None) -> None:
        self._notes[text] += [] if layer is None else [layer]

    def draw(self, subject: object, chart: str) -> None:
        """Keeps the first chart of each subject."""
        self._charts.setdefault(subject, chart)

    def report(self, subject: str) -> Report:
        charts = tuple(self._charts.values())[:MAX_CHARTS]
        unobserved, notes = map(with_layers, (self._unobserved, self._notes))
        return Report(subject, tuple(self.faults), unobserved, notes, charts)


def with_layers(texts: dict[str, list[int]]) -> tuple[str, ...]:
    def place(layers: list[int]) -> str:
        return f"in layer{'s' * (len(set(layers)) > 1)} {ranges_of(layers)}, " if layers else ""

    return tuple(place(layers) + text for text, layers in texts.items())
