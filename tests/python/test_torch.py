"""What is particular to PyTorch: autograd, the compiler, its transforms and its devices."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import torch._functorch.config
from reference import (
    DYNAMIC,
    LLAMA,
    LONG_FACTORS,
    LONGROPE,
    LONGROPE_GAIN,
    QWEN3,
    SHORT_FACTORS,
    YARN,
    assert_close,
    frequencies,
    heads,
    rms_normed,
    rotated,
)
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import LlamaConfig
from transformers.models.llama import modeling_llama

import ropekit

Q, K = heads(2, 4, 5, 32), heads(2, 2, 5, 32, seed=1)
COUNT = np.arange(5)
LAYER = ropekit.load(LLAMA).layers[0]


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_first_and_second_gradients_under_yarn(dtype):
    layer = ropekit.load(YARN).layers[0]
    rotary = modeling_llama.LlamaRotaryEmbedding(LlamaConfig.from_dict(YARN.copy()))
    ids = torch.arange(5)[None] * 3

    def gradients(rotate, q):
        q.requires_grad_()
        weights = torch.tensor(heads(*Q.shape, seed=2))
        (first,) = torch.autograd.grad((rotate(q) ** 2 * weights).sum(), q, create_graph=True)
        return first, *torch.autograd.grad((first * weights).sum(), q)

    expected = gradients(
        lambda q: modeling_llama.apply_rotary_pos_emb(q, q, *rotary(q, ids))[0], torch.tensor(Q)
    )
    found = gradients(lambda q: layer.rotate(q, None, ids)[0], torch.tensor(Q, dtype=dtype))
    for own, right in zip(found, expected, strict=True):
        assert own.dtype == dtype
        bound = float(right.detach().abs().max()) * (2e-6 if dtype == torch.float32 else 2**-6)
        assert_close(own.detach().float(), right.detach(), bound)


def test_a_gradient_takes_the_plan_of_its_own_positions():
    q = torch.tensor(Q, requires_grad=True)
    ropekit.load(LONGROPE).layers[0].rotate(q, None, torch.arange(60, 65))[0].sum().backward()
    expected = rotated(np.ones(Q.shape), -60 - COUNT, frequencies() / LONG_FACTORS)
    assert_close(q.grad, LONGROPE_GAIN * expected, 1e-6)


def test_fractional_positions_get_their_gradient():
    ids = torch.tensor(COUNT + 0.25, dtype=torch.float32, requires_grad=True)
    LAYER.rotate(torch.tensor(Q), torch.tensor(K), ids)[0].sum().backward()
    ahead, behind = (rotated(Q, COUNT + 0.25 + step).sum((0, 1, 3)) for step in (1e-5, -1e-5))
    assert_close(ids.grad, (ahead - behind) / 2e-5, 1e-5)


def test_autograd_hears_of_a_write_in_place():
    q, weight = torch.tensor(Q), torch.ones((), requires_grad=True)
    loss = (q * weight).sum()
    LAYER.rotate(q, None, 3, inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("inplace", [False, True])
def test_a_call_without_gradients_runs_no_operator_but_allocation(mode, inplace):
    layer, weight = ropekit.load(QWEN3).layers[0], torch.nn.Parameter(torch.ones(32))
    with mode():
        q, k = torch.tensor(Q), torch.tensor(K)
        with torch.autograd.profiler.profile() as profile:
            layer.step(q, k, 0, q_weight=weight, k_weight=weight, inplace=inplace)
            layer.rotate(q, k, 0, inplace=inplace)
    names = {event.name for event in profile.function_events}
    assert names == (set() if inplace else {"aten::empty_like", "aten::empty_strided"})


def test_a_lazily_negated_tensor():
    q = torch.complex(torch.tensor(Q), torch.tensor(Q)).conj().imag
    assert q.is_neg()
    assert_close(LAYER.rotate(q, q, 3)[0], rotated(-Q, 3 + COUNT))


@pytest.mark.parametrize("config", [YARN, QWEN3, LLAMA | {"model_type": "hunyuan_v1_dense"}])
def test_opcheck(config):
    layer = ropekit.load(config).layers[0]
    q, k = (torch.tensor(x).requires_grad_() for x in (Q, K))
    weight = None if config is YARN else torch.tensor(heads(32), requires_grad=True)
    ids = torch.arange(5)
    with Recorder() as recorder:
        layer.step(q, k, ids, q_weight=weight, k_weight=weight)
    kernel = torch.ops.ropekit.kernel.default
    arguments = next(args for operator, args in recorder.calls if operator is kernel)
    torch.library.opcheck(kernel, arguments)
    whole = (q, k, weight, weight, arguments[2], "bhtd", True, ids, 0, None, None, 0)
    torch.library.opcheck(torch.ops.ropekit.call.default, whole)


def test_compiled_in_a_fresh_process():
    script = f"""
