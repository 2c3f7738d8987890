#!/usr/bin/env python3
"""Turn benchmark runs into the tables and the chart of docs/performance.md.

It prints the tables for which that page has no place.
"""

import argparse
import json
import re
from dataclasses import dataclass
from itertools import product
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib.pyplot as plt

PAIRINGS = ["half", "adjacent"]
TYPES = ["f32", "f16", "bf16"]
TOKENS = [1, 512, 8192]
PEERS = {"ggml": "ggml", "onnxruntime": "ONNX Runtime", "vllm": "vLLM"}
COLOURS = {"ropekit": "#0b6e4f", "ready": "#6fbf9f", "peer": "#3b6ea5", "ggml": "#c8553d"}
# A benchmark's name has its heads as a suffix, unless they are Llama's.
PEER_SHAPES = {"": "32 + 8 of 128", "-9+3x64": "9 + 3 of 64"}
SHAPES = PEER_SHAPES | {"-4+1x256": "4 + 1 of 256", "-0+2x128": "2 of 128"}
SOURCES = {"ready": "Rotation", "ropekit": "plan"}
ENTRY_POINTS = {"dispatch": "dispatch", "c": "C", "c_prepared": "C, prepared"}
# What is compared: its description, the two contestants, and the token counts.
VARIANTS = [
    ("Run-time plan / constexpr plan", "ropekit", "static", [1, 512]),
    ("Heads of 80 / heads of 128", "ropekit-32+8x80", "ropekit", [512]),
    ("YaRN / no scaling", "ropekit-yarn", "ropekit", [1, 512]),
    ("MRoPE / one axis", "ropekit-mrope", "ropekit", [1, 512]),
    ("Position 1M / position 0", "ropekit-at1m", "ropekit", [512]),
    ("Batched decode / one sequence", "ropekit-batched", "ropekit", [32]),
    ("[B,H,T,D] / [B,T,H,D]", "ropekit-bhtd", "ropekit", [32, 512, 8192]),
    ("One thread / two", "ropekit", "ropekit-threads2", [512]),
    ("Dispatched / native build", "ropekit-dispatch", "ropekit", [512]),
]


@dataclass
class Run:
    context: dict[str, Any]
    least: dict[str, float]

    def time(self, who: str, dtype: str, tokens: int, pairing: str = "half") -> float | None:
        """In microseconds. Floors have no pairing."""
        unpaired = self.least.get(f"{who}/{dtype}/{tokens}")
        return self.least.get(f"{who}/{dtype}/{pairing}/{tokens}", unpaired)

    def ratio(self, over: str, under: str, dtype: str, tokens: int, pairing: str = "half") -> str:
        a, b = (self.time(who, dtype, tokens, pairing) for who in [over, under])
        return three_digits(a / b) if a and b else "-"

    def microseconds(self, who: str, dtype: str, tokens: int) -> str:
        time = self.time(who, dtype, tokens)
        return three_digits(time) if time else "-"

    def fastest(self, peers: list[str], shape: str, dtype: str, tokens: int, pairing: str) -> str:
        """If none of the peers ran, this gives the first."""
        return min(peers, key=lambda who: self.time(who + shape, dtype, tokens, pairing) or inf)


def read_run(path: str) -> Run:
    run = json.loads(Path(path).read_text())
    least: dict[str, float] = {}
    for entry in run["benchmarks"]:
        if entry["run_type"] == "iteration":
            name = entry["run_name"]
            least[name] = min(entry["real_time"], least.get(name, inf))
    return Run(run["context"], least)


def three_digits(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: list[str], rows: list[str]) -> str:
    return "\n".join([row(*header), "|" + "---|" * len(header), *rows])


def against(run: Run, floor: str, suffix: str) -> str:
    ours = "ropekit" + suffix
    columns = {f"ropekit / {floor}": (ours, floor)}
    present = {peer: name for peer, name in PEERS.items() if run.time(peer + suffix, "f32", 1)}
    columns |= {f"{name} / ropekit": (peer + suffix, ours) for peer, name in present.items()}
    header = [f"{name}, {pairing}" for name in columns for pairing in PAIRINGS]
    rows = [
        row(
            dtype,
            tokens,
            three_digits(run.least[f"{floor}/{dtype}/{tokens}"]),
            *(run.ratio(*who, dtype, tokens, p) for who in columns.values() for p in PAIRINGS),
        )
        for dtype in TYPES
        for tokens in TOKENS
    ]
    return table(["Type", "Tokens", f"{floor}, µs", *header], rows)


def peer_table(run: Run) -> str:
    """The time of the fastest peer, over ropekit's."""

    def cells(shape: str, dtype: str, tokens: int, pairing: str) -> list[str]:
        peer = run.fastest(list(PEERS), shape, dtype, tokens, pairing)
        ratios = [run.ratio(peer + shape, who + shape, dtype, tokens, pairing) for who in SOURCES]
        return [PEERS[peer] if run.time(peer + shape, dtype, tokens, pairing) else "-", *ratios]

    columns = ["fastest peer", *(f"peer / {source}" for source in SOURCES.values())]
    header = [f"{pairing}: {column}" for pairing in PAIRINGS for column in columns]
    rows = [
        row(label, dtype, tokens, *(c for p in PAIRINGS for c in cells(shape, dtype, tokens, p)))
        for shape, label in PEER_SHAPES.items()
        for dtype in TYPES
        for tokens in TOKENS
    ]
    return table(["Heads", "Type", "Tokens", *header], rows)


