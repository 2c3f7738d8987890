"""Makes a live model use ropekit's rotation for a while."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TypeVar

from ropekit._framework import type_name
from ropekit._load import Source, model_of
from ropekit._model import Model
from ropekit._native import Error

Live = TypeVar("Live")


@contextlib.contextmanager
def patch(live_model: Live, source: Model | Source | None = None) -> Iterator[Live]:
    """Inside the block, a transformers or mlx-lm model uses ropekit's RoPE. Others keep their own.

    A model that cannot be patched wholly raises Error, and stays as it was.

    Args:
        source: The checkpoint, as `load` takes it or returns it. The default is the config that
            the model holds. An mlx-lm model holds only the keys that it parsed, so to restore a key
            that it dropped, give the checkpoint.
    """
    if "torch" in sys.modules and isinstance(live_model, sys.modules["torch"].nn.Module):
        from ropekit._engines.transformers import config_of, patched
    elif "mlx.nn" in sys.modules and isinstance(live_model, sys.modules["mlx.nn"].Module):
        from ropekit._engines.mlx_lm import config_of, patched
    else:
        raise Error(
            f"live_model is a {type_name(live_model)}; it must be a model of transformers or mlx-lm"
        )
    with patched(live_model, model_of(config_of(live_model) if source is None else source)):
        yield live_model
