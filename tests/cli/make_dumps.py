"""Writes dumps/: one right rotation, in each form in which NumPy can save it."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

FOLDER = Path(__file__).with_name("dumps")
POSITIONS = np.array([0, 1, 2, 5, 40, 300])


def rotated(positions: Any, heads: int = 2) -> dict[str, Any]:
    """[tokens, heads, 8] before and after Llama's rotation with a theta of 500."""
    q = np.random.default_rng(1).normal(size=(len(positions), heads, 8))
    turns = np.exp(1j * positions[:, None, None] * 500.0 ** (-np.arange(4) / 4))
    pairs = (q[..., :4] + 1j * q[..., 4:]) * turns
    return {"q": q, "q_rotated": np.concatenate([pairs.real, pairs.imag], axis=-1)}


def main() -> None:
    (FOLDER / "loose").mkdir(parents=True, exist_ok=True)
    exact = rotated(POSITIONS)
    plain = {name: x.astype(np.float32) for name, x in exact.items()}
    forms = {
        "bhtd": {name: x.transpose(1, 0, 2)[None].copy() for name, x in plain.items()},
        "bthd_float16": {name: x[None].astype(np.float16) for name, x in plain.items()},
        "flat_float64": {name: x.reshape(len(x), -1) for name, x in exact.items()},
        "fortran": {name: np.asfortranarray(x) for name, x in plain.items()},
        "square": {name: x.transpose(1, 0, 2)[None] for name, x in rotated(POSITIONS, 6).items()},
    }
    for name, arrays in forms.items():
        np.savez(FOLDER / name, positions=POSITIONS, **arrays)
    np.savez(FOLDER / "from_7", **rotated(np.arange(7, 15)))
    np.savez(FOLDER / "named", before=plain["q"], after=plain["q_rotated"], pos=POSITIONS)
    np.savez_compressed(FOLDER / "compressed", position_ids=POSITIONS[None], **plain)
    # Python writes ZIP64's closing records once the members pass this count.
    with mock.patch.object(zipfile, "ZIP_FILECOUNT_LIMIT", 1):
        np.savez(FOLDER / "zip64", positions=POSITIONS, **plain)
        with zipfile.ZipFile(FOLDER / "zip64.npz", "a") as archive:
            archive.comment = b'{"layer": "1"}'
    for name, array in (plain | {"positions": POSITIONS.astype(np.int32)}).items():
        np.save(FOLDER / "loose" / name, array)


if __name__ == "__main__":
    main()
