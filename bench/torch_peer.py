#!/usr/bin/env python3
"""usage: torch_peer.py LIBRARY. Times PyTorch's rotation under torch.compile beside ropekit's.

LIBRARY is a shared build of ropekit::c. Both are called from Python, on one thread. PyTorch is
handed a ready cos/sin table, and gets the best of three ways to deliver its result.
"""

import ctypes
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

HEADS, WIDTH, THETA = 40, 128, 500_000
# For each type, ropekit's number and the largest difference that rounding explains.
TYPES = {
    "f32": (torch.float32, 1, 1e-6),
    "f16": (torch.float16, 2, 1e-3),
    "bf16": (torch.bfloat16, 3, 8e-3),
}
Step = Callable[[], object]


class View(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 3),
    ]


def load_plan(library: ctypes.CDLL) -> ctypes.c_void_p:
    config = {"model_type": "llama", "head_dim": WIDTH, "rope_theta": THETA, "num_hidden_layers": 1}
    model, plan = ctypes.c_void_p(), ctypes.c_void_p()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        library.ropekit_load_config(folder.encode(), ctypes.c_int64(0), ctypes.byref(model), None)
    if library.ropekit_layer_plan(model, 0, ctypes.byref(plan), None) != 0:
        sys.exit("error: ropekit made no plan")
    return plan


def turned(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    a, b = x.float().chunk(2, dim=-1)
    return torch.cat([(a * cos - b * sin).to(x.dtype), (b * cos + a * sin).to(x.dtype)], dim=-1)


def turn_into(out: torch.Tensor, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> None:
    out.copy_(turned(x, cos, sin))


def least_seconds(steps: list[Step], tokens: int) -> list[float]:
    calls = max(1, 512 // tokens)
    least = [float("inf")] * len(steps)
    for _ in range(15):
        for index, step in enumerate(steps):
            start = time.perf_counter()
            for _ in range(calls):
                step()
            least[index] = min(least[index], (time.perf_counter() - start) / calls)
    return least


def torch_over_ropekit(library: ctypes.CDLL, name: str, tokens: int) -> float:
    dtype, number, tolerance = TYPES[name]
    x = (2 * torch.rand(1, tokens, HEADS, WIDTH) - 1).to(dtype)
    out = torch.empty_like(x)
    frequencies = THETA ** -(torch.arange(0, WIDTH, 2, dtype=torch.float64) / WIDTH)
    angles = torch.arange(tokens, dtype=torch.float64).outer(frequencies)[:, None]
    cos, sin = angles.cos().float(), angles.sin().float()

    torch.compiler.reset()
    fresh, into = (torch.compile(each, dynamic=False) for each in [turned, turn_into])
    view = View(x.data_ptr(), number, tuple(x.shape), x.stride()[:3])
    from_zero = (ctypes.c_int64 * 4)()
    arguments = [load_plan(library), from_zero, ctypes.byref(view), None, 0, 1, None]

    theirs = fresh(x, cos, sin)
    status = library.ropekit_apply(*arguments)
    if status != 0 or not (theirs.float() - x.float()).abs().max() <= tolerance:
        sys.exit(f"error: PyTorch and ropekit differ in {name} at {tokens} tokens")
    steps: list[Step] = [
        lambda: library.ropekit_apply(*arguments),
        lambda: fresh(x, cos, sin),
        lambda: into(out, x, cos, sin),
        lambda: into(x, x, cos, sin),
    ]
    for step in steps:
        step()
    ours, *others = least_seconds(steps, tokens)
    return min(others) / ours


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    library = ctypes.CDLL(sys.argv[1])
    torch.set_num_threads(1)
    # glibc then keeps freed memory, so that PyTorch's results do not pay for new pages each time.
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)
    print("| Tokens | " + " | ".join(TYPES) + " |\n|---|---|---|---|")
    for tokens in [1, 32, 512, 8192]:
        cells = [f"{torch_over_ropekit(library, name, tokens):.1f}" for name in TYPES]
        print(f"| {tokens} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
