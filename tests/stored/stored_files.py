#!/usr/bin/env python3
"""usage: stored_files.py ROPEKIT

The command line opens what earlier releases wrote, and writes the same values today.
A stored file has the name of the config that it was made from.
"""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

STORED = Path(__file__).resolve().parent
# The bound of cos and sin. Their last bit differs between CPUs with and without FMA.
TOLERANCE = 1.5e-7


def run(command: str, stored: Path, *arguments: str | Path) -> str:
    config = STORED / "configs" / f"{stored.stem}.json"
    return subprocess.check_output([sys.argv[1], command, config, *arguments], text=True)


def leaves(value: Any, path: str = "") -> dict[str, Any]:
    """Each scalar by its path, and the length of each list."""
    if isinstance(value, list):
        return leaves({"length": len(value), **dict(enumerate(value))}, path)
    if not isinstance(value, dict):
        return {path: value}
    return {k: v for key in value for k, v in leaves(value[key], f"{path}/{key}").items()}


def read_safetensors(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    (header_size,) = struct.unpack_from("<Q", content)
    header: dict[str, Any] = json.loads(content[8 : 8 + header_size])
    data = content[8 + header_size :]
    for name in header.keys() - {"__metadata__"}:
        begin, end = header[name].pop("data_offsets")
        code = {"F32": "<f", "I64": "<q"}[header[name]["dtype"]]
        header[name]["values"] = [x for (x,) in struct.iter_unpack(code, data[begin:end])]
    return header


class StoredFiles(unittest.TestCase):
    def stored(self, folder: str) -> list[Path]:
        paths = sorted(STORED.glob(f"*/{folder}/*"))
        self.assertTrue(paths)
        return paths

    def assert_kept(self, stored: Any, now: Any, tolerance: float) -> None:
        """Keys may have been added since, but none changed or removed."""
        found = leaves(now)
        for key, value in leaves(stored).items():
            if isinstance(value, float):
                self.assertLessEqual(abs(found[key] - value), tolerance, key)
            else:
                self.assertEqual(found[key], value, key)

    def assert_written_again(self, command: str, path: Path, *arguments: str) -> None:
        # Without --force, a command replaces only a file that it knows for one of its own.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(shutil.copy(path, folder))
            old_inode = copy.stat().st_ino
            run(command, path, copy, *arguments)
            self.assertNotEqual(copy.stat().st_ino, old_inode)
            self.assert_kept(read_safetensors(path), read_safetensors(copy), TOLERANCE)

    def test_plans_keep_every_key_and_value(self) -> None:
        for path in self.stored("plans"):
            with self.subTest(path):
                now = json.loads(run("plan", path, "--json"))
                self.assert_kept(json.loads(path.read_text()), now, tolerance=0)

    def test_vectors_pass_the_check_and_stay_the_same(self) -> None:
        for path in self.stored("vectors"):
            with self.subTest(path):
                report = json.loads(run("check", path, path, "--json"))
                self.assertTrue(report["ok"])
                self.assertEqual(set(report["measured"]), {"q", "k", "q_short"})
                self.assert_written_again("vectors", path)

    def test_tables_stay_the_same(self) -> None:
        for path in self.stored("tables"):
            with self.subTest(path):
                self.assert_written_again("table", path, "--rows", "16")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