import ropekit, torch
layer = ropekit.load({LLAMA}).layers[0]
rotate = torch.compile(layer.rotate, fullgraph=True, backend="aot_eager")
print(float(rotate(torch.ones(1, 4, 1, 32), None, 1)[0][0, 0, 0, 0]))
"""
    printed = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True)
    assert_close(float(printed.stdout), np.cos(1) - np.sin(1))


@pytest.mark.parametrize("has_kernels", [True, False])
@torch._functorch.config.patch(enable_autograd_cache=False)
def test_inductor_compiles_longrope_once_for_any_length(monkeypatch, has_kernels):
    layers = ropekit.load(LONGROPE).layers
    monkeypatch.setattr("ropekit._torch_ops.has_kernels", lambda call: has_kernels)
    rotate = torch.compile(
        lambda layer, *rest: layer.rotate(*rest)[0], fullgraph=True, dynamic=True
    )
    cases = ((0, 59, 5, SHORT_FACTORS), (1, 2**24 - 9, 7, LONG_FACTORS))
    for number, first, tokens, factors in cases:
        x, ids = heads(2, 4, tokens, 32), first + np.arange(tokens)
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            found = rotate(layers[number], torch.tensor(x), None, torch.tensor(ids))
        assert_close(found, rotated(x, ids, frequencies() / factors, gain=LONGROPE_GAIN), 1e-6)


def test_a_compiled_offset_may_change():
    rotate = torch.compile(LAYER.rotate, fullgraph=True, backend="aot_eager")
    for first in range(20):
        assert_close(rotate(torch.tensor(Q), torch.tensor(K), first)[1], rotated(K, first + COUNT))


def test_a_compiled_step_writes_in_place_and_to_a_cache():
    layer, weight = ropekit.load(QWEN3).layers[0], torch.ones(32)
    q, cache = torch.tensor(Q), torch.zeros(2, 2, 5, 32)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(q, k, cache):
        written = {"k_cache": cache, "v_cache": None, "slots": list(range(10)), "inplace": True}
        layer.step_to_cache(q, k, None, 9, "bhtd", weight, weight, cache_layout="bhtd", **written)

    step(q, torch.tensor(K), cache)
    assert_close(q, rotated(rms_normed(Q, 1, 0.01), 9 + COUNT), 2e-6)
    assert_close(cache, rotated(rms_normed(K, 1, 0.01), 9 + COUNT), 2e-6)


def test_an_exported_program_runs_at_any_length_in_another_process(tmp_path):
    class Rotating(torch.nn.Module):
        def forward(self, q, ids):
            return LAYER.rotate(q, None, ids)[0]

    tokens = torch.export.Dim("tokens")
    example, dims = (torch.tensor(Q), torch.arange(5)), ({2: tokens}, {0: tokens})
    program = torch.export.export(Rotating(), example, dynamic_shapes=dims)
    torch.export.save(program, tmp_path / "rotating.pt2")
    script = """
