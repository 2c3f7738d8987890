"""Model.positions, against transformers' own get_rope_index."""

import functools
import itertools
import pickle
import re

import mlx.core as mx
import numpy as np
import pytest
import torch
import transformers
from transformers.models.qwen2_vl import modeling_qwen2_vl

import ropekit

PAD, TEXT, START, END, IMAGE, VIDEO, VIDEO_START, VIDEO_END = range(8)
AUDIO, AUDIO_START, AUDIO_END, SLICE_START, SLICE_END, NEWLINE = range(8, 14)

IDS = {"image_token_id": IMAGE, "video_token_id": VIDEO}
OMNI = {"vision_start_token_id": START, "audio_start_token_id": AUDIO_START}
# Each model type has the class that holds get_rope_index, and the keys of its config.
FAMILIES = {
    "qwen2_vl": ("Qwen2VLModel", IDS),
    "qwen2_5_vl": ("Qwen2_5_VLModel", IDS),
    "qwen3_vl": ("Qwen3VLModel", IDS),
    "ernie4_5_vl_moe": ("Ernie4_5_VLMoeModel", IDS),
    "hy_v4_vl": ("HYV4VLModel", IDS),
    "glm4v": (
        "Glm4vModel",
        IDS
        | {"video_start_token_id": VIDEO_START, "video_end_token_id": VIDEO_END}
        | {"text_config": {"partial_rotary_factor": 0.5}},
    ),
    "qwen2_5_omni_thinker": (
        "Qwen2_5OmniThinkerForConditionalGeneration",
        OMNI | {"image_token_index": IMAGE, "video_token_index": VIDEO, "audio_token_index": AUDIO},
    ),
    "qwen3_omni_moe_thinker": (
        "Qwen3OmniMoeThinkerForConditionalGeneration",
        OMNI
        | IDS
        | {"audio_token_id": AUDIO, "position_id_per_seconds": 13}
        | {"text_config": {"head_dim": 128}, "audio_config": {"n_window": 50}},
    ),
    "minicpmv4_7": (
        "MiniCPMV4_7Model",
        IDS
        | {"image_start_id": START, "image_end_id": END, "newline_id": NEWLINE}
        | {"slice_start_id": SLICE_START, "slice_end_id": SLICE_END},
    ),
}
OMNIS = [family for family in FAMILIES if "omni" in family]


@functools.cache
def config_of(family):
    return transformers.AutoConfig.for_model(family, **FAMILIES[family][1])


@functools.cache
def model_of(family):
    return ropekit.load(config_of(family))