def headline(run: Run) -> str:
    """The range of the fastest peer's time over ropekit's, among all heads, types and pairings."""

    def summary(who: str, tokens: int) -> str:
        ratios = []
        for shape, dtype, pairing in product(PEER_SHAPES, TYPES, PAIRINGS):
            peer = run.fastest(list(PEERS), shape, dtype, tokens, pairing)
            if theirs := run.time(peer + shape, dtype, tokens, pairing):
                ratios.append(theirs / run.least[f"{who}{shape}/{dtype}/{pairing}/{tokens}"])
        if not ratios:
            return "-"
        least, middle, most = (three_digits(pick(ratios)) for pick in (min, median, max))
        return f"{least} to {most}, median {middle}"

    rows = [row(tokens, *(summary(who, tokens) for who in SOURCES)) for tokens in TOKENS]
    header = [f"Fastest peer / ropekit from a {source}" for source in SOURCES.values()]
    return table(["Tokens", *header], rows)


def entry_points(run: Run) -> str:
    present = {
        who: name for who, name in ENTRY_POINTS.items() if run.time(f"entry-{who}", "f32", 1)
    }
    rows = [
        row(
            label,
            dtype,
            f"{1e3 * run.least[f'entry-headers{shape}/{dtype}/half/1']:.0f}",
            *(
                run.ratio(f"entry-{who}{shape}", f"entry-headers{shape}", dtype, 1)
                for who in present
            ),
        )
        for shape, label in PEER_SHAPES.items()
        for dtype in ["f32", "bf16"]
    ]
    header = [f"{name} / headers" for name in present.values()]
    return table(["Heads", "Type", "headers, ns", *header], rows)


def few_heads(runs: list[Run]) -> str:
    columns = {"plan": "ropekit", "Rotation": "ready", "cos and sin alone": "angles"}
    header = [f"{run.context['instruction_set']}: {name}" for run in runs for name in columns]
    rows = [
        row(
            label,
            tokens,
            *(
                run.ratio(who + shape, "plain" + shape, "f32", tokens)
                for run in runs
                for who in columns.values()
            ),
        )
        for shape, label in SHAPES.items()
        for tokens in [1, 512]
    ]
    return table(["Heads", "Tokens", *header], rows)


def bounds(runs: list[Run]) -> str:
    """Nanoseconds a token, in the cache and out of it."""
    names = {
        "f16: the plain loop, in cache": "plain/f16/half/512",
        "f16, half: ropekit, in cache": "ropekit/f16/half/512",
        "f16, adjacent: ropekit, in cache": "ropekit/f16/adjacent/512",
        "bf16, half: ropekit, in cache": "ropekit/bf16/half/512",
        "16 bits: the floor, from memory": "floor/f16/8192",
    }
    rows = [
        row(label, *(f"{1e3 * run.least[name] / int(name.split('/')[-1]):.0f}" for run in runs))
        for label, name in names.items()
    ]
    return table(["ns a token", *(run.context["instruction_set"] for run in runs)], rows)


def variants(run: Run) -> str:
    rows = [
        row(label, tokens, *(run.ratio(over, under, dtype, tokens) for dtype in ["f32", "f16"]))
        for label, over, under, counts in VARIANTS
        for tokens in counts
    ]
    return table(["Time of", "Tokens", "f32", "f16"], rows)


def steps(run: Run) -> str:
    columns = {
        "Rotation / plain loop": ("-ready", "-plain"),
        "plan / plain loop": ("", "-plain"),
        "three calls / one": ("-separate", ""),
    }
    rows = [
        row(
            label,
            cache,
            tokens,
            run.microseconds(f"step-{cache}-plain{shape}", "bf16", tokens),
            *(
                run.ratio(
                    f"step-{cache}{over}{shape}", f"step-{cache}{under}{shape}", "bf16", tokens
                )
                for over, under in columns.values()
            ),
        )
        for shape, label in PEER_SHAPES.items()
        for cache in ["bf16", "fp8"]
        for tokens in TOKENS
    ]
    return table(["Heads", "Cache", "Tokens", "plain loop, µs", *columns], rows)


def vllm_steps(run: Run) -> str:
    rows = [
        row(
            label,
            tokens,
            run.microseconds(f"step-bf16-vllm{shape}", "bf16", tokens),
            *(
                run.ratio(f"step-bf16-vllm{shape}", ours + shape, "bf16", tokens)
                for ours in ["step-bf16-ready", "step-bf16"]
            ),
        )
        for shape, label in PEER_SHAPES.items()
        for tokens in TOKENS
    ]
    return table(["Heads", "Tokens", "vLLM, µs", "vLLM / Rotation", "vLLM / plan"], rows)


