"""What an installation holds. These tests need no framework."""

import ast
import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import ropekit
from ropekit import _native

FRAMEWORKS = {"torch", "mlx", "mlx_lm", "transformers", "huggingface_hub", "ml_dtypes"}
NUMPY_USER = """
import sys
import numpy as np
import ropekit

config = {"model_type": "llama", "hidden_size": 2, "num_attention_heads": 1, "num_hidden_layers": 1}
x = np.array([[[[1, 0]]]], np.float32)
q, k = ropekit.load(config).layers[0].rotate(x, x, np.array([1]), layout="bhtd")
assert np.allclose(q.ravel(), [np.cos(1), np.sin(1)], rtol=0, atol=1e-6), q
print(*sys.modules)
"""
SHORT_OF_MEMORY = """
import resource
import sys
import ropekit

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20),) * 2)
try:
    ropekit.load(sys.argv[1])
except MemoryError:
    print("out of memory")
"""


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_loading_and_rotating_numpy_imports_no_framework():
    imported = set(output_of(sys.executable, "-c", NUMPY_USER).split())
    assert "ropekit._native" in imported
    assert not imported & FRAMEWORKS


@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory as Linux does")
def test_a_config_that_exhausts_memory_does_not_end_the_process(tmp_path):
    config = tmp_path / "config.json"
    config.write_text('{"x": [' + "{}," * 5_000_000 + "{}]}")
    assert output_of(sys.executable, "-c", SHORT_OF_MEMORY, config) == "out of memory\n"


def test_numpy_is_the_only_required_package():
    required = [line for line in importlib.metadata.requires("ropekit") if "extra ==" not in line]
    assert [line.split(">=")[0] for line in required] == ["numpy"]


def test_the_command_is_installed_with_the_same_version():
    command = shutil.which("ropekit", path=sysconfig.get_path("scripts"))
    assert command is not None
    assert output_of(command, "--version").split()[-1] == ropekit.__version__
    assert importlib.metadata.version("ropekit") == ropekit.__version__


def assert_declares(stub, owner):
    names = {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    names |= {node.name for node in stub.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert public(names) == public(vars(owner))
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and public([node.name]):
            assert_declares(node, getattr(owner, node.name))


def test_the_types_are_installed_and_name_what_the_module_has():
    folder = Path(ropekit.__file__).parent
    assert (folder / "py.typed").is_file()
    # mypy's stubtest takes nanobind's functions for other objects, and objects to each.
    assert_declares(ast.parse((folder / "_native.pyi").read_text()), _native)


def test_nothing_for_a_compiler_is_installed():
    suffixes = {file.suffix for file in importlib.metadata.files("ropekit")}
    assert not suffixes & {".h", ".hpp", ".cuh", ".cpp", ".a", ".lib", ".cmake", ".pc"}