class Samples:
    """Writes prompts as a family's processor does, with one set of lists for them all."""

    def __init__(self, family, has_sound=False, downsample_mode=None):
        self.family, self.has_sound, self.downsample_mode = family, has_sound, downsample_mode
        self.lists = {}
        self.rows = [
            [TEXT] * 3 + self.image(4, 8) + [TEXT] + self.video(4, 4, 6, 0.7) + [TEXT] * 2,
            [TEXT] * 5,
            self.video(6, 6, 2, 1.3) + self.audio(130) + self.image(8, 2) + self.image(2, 2),
            [TEXT] + self.audio(57) + self.image(6, 6) + [TEXT] * 4,
        ]

    def note(self, key, value):
        self.lists.setdefault(key, []).append(value)

    def canvas(self, key, token, height, width, rows, columns):
        scale = 1 if self.downsample_mode == "4x" else 2
        self.note(key, [height * scale, width * scale])
        ids = [START] + [token] * (height * width // 4) + [END]
        for row, column in itertools.product(range(rows), range(columns)):
            self.note(key, [4 * scale, 6 * scale])
            ids += [NEWLINE] * (row > 0 and column == 0) + [SLICE_START, *[token] * 6, SLICE_END]
        return ids

    def frame_tokens(self, height, width):
        return height // 2 * (width // 2 + (self.family == "hy_v4_vl"))

    def image(self, height, width):
        if self.family == "minicpmv4_7":
            return self.canvas("target_sizes", IMAGE, height, width, height // 4, 2)
        self.note("image_grid_thw", [1, height, width])
        return [START] + [IMAGE] * self.frame_tokens(height, width) + [END]

    def video(self, frames, height, width, seconds):
        if self.family == "minicpmv4_7":
            canvas = functools.partial(self.canvas, "target_sizes_videos", VIDEO, height, width)
            return [token for _ in range(frames) for token in canvas(0, 0)]
        self.note("video_grid_thw", [frames, height, width])
        tokens = self.frame_tokens(height, width)
        if self.family == "qwen3_vl":
            return [TEXT, TEXT, START, *[VIDEO] * tokens, END] * frames
        if self.family == "glm4v":
            return [VIDEO_START, *[START, *[IMAGE] * tokens, END, TEXT] * frames, VIDEO_END]
        if self.family == "qwen2_5_vl":
            self.note("second_per_grid_ts", seconds)
        if self.family in OMNIS:
            self.note("video_second_per_grid", seconds)
        ids = [VIDEO] * (tokens * frames // (2 if self.family == "ernie4_5_vl_moe" else 1))
        # The positions follow from the counts of picture and audio tokens, not from their order.
        return [START, *(self.audio(290, ids) if self.has_sound else ids), END]

    def audio(self, frames, video=()):
        if self.family not in OMNIS:
            return []
        self.note("feature_attention_mask", [1] * frames + [0] * (300 - frames))
        if self.family == "qwen2_5_omni_thinker":
            tokens = {57: 14, 130: 32, 290: 72}[frames]
        else:
            tokens = {57: 8, 130: 17, 290: 38}[frames]
        return [AUDIO_START, *video, *[AUDIO] * tokens, AUDIO_END]

    def inputs(self, rows, **more):
        lists = {"input_ids": rows, **self.lists, **more}
        inputs = transformers.BatchFeature(lists, tensor_type="pt")
        inputs["pixel_values"] = object()
        if self.downsample_mode:
            inputs["downsample_mode"] = self.downsample_mode
        return inputs

    def padded(self, side="left"):
        def pad(row, value):
            padding = [value] * (max(map(len, self.rows)) + 1 - len(row))
            return padding + row if side == "left" else row + padding

        # Padding may have any id, even an image's.
        mask = [pad([1] * len(row), 0) for row in self.rows]
        return self.inputs([pad(row, IMAGE) for row in self.rows], attention_mask=mask)

    def packed(self, padding=0):
        return self.inputs([[*itertools.chain(*self.rows), *[PAD] * padding]])

    def cu_seqlens(self):
        return [0, *itertools.accumulate(map(len, self.rows))]

    def expected(self, side="left"):
        """transformers' positions of the padded batch, with 0 for padding, and the next ones."""
        inputs = self.padded(side)
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        kind = getattr(transformers, FAMILIES[self.family][0])
        model = kind.__new__(kind)  # It needs no weights.
        torch.nn.Module.__init__(model)
        model.config, model.spatial_merge_size = config_of(self.family), 2
        if self.family in OMNIS:
            positions, deltas = model.get_rope_index(
                ids,
                inputs["image_grid_thw"],
                inputs["video_grid_thw"],
                mask,
                self.has_sound,
                inputs["feature_attention_mask"].sum(-1),
                inputs["video_second_per_grid"],
            )
        else:
            in_video = (ids == VIDEO_START).cumsum(1) > (ids == VIDEO_END).cumsum(1)
            types = (ids == IMAGE) * (1 + in_video) + (ids == VIDEO) * 2
            positions, deltas = model.get_rope_index(**inputs, mm_token_type_ids=types)
        return positions * mask, deltas[:, 0] + mask.sum(1)

    def expected_packed(self, padding=0):
        positions, next_positions = self.expected()
        row = positions[:, self.padded()["attention_mask"] == 1]
        return torch.nn.functional.pad(row, (0, padding))[:, None], next_positions


def assert_same(found, expected):
    for own, other in zip(found, expected, strict=True):
        torch.testing.assert_close(own, other, rtol=0, atol=0)


CASES = [
    *({"family": family} for family in FAMILIES),
    *({"family": family, "has_sound": True} for family in OMNIS),
    {"family": "minicpmv4_7", "downsample_mode": "4x"},
]
each_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: "-".join(map(str, case.values()))
)


@each_case
@pytest.mark.parametrize("side", ["left", "right"])
def test_padded_batch(case, side):
    samples = Samples(**case)
    assert_same(model_of(samples.family).positions(samples.padded(side)), samples.expected(side))


@each_case
def test_packed_samples(case):
    samples = Samples(**case)
    found = model_of(samples.family).positions(samples.packed(), cu_seqlens=samples.cu_seqlens())
    assert_same(found, samples.expected_packed())


@pytest.mark.parametrize("family", FAMILIES)
def test_unpickled_model(family):
    samples = Samples(family, has_sound=family in OMNIS)
    model = pickle.loads(pickle.dumps(model_of(family)))
    assert_same(model.positions(samples.padded()), samples.expected())


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
def test_marks_of_a_packing_collator(flags):
    samples = Samples("qwen2_5_vl")
    names = ("return_position_ids", "return_flash_attn_kwargs", "return_seq_idx")
    collator = transformers.DataCollatorWithFlattening(**dict(zip(names, flags, strict=True)))
    inputs = {**samples.packed(), **collator([{"input_ids": row} for row in samples.rows])}
    model = model_of(samples.family)
    assert_same(model.positions(inputs, cu_seqlens=samples.cu_seqlens()), samples.expected_packed())
    if any(flags):
        assert_same(model.positions(inputs), samples.expected_packed())


@pytest.mark.parametrize("has_mask", [False, True])
def test_padding_after_the_last_sample(has_mask):
    samples = Samples("qwen3_vl")
    inputs, cu_seqlens = samples.packed(padding=3), samples.cu_seqlens()
    if has_mask:
        inputs["attention_mask"] = inputs["input_ids"] != PAD
        inputs["input_ids"][0, -1] = TEXT
    found = model_of(samples.family).positions(inputs, cu_seqlens=torch.tensor(cu_seqlens))
    assert_same(found, samples.expected_packed(padding=3))


def test_text_with_the_position_ids_of_a_padded_batch():
    mask = torch.tensor([[0, 0, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0]])
    inputs = {"input_ids": mask * TEXT, "attention_mask": mask, "position_ids": mask.cumsum(1) - 1}
    rows = torch.tensor([[0, 0, 0, 1], [0, 1, 2, 3], [0, 0, 0, 0]])
    expected = rows.expand(3, -1, -1), torch.tensor([2, 4, 0])
    assert_same(model_of("qwen2_vl").positions(inputs | {"image_grid_thw": None}), expected)


def test_one_prompt_as_a_list_and_an_empty_sample():
    inputs = {"input_ids": [TEXT] * 3, "image_grid_thw": []}
    positions, next_positions = model_of("qwen2_vl").positions(inputs, cu_seqlens=[0, 2, 2, 3])
    assert positions.tolist() == [[[0, 1, 0]]] * 3
    assert next_positions.tolist() == [2, 0, 1]


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_omni_moe_thinker"])
@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (torch.Tensor.tolist, np.ndarray),
        (lambda x: np.asfortranarray(x.numpy()), np.ndarray),
        (lambda x: mx.array(x.numpy()), mx.array),
    ],
)
def test_results_have_the_kind_of_the_ids(family, convert, kind):
    samples = Samples(family)
    inputs = {key: convert(x) for key, x in samples.padded().items() if key != "pixel_values"}
    found = model_of(family).positions(inputs)
    assert [type(x) for x in found] == [kind, kind]
    assert_same([torch.tensor(np.array(x)) for x in found], samples.expected())


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float32, torch.int8])
def test_types_of_masks(dtype):
    samples = Samples(OMNIS[0])
    inputs = samples.padded()
    for key in ("attention_mask", "feature_attention_mask"):
        inputs[key] = inputs[key].to(dtype)
    assert_same(model_of(samples.family).positions(inputs), samples.expected())


