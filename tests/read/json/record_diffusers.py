"""Writes diffusers.json: each diffusion transformer's default config, and its RoPE module's angles.

usage: record_diffusers.py
"""

from __future__ import annotations

import contextlib
import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import diffusers
import torch

KEPT = re.compile(
    "rope|rotary|axes|theta|head|layers$|blocks$|^depth$|^(hidden_size|dim)$|^scale_f"
)
# Their modules step by more than one position, so a step does not show a frequency.
STRETCHED = ("ChronoEditTransformer3DModel", "CogView4Transformer2DModel")
ROPE = re.compile("Rotary|Rope|RoPE3D|PosEmbed$|EmbedND$")


def rope_module(cls: Any) -> Any:
    """Runs the constructor without weights, as far as its RoPE module, and builds that for real."""
    module = inspect.getmodule(cls)
    found: list[Any] = []

    def stand_in(real: Any) -> Any:
        def build(*args: Any, **kwargs: Any) -> None:
            with torch.device("cpu"):
                found.append(real(*args, **kwargs))
            raise StopIteration

        return build

    real = {k: v for k, v in vars(module).items() if inspect.isclass(v) and ROPE.search(k)}
    vars(module).update({name: stand_in(value) for name, value in real.items()})
    with contextlib.suppress(Exception), torch.device("meta"):
        cls()
    vars(module).update(real)
    return found[0] if found else None


def unit_steps(rope: Any, config: dict[str, Any]) -> Iterator[tuple[Any, list[int]]]:
    """Each way of calling a module, with its tokens: the origin, then one step along each axis."""
    dims = config.get("axes_dims_rope") or config.get("axes_dims") or [0, 0, 0]
    ids = torch.cat([torch.zeros(1, len(dims)), torch.eye(len(dims))])
    patch = config.get("patch_size", 1)
    side = patch[-1] if isinstance(patch, list | tuple) else patch or 1
    yield lambda: rope(torch.zeros(1, 1, 2, 2 * side, 2 * side)), [0, 4, 2, 1]
    yield lambda: rope(torch.zeros(1, 1, 2 * side, 2 * side)), [0, 2, 1]
    yield lambda: rope([[(2, 2, 2)]], device="cpu", max_txt_seq_len=1)[0], [0, 4, 2, 1]
    yield lambda: rope(ids), list(range(len(ids)))
    yield lambda: rope(ids.long()), list(range(len(ids)))


def angles_of(table: Any, tokens: list[int]) -> tuple[str, Any]:
    """The pairing that the table's form implies, and [axes, pairs] radians for one step."""
    if torch.is_tensor(table):
        pairing, turns = "adjacent", table.flatten(0, -2)
        assert turns.is_complex()
    else:
        turns = torch.complex(*(t.flatten(0, -2).double() for t in table))
        is_repeated = torch.equal(turns[:, ::2], turns[:, 1::2])
        pairing = "adjacent" if is_repeated else "half"
        turns = turns[:, ::2] if is_repeated else turns[:, : turns.shape[1] // 2]
    assert len(turns) in (max(tokens) + 1, 2 ** (len(tokens) - 1))
    return pairing, (turns[tokens[1:]] / turns[tokens[0]]).angle()


def record(name: str) -> dict[str, Any] | None:
    cls = getattr(diffusers, name)
    parameters = inspect.signature(cls.__init__).parameters.values()
    config = {p.name: p.default for p in parameters if p.default is not p.empty}
    if not any(re.search("rope|rotary|axes_dim", key) for key in config) and not rope_module(cls):
        return None
    entry: dict[str, Any] = {
        "class": name,
        "config": {k: v for k, v in config.items() if KEPT.search(k)},
    }
    if name in STRETCHED:
        return entry
    for call, tokens in unit_steps(rope_module(cls), config):
        with contextlib.suppress(Exception):
            pairing, angles = angles_of(call(), tokens)
            axes = "".join(map(str, angles.abs().argmax(0).tolist()))
            inv_freq = [float(f"{x:.7g}") for x in angles.sum(0).tolist()]
            return entry | {"pairing": pairing, "axes": axes, "inv_freq": inv_freq}
    return entry


def main() -> None:
    names = sorted(n for n in dir(diffusers) if re.search("(Transformer|DiT)[23]DModel$", n))
    cases = [json.dumps(case, separators=(",", ":")) for case in map(record, names) if case]
    lines = ",\n".join(cases)
    text = f'{{"diffusers": "{diffusers.__version__}", "cases": [\n{lines}]}}\n'
    Path(__file__).with_name("diffusers.json").write_text(text)


if __name__ == "__main__":
    main()
