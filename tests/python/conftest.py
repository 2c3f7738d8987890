"""The `way` fixture runs a test through each framework and back end."""

import contextlib

import ml_dtypes  # noqa: F401, as it gives NumPy its bfloat16
import mlx.core as mx
import numpy as np
import pytest
import torch


class NumPyWay:
    reads_values = True  # A bad value inside an array is an error, and not NaN.
    setting = contextlib.nullcontext

    def array(self, values, dtype=None):
        return np.array(values, dtype)

    def values(self, x):
        return x.astype(np.float64)


class TorchWay(NumPyWay):
    def array(self, values, dtype=None):
        return torch.tensor(np.array(values), dtype=dtype and getattr(torch, dtype))

    def values(self, x):
        return x.detach().double().numpy()


class AutogradWay(TorchWay):
    def array(self, values, dtype=None):
        x = super().array(values, dtype)
        return x.requires_grad_().clone() if x.ndim != 2 and x.is_floating_point() else x


class DeviceWay(TorchWay):
    """Forward-mode differentiation sends a call on the CPU down the path of other devices."""

    reads_values = False
    setting = torch.autograd.forward_ad.dual_level


class MlxWay(NumPyWay):
    reads_values = False

    def array(self, values, dtype=None):
        return mx.array(np.array(values), dtype=dtype and getattr(mx, dtype))

    def values(self, x):
        return np.array(x.astype(mx.float32), np.float64)


class GpuWay(TorchWay):
    reads_values = False

    def array(self, values, dtype=None):
        return super().array(values, dtype).to(torch.accelerator.current_accelerator())

    def values(self, x):
        return super().values(x.cpu())


WAYS = [NumPyWay, TorchWay, AutogradWay, DeviceWay, MlxWay]
WAYS += [GpuWay] if torch.accelerator.is_available() else []


@pytest.fixture(params=WAYS, ids=lambda kind: kind.__name__.removesuffix("Way").lower())
def way(request):
    with request.param.setting():
        yield request.param()
