#!/usr/bin/env python3
"""usage: from_python.py [THREADS...]. Times the Python package beside transformers' rotation.

transformers' function is handed ready tables, and runs both eagerly and under torch.compile. All
three get the strides that a model's projections give, and return new tensors.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

import ropekit

QUERY_HEADS, KEY_HEADS, WIDTH, THETA, FIRST = 32, 8, 128, 500_000, 1000
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "num_attention_heads": QUERY_HEADS,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": WIDTH,
    "rope_theta": THETA,
}
# For each type, the largest difference that rounding explains.
TYPES = {torch.float32: 1e-6, torch.float16: 2e-3, torch.bfloat16: 2e-2}
CALLS_BY_TOKENS = {1: 1000, 512: 8, 8192: 1}
ROUNDS = 21
Step = Callable[[], tuple[torch.Tensor, torch.Tensor]]


def contestants(dtype: torch.dtype, tokens: int) -> list[Step]:
    """ropekit, then the eager code, then the compiled code."""
    q, k = (
        (torch.rand(1, tokens, heads, WIDTH) * 2 - 1).to(dtype).transpose(1, 2)
        for heads in (QUERY_HEADS, KEY_HEADS)
    )
    ids = torch.arange(FIRST, FIRST + tokens)[None]
    angles = ids[..., None] * THETA ** (-torch.arange(0, WIDTH, 2, dtype=torch.float64) / WIDTH)
    cos, sin = (table.repeat(1, 1, 2).to(dtype) for table in (angles.cos(), angles.sin()))
    layer = ropekit.load(CONFIG).layers[0]
    torch.compiler.reset()
    compiled = torch.compile(apply_rotary_pos_emb, fullgraph=True, dynamic=False)
    steps: list[Step] = [
        lambda: layer.rotate(q, k, ids, layout="bhtd"),
        lambda: apply_rotary_pos_emb(q, k, cos, sin),
        lambda: compiled(q, k, cos, sin),
    ]
    for peer in steps[1:]:
        torch.testing.assert_close(steps[0](), peer(), rtol=0, atol=TYPES[dtype])
    return steps


def seconds_of(step: Step, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) / calls


def main() -> None:
    print("| Threads | Type | Tokens | ropekit, µs | eager / ropekit | compiled / ropekit |")
    print("|---|---|---|---|---|---|")
    for threads in [int(word) for word in sys.argv[1:]] or [torch.get_num_threads()]:
        torch.set_num_threads(threads)
        for dtype in TYPES:
            for tokens, calls in CALLS_BY_TOKENS.items():
                steps = contestants(dtype, tokens)
                rounds = [[seconds_of(step, calls) for step in steps] for _ in range(ROUNDS)]
                own, eager, compiled = map(statistics.median, zip(*rounds, strict=True))
                print(
                    f"| {threads} | {str(dtype).removeprefix('torch.')} | {tokens} "
                    f"| {own * 1e6:.1f} | {eager / own:.1f} | {compiled / own:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    with torch.inference_mode():
        main()
