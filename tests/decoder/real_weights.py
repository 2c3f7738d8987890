#!/usr/bin/env python3
"""Hold the reference decoder to transformers' greedy tokens on a published model, in float32."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

MODELS = ["Qwen/Qwen3-0.6B", "HuggingFaceTB/SmolLM2-135M-Instruct"]
NEW_TOKENS = 128
LONG_PROMPT = 3000


def download(names: list[str]) -> Path:
    for name in names:
        try:
            files = ["*.json", "*.txt", "model.safetensors"]
            folder = Path(snapshot_download(name, allow_patterns=files))
        except OSError as error:
            print(f"{name} cannot be had: {str(error).strip().splitlines()[0]}")
        else:
            print(f"model: {name}")
            return folder
    sys.exit("error: no model could be downloaded")


def theirs(folder: Path, prompt: list[int]) -> list[int]:
    print("  transformers", flush=True)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    # A bare loop, so that no setting in generation_config.json takes part.
    tokens: list[int] = []
    cache = None
    with torch.no_grad():
        while len(tokens) < NEW_TOKENS:
            ids = torch.tensor([tokens[-1:] or prompt])
            out = model(ids, cache=cache, logits_to_keep=1)
            cache = out.cache
            tokens.append(int(out.logits[0, -1].argmax()))
    return tokens


def ours(decode: Path, folder: Path, prompt: list[int]) -> list[int]:
    print("  ropekit", flush=True)
    command = [str(decode), str(folder), str(NEW_TOKENS)]
    text = subprocess.check_output(command, input=" ".join(map(str, prompt)), text=True)
    return [int(word) for word in text.split()]


def agreement(got: list[int], want: list[int]) -> int:
    pairs = enumerate(zip(got, want, strict=True))
    count = next((i for i, (a, b) in pairs if a != b), NEW_TOKENS)
    print(f"  the first {count} of {NEW_TOKENS} tokens are equal ({len(set(want))} distinct ids)")
    return count


def with_linear_scaling(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    block = "rope_parameters" if config.get("rope_parameters") else "rope_scaling"
    config[block] = {**(config.get(block) or {}), "rope_type": "linear", "factor": 8.0}
    (target / "config.json").write_text(json.dumps(config))
    (target / "model.safetensors").symlink_to(source / "model.safetensors")


def long_text() -> str:
    goods = ["rope", "canvas", "tar", "oak", "copper", "lamp oil", "salt"]
    return " ".join(
        f"On day {day} the yard took in {day * 37 % 90 + 2} loads of {goods[day % len(goods)]}."
        for day in range(1, 400)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decode", type=Path, help="the decoder, such as build/bin/decode")
    folder_help = "a local checkpoint folder; default: the first of " + ", ".join(MODELS)
    parser.add_argument("--model", type=Path, help=folder_help)
    args = parser.parse_args()
    folder = args.model.resolve() if args.model else download(MODELS)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)

    prompt = tokenizer("The history of rope making begins").input_ids
    print(f"as published, a prompt of {len(prompt)} tokens")
    plain = agreement(ours(args.decode, folder, prompt), theirs(folder, prompt))

    prompt = tokenizer(long_text()).input_ids[:LONG_PROMPT]
    with tempfile.TemporaryDirectory() as scratch:
        with_linear_scaling(folder, Path(scratch))
        print(f"with linear factor 8, a prompt of {len(prompt)} tokens")
        want = theirs(Path(scratch), prompt)
        scaled = agreement(ours(args.decode, Path(scratch), prompt), want)
    print("the same prompt with the scaling taken away, which must diverge")
    unscaled = agreement(ours(args.decode, folder, prompt), want)

    passed = plain == scaled == NEW_TOKENS > unscaled
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