@pytest.mark.parametrize("key", ["audio_seqlens", "audio_feature_lengths"])
@pytest.mark.parametrize("has_sound", [False, True])
def test_other_keys_of_audio_and_video(key, has_sound):
    samples = Samples(OMNIS[0], has_sound)
    inputs, model = samples.padded(), model_of(samples.family)
    inputs[key] = inputs.pop("feature_attention_mask").sum(-1)
    inputs["second_per_grids"] = inputs.pop("video_second_per_grid")
    assert_same(model.positions({**inputs, "use_audio_in_video": has_sound}), samples.expected())
    with pytest.raises(ropekit.Error, match=f"use_audio_in_video is {not has_sound}, but"):
        model.positions({**inputs, "use_audio_in_video": not has_sound})


def test_results_serve_a_prompt_and_the_token_after_it():
    samples = Samples("qwen2_vl")
    model = model_of(samples.family)
    positions, next_positions = model.positions(samples.padded())
    expected, expected_next = samples.expected()
    expected = torch.cat([expected, expected_next.expand(3, -1)[..., None]], dim=2)
    q = torch.randn(4, 2, expected.shape[2], 128, generator=torch.Generator().manual_seed(0))
    rotary = modeling_qwen2_vl.Qwen2VLRotaryEmbedding(config_of(samples.family).text_config)
    rotated, _ = modeling_qwen2_vl.apply_rotary_pos_emb(q, q, *rotary(q, expected))
    prompt, _ = model.layers[0].rotate(q[:, :, :-1], None, positions)
    token, _ = model.layers[0].rotate(q[:, :, -1:], None, offsets=next_positions)
    torch.testing.assert_close(torch.cat([prompt, token], dim=2), rotated)


