"""Rotary position embeddings as a checkpoint has them, for NumPy, PyTorch and MLX."""

from ropekit import testing
from ropekit._attention import Attention, Norm, QueryScale
from ropekit._audit import audit
from ropekit._check import check
from ropekit._layer import Layer
from ropekit._load import ConfigWarning, load
from ropekit._mlx_rope import MlxRope
from ropekit._model import Difference, Model, diff
from ropekit._native import Error
from ropekit._native import version as __version__
from ropekit._patch import patch
from ropekit._report import Fault, Report

__all__ = [
    "Attention",
    "ConfigWarning",
    "Difference",
    "Error",
    "Fault",
    "Layer",
    "MlxRope",
    "Model",
    "Norm",
    "QueryScale",
    "Report",
    "__version__",
    "audit",
    "check",
    "diff",
    "load",
    "patch",
    "testing",
]