def growth(run: Run) -> str:
    cases = {
        "No cache": ("ropekit/f16/half", 81920),
        "Slots in order": ("slots-ordered-0+2x128/bf16/half", 524288),
        "Slots in shuffled pages of 16": ("slots-paged-0+2x128/bf16/half", 524288),
        "Slots at random": ("slots-random-0+2x128/bf16/half", 524288),
    }

    def per_token(name: str, tokens: int) -> float:
        return run.least[f"{name}/{tokens}"] / tokens

    rows = [
        row(label, long, f"{per_token(name, long) / per_token(name, 8192):.2f}")
        for label, (name, long) in cases.items()
    ]
    return table(["Output", "Tokens", "Time a token, over that at 8192 tokens"], rows)


def setup(run: Run) -> str:
    plan, config = run.least["setup/make_plan"], run.least["setup/load_config"]
    return f"Building a plan takes {plan:.0f} µs, and loading a config {config:.0f} µs."


def draw_speed(axes: Any, run: Run, dtype: str) -> None:
    """Shows Llama's heads with half pairing."""

    def times_of(contestants: list[str]) -> list[float]:
        cells = zip(contestants, TOKENS, strict=True)
        return [run.least[f"{who}/{dtype}/half/{tokens}"] for who, tokens in cells]

    series = {
        who: (f"ropekit, from a {source}", times_of([who] * len(TOKENS)))
        for who, source in SOURCES.items()
    }
    ticks = [str(tokens) for tokens in TOKENS]
    peers = [run.fastest(list(PEERS), "", dtype, tokens, "half") for tokens in TOKENS]
    if run.time(peers[0], dtype, TOKENS[0]):
        series["peer"] = ("the fastest peer", times_of(peers))
        ticks = [f"{tick}\n{PEERS[peer]}" for tick, peer in zip(ticks, peers, strict=True)]
    for place, (who, (label, times)) in enumerate(series.items()):
        floors = [t / run.least[f"floor/{dtype}/{n}"] for t, n in zip(times, TOKENS, strict=True)]
        places = [i + (place - (len(series) - 1) / 2) * 0.3 for i in range(len(TOKENS))]
        bars = axes.bar(places, floors, 0.28, color=COLOURS[who], label=label)
        axes.bar_label(bars, [f"{x:.1f}" if x < 10 else f"{x:.0f}" for x in floors], fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_xticks(range(len(TOKENS)), ticks, fontsize=8)
    axes.set(title=f"Time in {dtype}: lower is better", xlabel="tokens")


def draw(run: Run, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ropekit", "font.size": 10})
    figure, panels = plt.subplots(1, len(TYPES) + 1, figsize=(13, 3.6), layout="constrained")
    *speeds, error = panels
    for axes, dtype in zip(speeds, TYPES, strict=True):
        draw_speed(axes, run, dtype)
    speeds[0].set(ylabel="time / one pass over the same bytes")
    figure.legend(loc="outside upper left", ncols=3, frameon=False, handles=speeds[0].containers)
    # The other peers are handed ropekit's table, so they have no error of their own to show.
    for who in (who for who in ["ropekit", "ggml"] if f"error/{who}" in run.context):
        points = [point.split(":") for point in run.context[f"error/{who}"].split()]
        lengths, values = ([float(point[i]) for point in points] for i in range(2))
        error.loglog(lengths, values, "o-", color=COLOURS[who], label=who)
    error.set(title="Largest error, inputs in [-1, 1]", xlabel="position")
    error.legend(frameon=False)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = "--benchmark_out files: a full run, then any with other instruction sets"
    parser.add_argument("runs", nargs="+", type=read_run, help=about)
    parser.add_argument("--in-model", type=Path, help="a file with the output of ropekit_in_model")
    default_page = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
    about = "the page to update; its chart goes beside it"
    parser.add_argument("--page", type=Path, default=default_page, help=about)
    arguments = parser.parse_args()
    runs, page = arguments.runs, arguments.page
    sections = {
        "headline": headline(runs[0]),
        "fastest peer": peer_table(runs[0]),
        "vllm step": vllm_steps(runs[0]),
        "entry points": entry_points(runs[0]),
        "in place": against(runs[0], "floor", ""),
        "out of place": against(runs[0], "memcpy", "-copy"),
        "few heads": few_heads(runs),
        "bounds": bounds(runs),
        "step": steps(runs[0]),
        "growth": growth(runs[0]),
        "variants": variants(runs[0]) + "\n\n" + setup(runs[0]),
    }
    if arguments.in_model:
        sections["in model"] = arguments.in_model.read_text().strip()
    text = page.read_text()
    for name, content in sections.items():
        if f"<!-- {name} -->" not in text:
            print(f"## {name}\n\n{content}\n")
        text = re.sub(f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{content}\n\n\2", text)
    draw(runs[0], page.with_suffix(".svg"))
    page.write_text(text)


if __name__ == "__main__":
    main()
