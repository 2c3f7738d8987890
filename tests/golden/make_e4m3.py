#!/usr/bin/env python3
"""Record how PyTorch narrows float32 to fp8 E4M3, after the clamp that vLLM puts before it."""

from pathlib import Path

import torch
from safetensors.torch import save_file

SCALES = [1.0, 0.037, 3.0]


def main() -> None:
    values = torch.arange(256, dtype=torch.uint8).view(torch.float8_e4m3fn).float()
    ties = (values[:-1] + values[1:]) / 2
    far = torch.tensor([464, 465, 1e30, torch.inf, 1e-30, 1e-45, torch.nan])
    exact = torch.cat([values, ties, far, -far])
    tensors = {"values": values, "scales": torch.tensor(SCALES)}
    for index, scale in enumerate(tensors["scales"]):
        middle = exact * scale
        x = torch.cat([middle, *(middle.nextafter(end) for end in (middle * 2, middle / 2))])
        tensors[f"x{index}"] = x
        narrow = (x / scale.expand(x.shape).clone()).clamp(-448, 448).to(torch.float8_e4m3fn)
        tensors[f"codes{index}"] = narrow.view(torch.uint8)
    save_file(tensors, Path(__file__).with_name("e4m3.safetensors"))


if __name__ == "__main__":
    main()
