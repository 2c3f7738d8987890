"""From a processor's output to the lists by which the library places each sample's tokens."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from ropekit import _native
from ropekit._call import Array
from ropekit._framework import framework_of, type_name
from ropekit._native import Error

Inputs = Mapping[str, Any]
Values = npt.NDArray[Any]
Readers = Mapping[str, Callable[[str, object], Values]]


def numbers(name: str, value: Any) -> Values:
    try:
        # Only tolist reaches the host from every framework, device and type.
        is_foreign = hasattr(value, "tolist") and not isinstance(value, np.ndarray)
        array = np.asarray(value.tolist() if is_foreign else value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"{name} cannot be read as an array with rows of one length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} has the type {array.dtype}; it must hold numbers")
    return array


def integers(name: str, value: object) -> Values:
    array = numbers(name, value)
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64, order="C")
    if (whole != array).any():
        raise Error(f"{name} holds {array[whole != array][0]}; it must hold 64-bit integers")
    return whole


def flags(name: str, value: object) -> Values:
    array = numbers(name, value)
    if (others := array[(array != 0) & (array != 1)]).size:
        raise Error(f"{name} holds {others[0]}; it must hold only 0 and 1")
    return array.astype(np.int64, order="C")


def shaped(name: str, array: Values, *dims: int | str) -> Values:
    """A dim that is given by its name may have any size."""
    if array.shape == (0,):
        return array.reshape([0 if isinstance(dim, str) else dim for dim in dims])
    if array.ndim != len(dims) or any(
        isinstance(dim, int) and dim != size for dim, size in zip(dims, array.shape, strict=True)
    ):
        needed = ", ".join(map(str, dims))
        raise Error(f"{name} has the shape {list(array.shape)}; it needs [{needed}]")
    return array


def grids(name: str, value: object) -> Values:
    return shaped(name, integers(name, value), "grids", 3)


def grids_of_one_frame(name: str, value: object) -> Values:
    return np.insert(shaped(name, integers(name, value), "crops", 2), 0, 1, axis=1)


def seconds(name: str, value: object) -> Values:
    return shaped(name, numbers(name, value), "videos").astype(np.float64)


def lengths(name: str, value: object) -> Values:
    return shaped(name, integers(name, value), "clips")


def lengths_of_mask(name: str, value: object) -> Values:
    return np.asarray(shaped(name, flags(name, value), "clips", "frames").sum(axis=1))


def cumulative_lengths(name: str, value: object) -> Values:
    bounds = shaped(name, integers(name, value), "samples + 1")
    if bounds.size < 2 or bounds[0] != 0 or (bounds[1:] < bounds[:-1]).any():
        raise Error(f"{name} is {bounds}; it must start at 0, go on to an end, and never fall")
    return bounds


# The keys under which each list may come. The library's messages use the first.
MEDIA: dict[str, Readers] = {
    "images": {"image_grid_thw": grids, "target_sizes": grids_of_one_frame},
    "videos": {"video_grid_thw": grids, "target_sizes_videos": grids_of_one_frame},
    "seconds": dict.fromkeys(
        ("second_per_grid_ts", "second_per_grids", "video_second_per_grid"), seconds
    ),
    "audio": {
        "audio_seqlens": lengths,
        "audio_feature_lengths": lengths,
        "feature_attention_mask": lengths_of_mask,
    },
}
BOUNDS: Readers = dict.fromkeys(
    ("cu_seqlens", "cu_seq_lens_q", "cu_seq_lens_k", "cu_seqlens_q", "cu_seqlens_k"),
    cumulative_lengths,
)
KEYS = (
    *("input_ids", "attention_mask", "position_ids", "seq_idx"),
    *("downsample_mode", "use_audio_in_video"),
    *(key for readers in (*MEDIA.values(), BOUNDS) for key in readers),
)
REFUSED_KEYS = ("cache", "cache_position", "past_key_values", "seq_lens", "seq_lengths")
MERGE_SIZES = {None: None, "4x": 2, "16x": 4}


def multimodal_positions(
    model: _native.Model, given: Inputs, cu_seqlens: Array | None
) -> tuple[Array, Array]:
    inputs = known_keys(given)
    ids = np.atleast_2d(integers("input_ids", inputs["input_ids"]))
    shaped("input_ids", ids, "batch", "tokens")
    mask, bounds = samples_of(inputs, ids, cu_seqlens)
    media = {name: read_any(inputs, readers) for name, readers in MEDIA.items()}
    positions, next_positions = np.zeros((3, *ids.shape)), np.zeros(bounds.size - 1)
    try:
        has_fractions = _native.place_samples(
            model,
            ids=ids,
            mask=mask,
            bounds=bounds,
            **{name: values for name, (_, values) in media.items()},
            merge_size=merge_size_of(inputs.get("downsample_mode")),
            audio_in_video=audio_in_video_of(inputs.get("use_audio_in_video")),
            positions=positions,
            next_positions=next_positions,
        )
    except Error as error:
        message = str(error)
        for name, (key, _) in media.items():
            message = message.replace(next(iter(MEDIA[name])), key)
        raise Error(message) from None
    dtype = np.float32 if has_fractions else np.int64
    like = ids if isinstance(inputs["input_ids"], (list, tuple)) else inputs["input_ids"]
    from_host = framework_of("input_ids", like).from_host
    return from_host(positions.astype(dtype), like), from_host(next_positions.astype(dtype), like)


def known_keys(inputs: object) -> Inputs:
    """Leaves out None, and the keys that have no bearing on positions."""
    if not isinstance(inputs, Mapping):
        raise Error(f"inputs is a {type_name(inputs)}; it must be a mapping, as a processor gives")
    given = {str(key): value for key, value in inputs.items() if value is not None}
    for key in given.keys() - KEYS:
        if near := difflib.get_close_matches(key, KEYS, n=1, cutoff=0.9):
            raise Error(f'inputs has the unknown key {key}; did you mean "{near[0]}"?')
        if key in REFUSED_KEYS or key.startswith(("cu_", "cumulative_")):
            raise Error(
                f"inputs has {key}, which would move the positions; give whole prompts without it, "
                "and cu_seqlens if they are packed"
            )
    if "input_ids" not in given:
        raise Error("inputs has no input_ids")
    return {key: given[key] for key in KEYS if key in given}


def read_any(inputs: Inputs, readers: Readers) -> tuple[str, Values]:
    """The key that holds a list, and the list. It is empty if no key does."""
    found = [(key, read(key, inputs[key])) for key, read in readers.items() if key in inputs]
    for key, values in found[1:]:
        if not np.array_equal(values, found[0][1]):
            raise Error(f"{found[0][0]} and {key} disagree; give one of them")
    return found[0] if found else (next(iter(readers)), np.zeros(0, np.int64))


def merge_size_of(mode: object) -> int | None:
    if not isinstance(mode, str | None) or mode not in MERGE_SIZES:
        raise Error(f'downsample_mode is {mode!r}; it must be "4x" or "16x"')
    return MERGE_SIZES[mode]


def audio_in_video_of(flag: object) -> bool | None:
    if flag is None:
        return None
    if (array := flags("use_audio_in_video", flag)).size != 1:
        raise Error(f"use_audio_in_video is {flag!r}; it must be True or False")
    return bool(array.item())


def samples_of(inputs: Inputs, ids: Values, cu_seqlens: Array | None) -> tuple[Values, Values]:
    """The mask of the ids in one row, and where in that row the samples start and the last ends."""

    def for_each_token(key: str, read: Callable[[str, object], Values]) -> Values:
        return shaped(key, np.atleast_2d(read(key, inputs[key])), *ids.shape).ravel()

    has_mask = "attention_mask" in inputs
    mask = for_each_token("attention_mask", flags) if has_mask else np.ones(ids.size, np.int64)
    if ids.size and not mask.any():
        raise Error("attention_mask is all 0; it must be 1 for a token and 0 for padding")
    marks = {
        key: for_each_token(key, integers) for key in ("seq_idx", "position_ids") if key in inputs
    }

    key, bounds = read_any(inputs, BOUNDS)
    if cu_seqlens is not None:
        stated = cumulative_lengths("cu_seqlens", cu_seqlens)
        if bounds.size and not np.array_equal(bounds, stated):
            raise Error(f"cu_seqlens and the {key} of inputs disagree; give one of them")
        key, bounds = "cu_seqlens", stated
    if bounds.size:
        check_packed_row(key, bounds, ids, mask if has_mask else None)
        mask[bounds[-1] :] = 0
    elif marks and len(ids) == 1:
        key, values = next(iter(marks.items()))
        tokens = np.flatnonzero(mask)
        bounds = np.r_[0, tokens[starts_sample(key, values[tokens])][1:], ids.size]
    else:
        bounds = np.arange(len(ids) + 1) * ids.shape[1]
    for key, values in marks.items():
        check_marks(key, values, mask, bounds)
    return mask, bounds


def check_packed_row(key: str, bounds: Values, ids: Values, mask: Values | None) -> None:
    batch, tokens = ids.shape
    end = bounds[-1]
    if batch != 1 or end > tokens:
        raise Error(
            f"input_ids has the shape {[batch, tokens]}; {key} needs one row of at least {end}"
        )
    # A sample that the lengths leave out would otherwise lie wholly at position 0.
    if (ids[0, end:] != ids[0, -1:] if mask is None else mask[end:]).any():
        raise Error(
            f"{key} ends at {end} of {tokens} tokens, but the rest is not padding: that has an "
            "attention_mask of 0, or without a mask is one id throughout"
        )


def starts_sample(key: str, values: Values) -> Values:
    """Which of a row's unpadded tokens are the first of a sample, by a collator's marks."""
    starts: Values = values == 0 if key == "position_ids" else values != np.roll(values, 1)
    starts[:1] = True
    return starts


def check_marks(key: str, values: Values, mask: Values, bounds: Values) -> None:
    before = np.r_[0, np.cumsum(mask)]
    counts = np.diff(before[bounds])
    index_in_sample = np.arange(before[-1]) - np.repeat(before[bounds[:-1]], counts)
    values = values[mask == 1]
    if key == "position_ids":
        agrees = values == index_in_sample
    else:
        agrees = (index_in_sample == 0) >= starts_sample(key, values)
    if not agrees.all():
        rule = "count from 0 in each sample" if key == "position_ids" else "be one in each sample"
        raise Error(f"{key} must {rule}, and only a batch of one row may be packed")
