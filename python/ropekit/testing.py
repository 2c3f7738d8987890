"""A test of any engine's rotation, for pytest or another runner."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from ropekit._call import LAYOUTS, Array
from ropekit._check import VALUE_TYPES, check, first_that_rotates, on_host
from ropekit._checks import check_type
from ropekit._diagnose import layer_of, without_a_dump
from ropekit._framework import framework_of
from ropekit._layer import Layer, Layout, length_of
from ropekit._load import Source, check_choice, model_of
from ropekit._model import Model
from ropekit._native import max_position
from ropekit._report import Fault, Report

__all__ = ["assert_rotates"]

_Ids = npt.NDArray[np.int64]
_RUN_TOKENS = 24
# These are more than one block of a usual kernel, and fill no whole number of blocks.
_PROMPT_TOKENS, _QUERY_HEADS, _KEY_HEADS = 131, 33, 3


def assert_rotates(
    function: Callable[[Any, Any], Any],
    source: Model | Source,
    *,
    layer: int | str | None = None,
    layout: Layout = "bhtd",
    like: Array | None = None,
    consecutive: bool = False,
    length: int | None = None,
) -> None:
    """Raises AssertionError, with the table of `check`, unless `function` rotates rightly.

    It tries short and long positions, each plan of LongRoPE and dynamic NTK in calls of its own,
    batches whose sequences have different offsets, and an image for a model with several axes.

    Args:
        function: Takes `x` and `positions`, and returns `x` rotated. It may work in place, and then
            return None. `positions` is int64 [batch, tokens], after a dim of axes if the layer has
            several, and without the batch if the layout has none.
        source, layer, layout: As for `check`.
        like: An array whose framework, type and device `x` gets; NumPy's float32 by default.
        consecutive: Keeps each sequence's positions consecutive, for an engine that takes offsets.
        length: For an engine that fixes its plan as that of this many tokens.
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    model = model_of(source)
    layer = first_that_rotates(model) if layer is None else layer
    own = layer_of(model, layer)
    check_choice("layout", layout, tuple(LAYOUTS))
    like = np.empty(0, np.float32) if like is None else like
    framework = framework_of("like", like)
    check_type(framework, "like", like, VALUE_TYPES)
    random = np.random.default_rng(0)

    def before_and_after(heads: int, ids: _Ids, head: Array = None) -> tuple[Array, Array]:
        sizes = {"b": ids.shape[-2] if "b" in layout else 1, "t": ids.shape[-1], "h": heads}
        shape = [*(sizes[dim] for dim in layout[:-1]), own.head_dim or 64]
        # These are exact in float16 and bfloat16, and far from 0.
        values = np.float32(random.integers(16, 128, shape) * random.choice([-1, 1], shape) / 64)
        if head is not None:
            values = np.float32(np.broadcast_to(head, shape))
        x = framework.astype(framework.from_host(np.array(values), like), like.dtype)
        result = function(x, framework.from_host(ids.copy(), like))
        # The copy outlives a buffer that the function uses again.
        return values, on_host("the result", x if result is None else result, VALUE_TYPES).copy()

    def first_head(tokens: int) -> Array:
        """At position 0, a rising head shows where each dim is written."""
        ids = _shaped(np.arange(tokens)[None], own.axis_count, "b" in layout, consecutive)
        head = 1 + np.arange(own.head_dim or 64) % 128 / 32
        return before_and_after(_KEY_HEADS, ids, head)[1].ravel()[: head.size]

    # Each call may permute its outputs, but cached keys must meet the queries of later calls.
    keeps_order = np.allclose(first_head(1), first_head(2), rtol=0.05)
    reports = []
    ends = _ends(own, None if layer == "vision" else model.trained_length, length)
    for name, ids in _calls(ends, own.axis_count, "b" in layout, consecutive):
        # With both Q and K, the same permutation of their dims is no fault.
        q, k = before_and_after(_QUERY_HEADS, ids), before_and_after(_KEY_HEADS, ids)
        report = check(model, *q, *k, ids, layer=layer, layout=layout, length=length)
        subject = f"{model.model_type}, layer {layer}, {name} up to position {ids.max()}"
        faults = tuple(map(without_a_dump, report.faults))
        reports.append(dataclasses.replace(report, subject=subject, faults=faults))
    if wrong := [report for report in reports if report.faults]:
        # The call that shows the most is the one whose faults have names, and of those the last.
        named = [each for each in wrong if all(fault.kind != "unknown" for fault in each.faults)]
        (named or wrong)[-1].raise_if_not_ok()
    if not keeps_order:
        text = "one token and several tokens get their dims in different orders"
        fault = Fault("pairing", layer, text, "write the same order in decoding as in a prompt")
        Report(f"{model.model_type}, layer {layer}", (fault,)).raise_if_not_ok()
    if not any(reports):
        reports[-1].raise_if_not_ok()


def _ends(layer: Layer, trained_length: int | None, length: int | None) -> list[int]:
    """The lengths to try, in rising order.

    They stay within the trained length, as an engine's table does, unless a plan begins after it.
    """
    usual = trained_length or (1024 if layer.axis_count > 1 else 131072)
    if fixed := length_of(length) or layer._rope.length:
        return [min(max(usual, fixed), layer.max_length(fixed))]
    first, limits = layer.max_length(), layer._rope.max_lengths
    if first > max_position or limits == (first,):
        return [min(usual, first)]
    last = min(max(usual, 2 * first), limits[-1] if limits else max_position)
    return sorted({first, first + 1, last})


def _shaped(ids: _Ids, axes: int, has_batch: bool, consecutive: bool) -> _Ids:
    rows = np.broadcast_to(ids, (axes, *ids.shape[-2:]))
    if not has_batch:  # The sequences are packed, unless the engine takes only one offset.
        rows = rows[:, -1] if consecutive else rows.reshape(axes, -1)
    return rows if axes > 1 else rows[0]


def _calls(
    ends: list[int], axes: int, has_batch: bool, consecutive: bool
) -> Iterator[tuple[str, _Ids]]:
    """Each call's name and positions. None is shorter than one before, as a cache may only grow."""
    shaped = functools.partial(_shaped, axes=axes, has_batch=has_batch, consecutive=consecutive)
    yield "a prompt", shaped(np.arange(min(_PROMPT_TOKENS, ends[0]))[None])
    for end in ends:
        run = np.arange(min(_RUN_TOKENS, end))
        offsets = np.array([[0], [(end - run.size) // 3], [end - run.size]])
        yield "a decode step", shaped(offsets + run[-1])
        yield "sequences at several offsets", shaped(offsets + run)
        if not consecutive:
            yield "scattered tokens", shaped(_scattered(end, axes)[:, None])


def _scattered(end: int, axes: int) -> _Ids:
    """[axes, tokens]: the first few, those where 16-bit types stop counting, and a spread to `end`.

    Several axes get a small grid too, and cells so far apart that even slow pairs show their axis.
    """
    text = np.union1d(np.geomspace(1, end, 48).astype(np.int64) - 1, [257, 2049, 65537, end - 1])
    rows = np.tile(text[text < end], (axes, 1))
    if axes == 1:
        return rows
    axis, cell = np.ogrid[:axes, :8]
    grid = 5 + 7 * axis + (cell >> (axes - 1 - axis)) % 2
    return np.concatenate([rows, grid % end, (cell + 3 * axis) % 8 * (end - 1) // 7], axis=1)
