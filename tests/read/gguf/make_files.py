"""Writes the small GGUF files in files/, with llama.cpp's own Python package.

usage: make_files.py. The package's version is pinned in tests/golden/requirements.txt.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np

FOLDER = Path(__file__).with_name("files")
DIVISORS = np.array([1, 1, 2, 8], dtype=np.float32)


def start(name: str, architecture: str, **options: Any) -> Any:
    """Two layers with two heads of 8, and the kinds of value that a reader must skip."""
    writer = gguf.GGUFWriter(FOLDER / name, architecture, **options)
    writer.add_block_count(2)
    writer.add_context_length(8192)
    writer.add_embedding_length(16)
    writer.add_head_count(2)
    writer.add_rope_freq_base(500000.0)
    writer.add_token_list(["a", "", "long" * 200])
    writer.add_token_scores([0.0, 1.0, 2.0])
    writer.add_int64("test.negative", -3)
    writer.add_float64("test.wide", 0.5)
    writer.add_tensor("token_embd.weight", np.ones((3, 5), dtype=np.float16))
    return writer


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for name, options in [
        ("llama.gguf", {}),
        ("aligned.gguf", {}),
        ("split.gguf", {"split_max_tensors": 1}),
        ("big-endian.gguf", {"endianess": gguf.GGUFEndian.BIG}),
    ]:
        writer = start(name, "llama", **options)
        if name == "aligned.gguf":
            writer.add_custom_alignment(256)
        writer.add_tensor("rope_freqs.weight", DIVISORS.copy())
        finish(writer)
    # Version 2 differs only in its number.
    version_3 = (FOLDER / "llama.gguf").read_bytes()
    (FOLDER / "version-2.gguf").write_bytes(version_3[:4] + struct.pack("<I", 2) + version_3[8:])

    writer = start("phi3.gguf", "phi3")
    writer.add_rope_scaling_orig_ctx_len(4000)
    writer.add_rope_scaling_attn_factors(1.25)
    writer.add_tensor("rope_factors_short.weight", np.ones(4, dtype=np.float32))
    writer.add_tensor("rope_factors_long.weight", DIVISORS)
    finish(writer)

    writer = start("gemma3.gguf", "gemma3")
    writer.add_sliding_window(512)
    writer.add_sliding_window_pattern([False, True])
    writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
    writer.add_rope_scaling_factor(8.0)
    finish(writer)

    # As Ollama writes it, with three sections, and the tower's keys beside the text model's.
    writer = start("ollama.gguf", "qwen3vl")
    writer.add_array("qwen3vl.mrope_sections", [2, 1, 1])
    writer.add_float32("qwen3vl.vision.rope.freq_base", 100.0)
    finish(writer)

    writer = start("integer-factor.gguf", "llama")
    writer.add_uint32("llama.rope.scaling.factor", 4)
    finish(writer)


if __name__ == "__main__":
    main()
