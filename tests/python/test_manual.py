import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import QWEN3, assert_close, heads, rms_normed, rotated

import ropekit


def run_example(name):
    # The path becomes the module's __file__, which PyTorch reads as a string.
    return runpy.run_path(str(Path(__file__).parents[2] / "docs/examples" / name))


EXAMPLES = run_example("package.py")
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_quickstart(capsys):
    assert_close(run_example("quickstart.py")["q"][0, 0, 0, 0], np.cos(1e5) - np.sin(1e5))
    assert "-1.0351" in capsys.readouterr().out


def test_attention():
    q, k, v, norm = (
        heads(1, 4, 3, 32),
        heads(1, 1, 3, 32, seed=1),
        heads(1, 1, 3, 8),
        torch.nn.RMSNorm(32),
    )
    layer = ropekit.load(QWEN3).layers[0]
    causal = np.tri(3, dtype=bool)
    tensors = map(torch.tensor, (q, k, v, [0, 1, 2], causal))
    found = EXAMPLES["attend"](layer, *tensors, norm, norm)
    q, k = (rotated(rms_normed(x, 1, 0.01), [0, 1, 2]) for x in (q, k))
    weights = np.exp(q @ k.swapaxes(2, 3) / 32**0.5) * causal
    assert_close(found.detach(), weights / weights.sum(-1, keepdims=True) @ v, 1e-6)


def test_patched_tokens():
    assert EXAMPLES["patched_tokens"](torch.tensor([[504, 3575, 282]])).shape == (1, 11)


def test_the_readme_shows_the_report_of_its_audit(capsys):
    run_example("audit_a_cast.py")
    report = capsys.readouterr().out
    assert f"```text\n{report}```" in (Path(__file__).parents[2] / "README.md").read_text()


def test_audit_in_mlx():
    EXAMPLES["audit_in_mlx"](SMOLLM2)


def test_checks_of_another_engine():
    def my_rope(x, positions, theta=1e5):
        inv_freq = theta ** -(np.arange(32) / 32)
        return torch.tensor(rotated(x.float().numpy(), positions.numpy(), inv_freq)).to(x.dtype)

    q, positions = torch.tensor(heads(1, 9, 5, 64)), torch.arange(300, 305)[None]
    result = my_rope(q, positions)
    EXAMPLES["check_arrays"](SMOLLM2, q.swapaxes(1, 2), result.swapaxes(1, 2), positions)
    EXAMPLES["check_function"](my_rope, SMOLLM2)
    with pytest.raises(AssertionError, match="theta is 10000"):
        EXAMPLES["check_function"](lambda x, positions: my_rope(x, positions, 1e4), SMOLLM2)
