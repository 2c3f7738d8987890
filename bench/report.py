#!/usr/bin/env python3
"""Turn one benchmark run into the tables and the chart of docs/performance.md."""

import argparse
import json
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Times = dict[str, float]
PAIRINGS = ["half", "adjacent"]
TOKENS = [1, 32, 512, 8192]
PEERS = ["ggml", "onnxruntime"]
COLOURS = {"ropekit": "#0b6e4f", "ggml": "#c8553d", "onnxruntime": "#3b6ea5"}
# What is compared: its description, the two contestants, and the token counts.
VARIANTS = [
    ("Run-time plan / constexpr plan, head 64", "ropekit-d64", "static-d64", [1, 512]),
    ("The same, head 128", "ropekit", "static-d128", [1, 512]),
    ("The same, head 256", "ropekit-d256", "static-d256", [1, 512]),
    ("Head 80 / head 128", "ropekit-d80", "ropekit", [1, 512]),
    ("Head 96 / head 128", "ropekit-d96", "ropekit", [1, 512]),
    ("Half of the head / all of it", "ropekit-partial", "ropekit", [1, 512]),
    ("Llama 3 / plain", "ropekit-llama3", "ropekit", [1, 512]),
    ("YaRN / plain", "ropekit-yarn", "ropekit", [1, 512]),
    ("MRoPE / plain", "ropekit-mrope", "ropekit", [1, 512]),
    ("Position 1M / position 0", "ropekit-at1m", "ropekit", [1, 512]),
    ("A ready Rotation / a plan", "ropekit-rotation", "ropekit", [1, 512]),
    ("Batched decode / one sequence", "ropekit-batched", "ropekit", [32]),
    ("[B,H,T,D] / [B,T,H,D]", "ropekit-bhtd", "ropekit", [32, 512, 8192]),
    ("Separate norm, RoPE and cache write / fused", "separate", "fused", [1, 512, 8192]),
    ("One thread / two", "ropekit", "ropekit-threads2", [512]),
    ("Dispatched / native build", "ropekit-dispatch", "ropekit", [512]),
]


def median_times(run: dict[str, Any]) -> Times:
    samples = defaultdict(list)
    for entry in run["benchmarks"]:
        if entry["run_type"] == "iteration":
            samples[entry["run_name"]].append(entry["real_time"])
    return {name: statistics.median(values) for name, values in samples.items()}


def three_digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: list[str], rows: list[str]) -> str:
    return "\n".join([row(*header), "|" + "---|" * len(header), *rows])


def ratios(times: Times, over: str, under: str, dtype: str, tokens: int) -> str:
    """Half, then adjacent. The floor and memcpy have no pairing."""

    def time(who: str, pairing: str) -> float | None:
        return times.get(f"{who}/{dtype}/{pairing}/{tokens}", times.get(f"{who}/{dtype}/{tokens}"))

    pairs = [(time(over, pairing), time(under, pairing)) for pairing in PAIRINGS]
    return ", ".join(f"{a / b:.2f}" for a, b in pairs if a and b) or "-"


def against(times: Times, floor: str, suffix: str) -> str:
    ours = "ropekit" + suffix
    rows = [
        row(
            dtype,
            tokens,
            three_digits(times[f"{floor}/{dtype}/{tokens}"]),
            ratios(times, ours, floor, dtype, tokens),
            *(ratios(times, peer + suffix, ours, dtype, tokens) for peer in PEERS),
        )
        for dtype in ["f32", "f16", "bf16"]
        for tokens in TOKENS
    ]
    peers = ["ggml / ropekit", "ONNX Runtime / ropekit"]
    return table(["Type", "Tokens", f"{floor}, µs", f"ropekit / {floor}", *peers], rows)