def test_model_without_a_rule():
    with pytest.raises(ropekit.Error, match='"llama", which has no rule'):
        ropekit.load(transformers.LlamaConfig()).positions({"input_ids": [[TEXT]]})


ROW = [TEXT, IMAGE, TEXT, TEXT]
GOOD = {"input_ids": [ROW], "image_grid_thw": [[1, 2, 2]]}
TWO_ROWS = {"input_ids": [ROW, ROW], "image_grid_thw": [[1, 2, 2]] * 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_ids": None}, "inputs has no input_ids"),
        ({"input_ids": [ROW, [TEXT]]}, "input_ids cannot be read"),
        ({"input_ids": torch.ones(1, 4, device="meta")}, "input_ids cannot be read"),
        ({"input_ids": [[ROW]]}, "input_ids has the shape [1, 1, 4]"),
        ({"input_ids": "text"}, "input_ids has the type"),
        ({"input_ids": [[0.5]]}, "input_ids holds 0.5"),
        ({"input_ids": [ROW, ROW]}, "in sample 1, image_grid_thw has 1 grids, too few"),
        ({"image_grid_thw": [[1, 2, 2]] * 2}, "image_grid_thw has 2 grids, but"),
        ({"image_grid_thw": [[1, 2, 4]]}, "image_grid_thw[0] needs 2 tokens"),
        ({"image_grid_thw": [[1, -2, 2]]}, "image_grid_thw[0]: the grid [1, -2, 2] must be"),
        ({"image_grid_thw": [[2**62] * 3]}, "overflows"),
        ({"image_grid_thw": [[1, 2, np.nan]]}, "image_grid_thw holds nan"),
        ({"image_grid_thw": [1, 2, 2]}, "image_grid_thw has the shape [3]; it needs [grids, 3]"),
        ({"video_grid_hw": [[1, 2, 2]]}, 'did you mean "video_grid_thw"?'),
        ({"second_per_grid": [1.0]}, 'did you mean "second_per_grids"?'),
        ({"video_second_per_grid": [1.0]}, "video_second_per_grid has 1 values"),
        ({"second_per_grid_ts": [1], "video_second_per_grid": [2]}, "disagree"),
        ({"feature_attention_mask": [[1, 1]]}, "feature_attention_mask has 1 lengths"),
        ({"attention_mask": [[1, 1, 1]]}, "attention_mask has the shape [1, 3]; it needs [1, 4]"),
        ({"attention_mask": [[1, 1, 2, 2]]}, "attention_mask holds 2"),
        ({"attention_mask": [[-np.inf, 0, 0, 0]]}, "attention_mask holds -inf"),
        ({"attention_mask": [[0.0] * 4]}, "attention_mask is all 0"),
        ({"downsample_mode": "8x"}, "downsample_mode is '8x'"),
        ({"use_audio_in_video": [True, False]}, "use_audio_in_video is [True, False]"),
        ({"position_ids": [[5, 6, 7, 8]]}, "position_ids must count from 0"),
        ({"position_ids": np.zeros((3, 1, 4))}, "position_ids has the shape [3, 1, 4]"),
        ({"position_ids": [[0, 1, 2, 3]], "cu_seqlens": [0, 3, 4]}, "position_ids must"),
        (TWO_ROWS | {"position_ids": [[0, 1, 2, 0]] * 2}, "only a batch of one row"),
        (TWO_ROWS | {"seq_idx": [[0, 0, 0, 1]] * 2}, "seq_idx must be one in each sample"),
        (TWO_ROWS | {"cu_seqlens": [0, 4]}, "cu_seqlens needs one row"),
        ({"cu_seqlens": [0, 5]}, "cu_seqlens needs one row of at least 5"),
        ({"cu_seqlens": [1, 4]}, "it must start at 0"),
        ({"cu_seqlens": [0, 3, 2, 4]}, "never fall"),
        ({"cu_seqlens": [0]}, "cu_seqlens is [0]"),
        ({"cu_seqlens": [0, 1]}, "the rest is not padding"),
        ({"cu_seqlens": [0, 2], "attention_mask": [[1] * 4]}, "the rest is not padding"),
        ({"cu_seq_lens_q": [0, 4], "cu_seq_lens_k": [0, 3, 4]}, "disagree"),
        ({"cumulative_lengths": [0, 3, 4]}, "inputs has cumulative_lengths"),
        ({"seq_lengths": [3, 1]}, "inputs has seq_lengths"),
        ({"past_key_values": object()}, "inputs has past_key_values"),
    ],
)
def test_bad_inputs(change, message):
    with pytest.raises(ropekit.Error, match=re.escape(message)):
        model_of("qwen2_5_vl").positions(GOOD | change)


def test_bad_arguments():
    model = model_of("qwen2_5_vl")
    with pytest.raises(ropekit.Error, match="inputs is a list"):
        model.positions([ROW])
    with pytest.raises(ropekit.Error, match="cu_seqlens and the cu_seq_lens_q of inputs disagree"):
        model.positions(GOOD | {"cu_seq_lens_q": [0, 4]}, cu_seqlens=[0, 3, 4])


def test_no_image_or_video_runs_on_into_the_next_sample():
    model = model_of("qwen3_vl")
    with pytest.raises(ropekit.Error, match=re.escape("in sample 0, image_grid_thw[0] needs 2")):
        model.positions({"input_ids": [[IMAGE], [IMAGE]], "image_grid_thw": [[1, 2, 4]]})
    with pytest.raises(ropekit.Error, match=re.escape("lacks frames of video_grid_thw[0]")):
        model.positions({"input_ids": [[VIDEO], [VIDEO]], "video_grid_thw": [[2, 2, 2]]})


def test_an_unclosed_video_marker_ends_with_its_sample():
    inputs = {"input_ids": [[VIDEO_START], [IMAGE]], "image_grid_thw": [[1, 2, 2]]}
    assert model_of("glm4v").positions(inputs)[1].tolist() == [1, 1]