import sys, torch, ropekit.torch_operators
rotate = torch.export.load(sys.argv[1]).module()
print(float(rotate(torch.ones(2, 4, 2, 32), torch.tensor([0, 7]))[0, 0, 1, 0]))
"""
    command = [sys.executable, "-c", script, tmp_path / "rotating.pt2"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    assert_close(float(printed.stdout), np.cos(7) - np.sin(7))


def test_a_compiled_list_of_fractions_keeps_its_precision():
    ids = [1_000_000.3 + i for i in range(5)]
    rotate = torch.compile(
        lambda q: LAYER.rotate(q, None, ids)[0] * LAYER.softmax_multiplier,
        fullgraph=True,
        backend="eager",
    )
    assert_close(rotate(torch.tensor(Q)), rotated(Q, ids))


def test_positions_may_be_stepped_before_the_backward_pass():
    q, ids = torch.tensor(Q, requires_grad=True), torch.arange(5)
    loss = LAYER.rotate(q, None, ids)[0].sum()
    ids += 1
    loss.backward()
    assert_close(q.grad, rotated(np.ones(Q.shape), -COUNT))


def made_in_inference_mode(x):
    with torch.inference_mode():
        return x.clone()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda k: k[:, :1].expand(K.shape), "k is expanded"),
        (made_in_inference_mode, "k was made in inference mode"),
        (lambda k: k.requires_grad_(), "k is a leaf"),
        (lambda k: k.requires_grad_()[:, :1], "k is a leaf"),
        (lambda k: k.requires_grad_().clone().split(1, 1)[0], "such as split"),
    ],
)
def test_q_is_not_written_if_k_cannot_be(spoil, message):
    q = torch.tensor(Q, requires_grad=True).clone()
    with pytest.raises(ropekit.Error, match=message):
        LAYER.rotate(q, spoil(torch.tensor(K)), 3, inplace=True)
    assert_close(q.detach(), Q, 0)


def test_vmap_and_forward_mode():
    def rotate(q):
        return LAYER.rotate(q, q, 7, "htd")[0]

    assert_close(torch.vmap(rotate)(torch.tensor(Q)), rotated(Q, 7 + COUNT))
    _, tangent = torch.func.jvp(rotate, (torch.tensor(Q[0]),), (torch.tensor(Q[1]),))
    assert_close(tangent, rotated(Q, 7 + COUNT)[1])


@pytest.mark.parametrize("config", [LONGROPE, QWEN3, DYNAMIC])
def test_another_device_needs_no_value_on_the_host(config):
    """The meta device has no values, so any look at one would fail."""
    layer = ropekit.load(config).layers[0]
    with torch.device("meta"):
        q, k, cache = torch.empty(1, 4, 5, 32), torch.empty(1, 2, 5, 32), torch.empty(3, 4, 2, 32)
        weight = torch.empty(32) if config is QWEN3 else None
        lists = {"slots": torch.arange(5), "cu_seqlens": torch.arange(3)}
    length = 99 if config is DYNAMIC else None
    found = layer.step_to_cache(
        q,
        k,
        k,
        0,
        "bhtd",
        weight,
        weight,
        k_cache=cache,
        v_cache=cache.clone(),
        length=length,
        **lists,
    )
    assert found.is_meta and found.shape == q.shape
    with pytest.raises(ropekit.Error, match="k is on cpu, but q is on meta"):
        layer.rotate(q, torch.empty(k.shape), 0)
    with pytest.raises(ropekit.Error, match="positions is on meta, but q is on cpu"):
        layer.rotate(torch.empty(q.shape), torch.empty(k.shape), lists["slots"])


def test_other_threads_run_during_a_call():
    x, is_done, ticks = np.ones((1, 4, 20_000, 32), np.float32), False, 0

    def tick():
        nonlocal ticks
        while not is_done:
            ticks += 1
            threading.Event().wait(1e-4)

    # With so long an interval, the other thread runs only when this one gives up the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=tick)
    thread.start()
    before = ticks
    for _ in range(1000):
        if ticks == before:
            LAYER.rotate(x, None, 0, inplace=True)
    during, is_done = ticks - before, True
    sys.setswitchinterval(interval)
    thread.join()
    assert during > 0