def variants(times: Times) -> str:
    rows = [
        row(
            label if tokens == counts[0] else "",
            tokens,
            *(ratios(times, over, under, dtype, tokens) for dtype in ["f32", "f16"]),
        )
        for label, over, under, counts in VARIANTS
        for tokens in counts
    ]
    long, short = (times[f"ropekit/f16/half/{tokens}"] / tokens for tokens in [81920, 8192])
    rows.append(row("Time a token, 81920 / 8192 tokens (half)", "", "-", f"{long / short:.2f}"))
    return table(["Time of", "Tokens", "f32", "f16"], rows)


def steps(times: Times) -> str:
    def cells(cache: str, tokens: int) -> list[str]:
        step = f"step-{cache}"
        bare = min(
            (f"{step}-{kind}" for kind in ["bare", "prefetched"]),
            key=lambda who: times[f"{who}/bf16/{tokens}"],
        )
        return [
            three_digits(times[f"{bare}/bf16/{tokens}"]),
            ratios(times, step, bare, "bf16", tokens),
            ratios(times, f"{step}-separate", step, "bf16", tokens),
        ]

    rows = [
        row(cache, tokens, *cells(cache, tokens))
        for cache in ["bf16", "fp8"]
        for tokens in [1, 512, 8192]
    ]
    return table(["Cache", "Tokens", "bare, µs", "one call / bare", "separate / one call"], rows)


def slots(times: Times) -> str:
    def growth(order: str) -> str:
        long, short = (times[f"slots-{order}/bf16/half/{n}"] / n for n in [524288, 8192])
        return f"{long / short:.2f}"

    orders = {"in order": "ordered", "in shuffled pages of 16": "paged", "at random": "random"}
    rows = [row(label, growth(order)) for label, order in orders.items()]
    return table(["Slots, for 2 heads", "Time a token, 524288 / 8192 tokens"], rows)


def setup(times: Times) -> str:
    plan, config = times["setup/make_plan"], times["setup/load_config"]
    return f"Building a plan takes {plan:.0f} µs, and loading a config {config:.0f} µs."


def draw(times: Times, context: dict[str, Any], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ropekit", "font.size": 10})
    figure, (speed, error) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    present = [who for who in COLOURS if f"{who}/f32/half/1" in times]
    for place, who in enumerate(present):
        best = [min(times[f"{who}/f32/{p}/{tokens}"] for p in PAIRINGS) for tokens in TOKENS]
        rates = [
            tokens * 40 * 128 * 4 / 1e3 / time for tokens, time in zip(TOKENS, best, strict=True)
        ]
        places = [i + (place - (len(present) - 1) / 2) * 0.28 for i in range(len(TOKENS))]
        speed.bar_label(speed.bar(places, rates, 0.27, color=COLOURS[who], label=who), fmt="%.0f")
        points = [point.split(":") for point in context[f"error/{who}"].split()]
        error.loglog(
            [int(length) for length, _ in points],
            [float(value) for _, value in points],
            "x--" if who == "onnxruntime" else "o-",
            color=COLOURS[who],
            label=who + (", with ropekit's table" if who == "onnxruntime" else ""),
        )
    speed.set_xticks(range(len(TOKENS)), TOKENS)
    speed.set(title="float32 in place, each one's faster pairing", xlabel="tokens", ylabel="GB/s")
    error.set(title="Largest error, inputs in [-1, 1]", xlabel="position")
    for axes in (speed, error):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the --benchmark_out file of a full run")
    run = json.loads(parser.parse_args().run.read_text())
    times = median_times(run)
    page = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
    text = page.read_text()
    for name, content in {
        "in place": against(times, "floor", ""),
        "out of place": against(times, "memcpy", "-copy"),
        "step": steps(times) + "\n\n" + slots(times),
        "variants": variants(times) + "\n\n" + setup(times),
    }.items():
        text = re.sub(f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{content}\n\n\2", text)
    draw(times, run["context"], page.with_suffix(".svg"))
    page.write_text(text)


if __name__ == "__main__":
    main()
