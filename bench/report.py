#!/usr/bin/env python3
"""Turn benchmark runs into the tables and the chart of docs/performance.md."""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

PAIRINGS = ["half", "adjacent"]
TYPES = ["f32", "f16", "bf16"]
TOKENS = [1, 32, 512, 8192]
PEERS = {"ggml": "ggml", "onnxruntime": "ONNX Runtime"}
COLOURS = {"ropekit": "#0b6e4f", "ggml": "#c8553d", "onnxruntime": "#3b6ea5"}
SHAPES = {
    "32+8x128": "32 + 8 of 128",
    "9+3x64": "9 + 3 of 64",
    "4+1x256": "4 + 1 of 256",
    "0+2x128": "2 of 128",
}
# What is compared: its description, the two contestants, and the token counts.
VARIANTS = [
    ("Run-time plan / constexpr plan", "ropekit", "static", [1, 512]),
    ("Heads of 80 / heads of 128", "ropekit-d80", "ropekit", [512]),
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
        """In microseconds. Floors and plain loops have no pairing."""
        unpaired = self.least.get(f"{who}/{dtype}/{tokens}")
        return self.least.get(f"{who}/{dtype}/{pairing}/{tokens}", unpaired)

    def ratio(self, over: str, under: str, dtype: str, tokens: int, pairing: str = "half") -> str:
        a, b = (self.time(who, dtype, tokens, pairing) for who in [over, under])
        return three_digits(a / b) if a and b else "-"


def read_run(path: str) -> Run:
    run = json.loads(Path(path).read_text())
    least: dict[str, float] = {}
    for entry in run["benchmarks"]:
        if entry["run_type"] == "iteration":
            name = entry["run_name"]
            least[name] = min(entry["real_time"], least.get(name, float("inf")))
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
    columns |= {f"{name} / ropekit": (peer + suffix, ours) for peer, name in PEERS.items()}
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


def few_heads(runs: list[Run]) -> str:
    columns = {"plan": "ropekit", "Rotation": "ready", "cos and sin alone": "angles"}
    header = [f"{run.context['instruction_set']}: {name}" for run in runs for name in columns]
    rows = [
        row(
            label,
            tokens,
            *(
                run.ratio(f"{who}-{shape}", f"plain-{shape}", "f32", tokens)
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
        "f16: the plain loop, in cache": "plain-32+8x128/f16/512",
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
    def cells(step: str, tokens: int) -> list[str]:
        bare = min(
            (f"{step}-{kind}" for kind in ["bare", "prefetched"]),
            key=lambda who: run.least[f"{who}/bf16/{tokens}"],
        )
        return [
            three_digits(run.least[f"{bare}/bf16/{tokens}"]),
            run.ratio(step, bare, "bf16", tokens),
            run.ratio(f"{step}-separate", step, "bf16", tokens),
        ]

    rows = [
        row(cache, tokens, *cells(f"step-{cache}", tokens))
        for cache in ["bf16", "fp8"]
        for tokens in [1, 512, 8192]
    ]
    return table(["Cache", "Tokens", "bare, µs", "one call / bare", "separate / one call"], rows)


def growth(run: Run) -> str:
    cases = {
        "No cache": ("ropekit/f16/half", 81920),
        "Slots in order": ("slots-ordered/bf16/half", 524288),
        "Slots in shuffled pages of 16": ("slots-paged/bf16/half", 524288),
        "Slots at random": ("slots-random/bf16/half", 524288),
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


def draw_speed(axes: Any, run: Run, dtype: str, present: list[str]) -> None:
    for place, who in enumerate(present):
        floors = [
            min(run.least[f"{who}/{dtype}/{p}/{tokens}"] for p in PAIRINGS)
            / run.least[f"floor/{dtype}/{tokens}"]
            for tokens in TOKENS
        ]
        places = [i + (place - (len(present) - 1) / 2) * 0.3 for i in range(len(TOKENS))]
        bars = axes.bar(places, floors, 0.28, color=COLOURS[who], label=PEERS.get(who, who))
        axes.bar_label(bars, [f"{x:.1f}" if x < 10 else f"{x:.0f}" for x in floors], fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_xticks(range(len(TOKENS)), TOKENS)
    axes.set(title=f"Time in {dtype}: lower is better", xlabel="tokens")


def draw(run: Run, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ropekit", "font.size": 10})
    figure, (f32, f16, error) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    present = [who for who in COLOURS if run.time(who, "f32", 1)]
    draw_speed(f32, run, "f32", present)
    draw_speed(f16, run, "f16", present)
    f32.set(ylabel="time / one pass over the same bytes")
    f32.legend(frameon=False)
    # ONNX Runtime is handed ropekit's table, so it has no error of its own to show.
    for who in (who for who in present if who != "onnxruntime"):
        points = [point.split(":") for point in run.context[f"error/{who}"].split()]
        lengths, values = ([float(point[i]) for point in points] for i in range(2))
        error.loglog(lengths, values, "o-", color=COLOURS[who], label=who)
    error.set(title="Largest error, inputs in [-1, 1]", xlabel="position")
    error.legend(frameon=False)
    for axes in (f32, f16, error):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = "--benchmark_out files: a full run, then any with other instruction sets"
    parser.add_argument("runs", nargs="+", type=read_run, help=about)
    runs = parser.parse_args().runs
    page = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
    text = page.read_text()
    for name, content in {
        "in place": against(runs[0], "floor", ""),
        "out of place": against(runs[0], "memcpy", "-copy"),
        "few heads": few_heads(runs),
        "bounds": bounds(runs),
        "step": steps(runs[0]),
        "growth": growth(runs[0]),
        "variants": variants(runs[0]) + "\n\n" + setup(runs[0]),
    }.items():
        text = re.sub(f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{content}\n\n\2", text)
    draw(runs[0], page.with_suffix(".svg"))
    page.write_text(text)


if __name__ == "__main__":
    main()
