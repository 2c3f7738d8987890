"""Writes qwen3_vl.safetensors: what transformers makes of a prompt with two images.

The golden vectors have no prompt, and the recorded prompts have neither tables nor padding.
"""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.models.qwen3_vl import modeling_qwen3_vl as qwen

HERE = Path(__file__).parent
GOLDEN = HERE.parents[1] / "golden"
# The ids are those of tests/read/json/prompts.json.
PAD, TEXT, START, END, IMAGE = 0, 1, 2, 3, 4
TOKENS = [TEXT, START, *[IMAGE] * 6, END, START, *[IMAGE] * 3, END, TEXT]
GRIDS = [[1, 4, 6], [1, 6, 2]]
# Each has a config among the golden cases, and its left padding.
CASES = {"plain": ("interleaved", 0), "padded": ("interleaved_yarn", 3)}


def record(case: str, padding: int) -> dict[str, torch.Tensor]:
    stated = json.loads((GOLDEN / "cases.json").read_text())[case]["config"]
    config = transformers.AutoConfig.for_model(**stated)
    with torch.device("meta"):
        model = qwen.Qwen3VLModel(config)
    ids, grids = torch.tensor([[PAD] * padding + TOKENS]), torch.tensor(GRIDS)
    mask, kinds = (ids != PAD).long(), (ids == IMAGE).int()
    positions, delta = model.get_rope_index(ids, kinds, grids, attention_mask=mask)

    # The first generated token lies where it would as one more token of text.
    longer = torch.cat([ids, torch.tensor([[TEXT]])], dim=1)
    with_next, _ = model.get_rope_index(
        longer, (longer == IMAGE).int(), grids, attention_mask=(longer != PAD).long()
    )
    x = load_file(GOLDEN / "vectors.safetensors")["x"]
    q = x[torch.arange(longer.shape[1]) % len(x), : config.text_config.head_dim][None, None]
    cos, sin = qwen.Qwen3VLTextRotaryEmbedding(config.text_config)(q, with_next)
    return {
        "input_ids": ids[0],
        "attention_mask": mask[0],
        "image_grid_thw": grids,
        "positions": positions[:, 0],
        "delta": delta[0],
        "next_position": with_next[:, 0, -1],
        "cos": cos[0, :-1],
        "sin": sin[0, :-1],
        "rotated": qwen.apply_rotary_pos_emb(q, q, cos, sin)[0][0, 0],  # the next token is last
    }


def main() -> None:
    tensors = {
        f"{name}/{key}": tensor.contiguous().clone()
        for name, case in CASES.items()
        for key, tensor in record(*case).items()
    }
    made_with = f"transformers {transformers.__version__}, torch {torch.__version__}"
    save_file(tensors, HERE / "qwen3_vl.safetensors", {"made_with": made_with})


if __name__ == "__main__":
    main()
