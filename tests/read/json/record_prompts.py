"""Writes prompts.json: random prompts, with the positions that each model in transformers gives.

usage: record_prompts.py [PROMPTS_FOR_EACH_TYPE]
"""

from __future__ import annotations

import json
import random
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from observe_transformers import Json

TEXT, START, END, IMAGE, VIDEO, VIDEO_START, VIDEO_END = 1, 2, 3, 4, 5, 6, 7
AUDIO, AUDIO_START, AUDIO_END, SLICE_START, SLICE_END, NEWLINE = 8, 9, 10, 11, 12, 13
IDS = {"image_token_id": IMAGE, "video_token_id": VIDEO, "vision_start_token_id": START}
IDS |= {"video_start_token_id": VIDEO_START, "video_end_token_id": VIDEO_END}
IDS |= {"audio_token_id": AUDIO, "audio_start_token_id": AUDIO_START}
IDS |= {"image_start_id": START, "image_end_id": END, "newline_id": NEWLINE}
IDS |= {"slice_start_id": SLICE_START, "slice_end_id": SLICE_END}

GLM = ["glm4v", "glm4v_moe", "glm46v", "glm_ocr"]
BY_FRAME = ["qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_exp", "qwen4_moe"]
BY_FRAME += ["cosmos3_omni", "cosmos3_edge", "cohere_compass"]
IN_ONE_BLOCK = ["qwen2_vl", "qwen2_5_vl", "paddleocr_vl", "ernie4_5_vl_moe", "hy_v4_vl"]
OMNI = ["qwen2_5_omni_thinker", "qwen3_omni_moe_thinker"]
SECONDS = [0.5, 1.0, 2 / 2.4, 2 / 29.97, 0.08, 4.5]  # as processors work them out


class Prompt:
    def __init__(self, model_type: str) -> None:
        self.type = model_type
        self.ids: list[int] = []
        self.kinds: list[int] = []
        self.lists: Json = {}

    def add(self, *ids: int, kind: int = 0) -> None:
        self.ids += ids
        self.kinds += [kind] * len(ids)

    def note(self, key: str, value: Any) -> None:
        self.lists.setdefault(key, []).append(value)

    def add_grid(self, key: str, frames: int) -> int:
        """Returns the tokens of one frame."""
        height, width = random.randint(1, 3), random.randint(1, 3)
        self.note(key, [frames, 2 * height, 2 * width])
        return height * (width + (self.type == "hy_v4_vl"))

    def add_image(self) -> None:
        self.add(START)
        self.add(*[IMAGE] * self.add_grid("image_grid_thw", 1), kind=1)
        self.add(END)

    def add_video(self, has_sound: bool) -> None:
        frames = random.choice([2, 4, 6])
        each = self.add_grid("video_grid_thw", frames)
        self.note("second_per_grid_ts", random.choice(SECONDS))
        if self.type in GLM + BY_FRAME:
            self.add(VIDEO_START)
            for _ in range(frames):
                self.add(START)
                self.add(*[IMAGE if self.type in GLM else VIDEO] * each, kind=2)
                self.add(END, TEXT)
            self.add(VIDEO_END)
            return
        self.add(START, *[AUDIO_START] * has_sound)
        self.add(*[VIDEO] * (each * frames // (1 + self.type.startswith("ernie"))), kind=2)
        if has_sound:  # the model counts these tokens, and never looks at their order
            self.add(*[AUDIO] * self.add_sound(), AUDIO_END)
        self.add(END)

    def add_sound(self) -> int:
        frames = random.randint(4, 330)
        self.note("audio_seqlens", frames)
        if self.type.startswith("qwen2"):
            return ((frames - 1) // 2 - 1) // 2 + 1
        return -(-(frames % 100) // 8) + frames // 100 * 13

    def add_canvas(self, kind: int) -> None:
        def crop(size: tuple[int, int], before: int, after: int) -> None:
            self.note("target_sizes" if kind == 1 else "target_sizes_videos", [4 * s for s in size])
            self.add(before)
            self.add(*[IMAGE if kind == 1 else VIDEO] * (size[0] * size[1]), kind=kind)
            self.add(after)

        crop((random.randint(1, 5), random.randint(1, 7)), START, END)
        each, columns = (random.randint(1, 3), random.randint(1, 3)), random.randint(1, 3)
        for row in range(random.randint(0, 2)):
            self.add(*[NEWLINE] * (row > 0))
            for _ in range(columns):
                crop(each, SLICE_START, SLICE_END)
        self.add(*[NEWLINE] * random.randint(0, 2))


def make_prompt(model_type: str, has_sound: bool) -> Prompt:
    prompt = Prompt(model_type)
    media = ["image", "video", "video"] + ["audio"] * (model_type in OMNI)
    for medium in random.sample(media, len(media)):
        prompt.add(*[TEXT] * random.randint(0, 3))
        if model_type == "minicpmv4_7":
            prompt.add_canvas(1 if medium == "image" else 2)
        elif medium == "image":
            prompt.add_image()
        elif medium == "video":
            prompt.add_video(has_sound)
        else:
            prompt.add(AUDIO_START, *[AUDIO] * prompt.add_sound(), AUDIO_END)
    prompt.add(*[TEXT] * random.randint(0, 2))
    return prompt


def bare_model(model_type: str) -> Any:
    """The class that has get_rope_index, with its config and without layers."""
    config = transformers.AutoConfig.for_model(model_type)
    config.update(IDS)
    module = type(config).__module__.replace("configuration_", "modeling_")
    classes = vars(__import__(module, fromlist=["*"])).values()
    owner: Any = next(c for c in classes if isinstance(c, type) and "get_rope_index" in vars(c))
    model = owner.__new__(owner)
    torch.nn.Module.__init__(model)
    model.config, model.spatial_merge_size = config, 2
    return model


def record(model_type: str, has_sound: bool) -> Json:
    prompt = make_prompt(model_type, has_sound)
    ids = torch.tensor([prompt.ids])
    request: Json = {key: torch.tensor(value) for key, value in prompt.lists.items()}
    saved = {key: value.tolist() for key, value in request.items()}
    if model_type in OMNI:
        request["second_per_grids"] = request.pop("second_per_grid_ts")
        request |= {"use_audio_in_video": has_sound, "attention_mask": torch.ones_like(ids)}
    else:
        request["mm_token_type_ids"] = torch.tensor([prompt.kinds])
    positions, delta = bare_model(model_type).get_rope_index(ids, **request)
    request = {"input_ids": prompt.ids, **saved}
    rows = [int(p) if p == int(p) else p for p in positions.flatten().tolist()]
    return {"type": model_type, "request": request, "positions": rows, "delta": delta.item()}


def main() -> None:
    random.seed(1)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    cases = [
        record(model_type, model_type in OMNI and i % 3 > 0)
        for model_type in GLM + BY_FRAME + IN_ONE_BLOCK + OMNI + ["minicpmv4_7"]
        for i in range(count * (6 if model_type in [*OMNI, "minicpmv4_7", "qwen2_5_vl"] else 1))
    ]
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    head = f'"transformers": "{transformers.__version__}", "ids": {json.dumps(IDS)}'
    Path(__file__).with_name("prompts.json").write_text(f'{{{head}, "cases": [\n{lines}]}}\n')


if __name__ == "__main__":
    main()
